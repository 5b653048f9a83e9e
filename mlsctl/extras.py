"""The optional dependencies, by the names of their extras in pyproject.toml."""

from importlib.util import find_spec

from mlsctl.errors import MlsctlError

_REQUIREMENTS = {
    "bert": "transformers>=4.50",
    "ctranslate2": "ctranslate2>=4.5",
    "slurm": "submitit>=1.5",
    "tensorboard": "tensorboard>=2.18",
    "zh": "jieba>=0.42",
}
EXTRAS = {extra: requirement.partition(">=")[0] for extra, requirement in _REQUIREMENTS.items()}
"""The package that each one installs."""


def install_command(extra: str) -> str:
    """It names the package itself: mlsctl is not on PyPI, where anyone could take its name."""
    return f"pip install '{_REQUIREMENTS[extra]}'"


def require_extra(extra: str, needed_by: str) -> None:
    if find_spec(EXTRAS[extra]) is None:
        raise MlsctlError(
            f"{needed_by} needs the package {EXTRAS[extra]}.",
            f"Install it with: {install_command(extra)}",
        )
