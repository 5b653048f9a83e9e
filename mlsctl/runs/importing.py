"""Making a run of a model that fairseq trained elsewhere."""

import logging
from collections.abc import Mapping
from dataclasses import asdict
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from mlsctl.data.dataset import Dataset
from mlsctl.data.layout import VOCABS, Vocab
from mlsctl.decoding.settings import DecodingSettings
from mlsctl.engines.fairseq.checkpoint import Checkpoint, read_checkpoint
from mlsctl.engines.fairseq.conversion import check_dictionaries, weights_from
from mlsctl.engines.fairseq.interpretation import settings_of
from mlsctl.engines.settings import TrainingSettings
from mlsctl.errors import MlsctlError
from mlsctl.files import write_json, written_aside
from mlsctl.models.weights import Weights, save_weights, weights_sha256
from mlsctl.runs.data_bin import DataBin
from mlsctl.runs.evaluate import Evaluator
from mlsctl.runs.identity import imported_run_id
from mlsctl.runs.records import DataRecord, Outcome, RunRecord
from mlsctl.runs.store import OUTCOME_FILE, RECORD_FILE, Run, list_runs
from mlsctl.workspace import Workspace, check_name

log = logging.getLogger(__name__)


def import_checkpoint(
    workspace: Workspace,
    path: Path,
    data: DataBin | Dataset,
    *,
    name: str | None = None,
    variant: Mapping[str, Any] | None = None,
    device: str | None = None,
) -> Run:
    """Return the finished run, scored on each split that has references.

    `data` is what the model was trained on. `variant` may give `smoothing`, `alpha` and `betas`,
    for a checkpoint that does not tell them. Nothing is written unless the model can be used.
    """
    if name is not None:
        check_name(name, "run")
    checkpoint = read_checkpoint(path)
    if isinstance(data, DataBin):
        data = data.with_languages(*map(checkpoint.options.get, ("source_lang", "target_lang")))
        vocab, dictionaries = data.vocab, data.dictionaries()
    else:
        _check_direction(checkpoint, data)
        vocab = _vocab_that_fits(checkpoint, data)
        dictionaries = data.dictionaries(vocab)
    check_dictionaries(checkpoint, *dictionaries)
    settings = settings_of(checkpoint, vocab, variant or {})
    weights = weights_from(checkpoint, settings, *dictionaries)
    dataset = data.adopt(workspace) if isinstance(data, DataBin) else data

    record = _record(checkpoint, settings, weights, dataset)
    run = Run(workspace, name or _name(workspace, record))
    with run.held():
        if not run.exists:
            _create(run, record, weights, checkpoint.updates)
        elif run.record.id != record.id:
            raise MlsctlError(
                f"The name {run.name} belongs to another run.",
                "Choose another --name, or remove that run.",
            )
        if run.outcome.status == "finished":
            log.info("%s is already imported.", run.name)
        else:
            _score(run, dataset, device)
    return run


def _check_direction(checkpoint: Checkpoint, dataset: Dataset) -> None:
    """With a joint dictionary, nothing else would show that the model translates the other way."""
    if checkpoint.options.get("source_lang") == dataset.tgt:
        raise MlsctlError(
            f"{checkpoint.path} translates from {dataset.tgt}, and {dataset.name} into it.",
            "Give the data that it was trained on.",
        )


def _vocab_that_fits(checkpoint: Checkpoint, dataset: Dataset) -> Vocab:
    table = checkpoint.weights.get("decoder.embed_tokens.weight", ())
    held = [vocab for vocab in VOCABS if dataset.layout.dictionary(vocab, "target").exists()]
    fitting = (vocab for vocab in held if len(dataset.dictionaries(vocab)[1]) == len(table))
    return next(fitting, held[0])


def _record(
    checkpoint: Checkpoint, settings: TrainingSettings, weights: Weights, dataset: Dataset
) -> RunRecord:
    return RunRecord(
        id=imported_run_id(settings, dataset.sha256, weights_sha256(weights)),
        label=settings.label,
        preset=None,
        settings=settings.model_dump(mode="json"),
        data=DataRecord.of(dataset),
        created=datetime.now(UTC).isoformat(),
        imported_from=checkpoint.path.name.encode(errors="replace").decode(),
    )


def _name(workspace: Workspace, record: RunRecord) -> str:
    """That of an earlier import of the same model, or such as `imported-deen-ls+vs-3fa2c1`."""
    earlier = (run.name for run in list_runs(workspace) if run.record.id == record.id)
    languages = record.data.src + record.data.tgt
    return next(earlier, f"imported-{languages}-{record.label.lower()}-{record.id[:6]}")


def _create(run: Run, record: RunRecord, weights: Weights, updates: int | None) -> None:
    outcome = Outcome(
        weights_sha256=weights_sha256(weights),
        parameters=sum(tensor.numel() for tensor in weights.values()),
        updates=updates or None,
    )
    with written_aside(run.folder) as folder:
        write_json(folder / RECORD_FILE, asdict(record))
        write_json(folder / OUTCOME_FILE, asdict(outcome))
        save_weights(folder / run.model_file.name, weights)


def _score(run: Run, dataset: Dataset, device: str | None) -> None:
    evaluator = Evaluator(run, device=device)
    keys = {split: evaluator.evaluate(split, DecodingSettings()).key for split in dataset.splits}
    run.update_outcome(status="finished", reported=keys)
