"""Machine-translation experiments, from a download to a significance-tested table."""

__version__ = "0.2.0"
