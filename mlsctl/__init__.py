"""Machine-translation experiments, from a download to a significance-tested table."""

from typing import TYPE_CHECKING

__version__ = "0.3.0"
__all__ = [
    "compare",
    "diagnose",
    "load",
    "prepare",
    "report",
    "reproduce",
    "rerun",
    "score",
    "train",
    "verify",
]

if TYPE_CHECKING:
    from mlsctl.api import diagnose, load, prepare, report, reproduce, rerun, train, verify
    from mlsctl.api.comparison import compare, score
else:  # Hidden from type checkers, which would otherwise accept any name.

    def __getattr__(name: str) -> object:
        if name not in __all__:
            raise AttributeError(f"module 'mlsctl' has no attribute {name!r}")
        from importlib import import_module

        home = "mlsctl.api.comparison" if name in ("compare", "score") else "mlsctl.api"
        return getattr(import_module(home), name)

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})
