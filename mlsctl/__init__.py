"""Machine-translation experiments, from a download to a significance-tested table."""

__version__ = "0.1.0"
