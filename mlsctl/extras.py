"""The optional dependencies, by the names that `pip install 'mlsctl[NAME]'` takes."""

from importlib.util import find_spec

from mlsctl.errors import MlsctlError

EXTRAS = {
    "bert": "transformers",
    "ctranslate2": "ctranslate2",
    "slurm": "submitit",
    "tensorboard": "tensorboard",
    "zh": "jieba",
}
"""The package that each one installs."""


def require_extra(extra: str, needed_by: str) -> None:
    if find_spec(EXTRAS[extra]) is None:
        raise MlsctlError(
            f"{needed_by} needs the package {EXTRAS[extra]}.",
            f"Install it with: pip install 'mlsctl[{extra}]'",
        )
