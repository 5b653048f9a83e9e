"""Writing a run's model for another toolkit, with what is needed to feed it text."""

import shutil
from pathlib import Path
from typing import Any, Literal

from mlsctl import __version__
from mlsctl.data.dataset import Dataset
from mlsctl.data.layout import SIDES
from mlsctl.engines.fairseq.conversion import write_checkpoint
from mlsctl.errors import MlsctlError
from mlsctl.files import write_json, written_aside
from mlsctl.models.weights import weights_of, weights_sha256
from mlsctl.runs.ctranslate2 import check_convertible, write_ctranslate2
from mlsctl.runs.evaluation import FINAL
from mlsctl.runs.store import Run
from mlsctl.runs.translator import load_checkpoint

Toolkit = Literal["fairseq", "ctranslate2"]

FAIRSEQ_FILE = "model.pt"
DESCRIPTION_FILE = "mlsctl.json"


def export_run(run: Run, toolkit: Toolkit, folder: Path, checkpoint: str = FINAL) -> dict[str, Any]:
    """Make `folder`, which must be new or empty, and return what its `mlsctl.json` says."""
    settings, dataset = run.settings, run.dataset()
    if toolkit == "ctranslate2":
        check_convertible(settings)
    folder = folder.resolve()
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir()) or folder == Path.cwd()):
        raise MlsctlError(f"{folder} is in use.", "Name a new folder with --output.")
    model, *dictionaries = load_checkpoint(run, dataset, checkpoint)
    description = {
        "name": run.name,
        "label": run.record.label,
        "toolkit": toolkit,
        "checkpoint": checkpoint,
        "weights_sha256": weights_sha256(weights_of(model)),
        "src": dataset.src,
        "tgt": dataset.tgt,
        "text": dataset.text,
        "mlsctl": __version__,
    }
    with written_aside(folder) as scratch:
        scratch.mkdir()
        if toolkit == "fairseq":
            write_checkpoint(scratch / FAIRSEQ_FILE, model, settings, (dataset.src, dataset.tgt))
        else:
            write_ctranslate2(scratch, model, settings, *dictionaries)
        for side, dictionary in zip(SIDES, dictionaries, strict=True):
            dictionary.save(scratch / f"dict.{dataset.layout.lang(side)}.txt")
        _copy_codes(dataset, scratch)
        write_json(scratch / DESCRIPTION_FILE, description)
    return description


def _copy_codes(dataset: Dataset, folder: Path) -> None:
    for side in SIDES:
        if codes := dataset.codes(side):
            shutil.copyfile(codes, folder / f"codes.{dataset.layout.lang(side)}")
