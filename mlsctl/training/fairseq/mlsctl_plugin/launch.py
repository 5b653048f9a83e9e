"""Run a fairseq tool on today's Python and torch: `python launch.py train ARGUMENTS...`.

The tools are those of `fairseq-TOOL`, and `versions`, which describes the environment.
"""

import dataclasses
import importlib
import json
import os
import platform
import sys
from typing import Any

_NEED_HASHABLE_DATACLASSES = ("fairseq", "hydra")


def import_fairseq() -> None:
    # Its checkpoints hold more than tensors, and it loads them with torch's default.
    os.environ.setdefault("TORCH_FORCE_NO_WEIGHTS_ONLY_LOAD", "1")
    if sys.version_info[:2] > (3, 10):  # noqa: UP036 (this file also runs on 3.10)
        _make_dataclasses_hashable()
    importlib.import_module("fairseq")
    _turn_off_fast_path()


def _make_dataclasses_hashable() -> None:
    """Python 3.11 refuses a field's default if it is unhashable, as fairseq's groups are."""
    original: Any = dataclasses.dataclass

    def dataclass(cls: Any = None, /, **options: Any) -> Any:
        if cls is None:
            return lambda cls: dataclass(cls, **options)
        made = original(cls, **options)
        if made.__hash__ is None and made.__module__.startswith(_NEED_HASHABLE_DATACLASSES):
            made.__hash__ = object.__hash__
        return made

    vars(dataclasses)["dataclass"] = dataclass


def _turn_off_fast_path() -> None:
    """In fairseq 0.12.2 it evaluates with stale copies of the weights, by a private torch call."""
    from fairseq.modules.transformer_layer import TransformerEncoderLayerBase as Layer

    original = Layer.__init__

    def initialize(layer: Any, *arguments: Any, **options: Any) -> None:
        original(layer, *arguments, **options)
        layer.can_use_fastpath = False

    Layer.__init__ = initialize


def versions() -> dict[str, Any]:
    import fairseq
    import torch

    return {
        "python": platform.python_version(),
        "fairseq": fairseq.__version__,
        "torch": str(torch.__version__),
        "gpus": torch.cuda.device_count(),
    }


def main() -> None:
    tool = sys.argv.pop(1)
    if tool == "versions":
        sys.stdout.write(json.dumps(versions()) + "\n")
    else:
        importlib.import_module(f"fairseq_cli.{tool}").cli_main()


# Outside the guard, since the processes that fairseq spawns for its GPUs need it too.
import_fairseq()
if __name__ == "__main__":
    main()
