"""Making a run of a model that fairseq trained elsewhere."""

import logging
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from typing import Any

import torch
from torch.nn.utils.rnn import pad_sequence

from mlsctl.data.data_bin import DataBin
from mlsctl.data.dataset import Dataset
from mlsctl.data.dictionary import PAD, Dictionary
from mlsctl.data.indexed import IndexedFile, Integers
from mlsctl.data.layout import SIDES, VOCABS, DatasetPaths, Vocab
from mlsctl.errors import MlsctlError
from mlsctl.files import atomic_write, write_json
from mlsctl.models.base import TranslationModel
from mlsctl.models.weights import Weights, assign_weights, build_model, save_weights, weights_sha256
from mlsctl.runs.evaluate import evaluate
from mlsctl.runs.identity import imported_run_id
from mlsctl.runs.records import DataRecord, Outcome, RunRecord
from mlsctl.runs.removal import keeping_dataset
from mlsctl.runs.store import OUTCOME_FILE, RECORD_FILE, Run, list_runs
from mlsctl.training.fairseq.checkpoint import (
    FairseqCheckpoint,
    check_dictionaries,
    read_checkpoint,
    weights_from,
    with_ids_of,
)
from mlsctl.training.fairseq.from_fairseq import settings_of
from mlsctl.training.settings import TrainingSettings
from mlsctl.workspace import Workspace, check_name

log = logging.getLogger(__name__)

_UPDATES_OF_A_TRAINED_MODEL = 1000
_SAMPLED_PAIRS, _FEWEST_PAIRS, _LONGEST_SAMPLED = 50, 20, 100
_LEAST_PREFERENCE = 0.65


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
    for a checkpoint that does not tell them. No run or dataset is made unless the model fits.
    """
    if name is not None:
        check_name(name, "run")
    checkpoint = read_checkpoint(path)
    if isinstance(data, DataBin):
        data = data.with_languages(*map(checkpoint.options.get, ("source_lang", "target_lang")))
    _check_direction(checkpoint, data)
    subword_files: Sequence[Path | None]
    if isinstance(data, DataBin):
        vocab, dictionaries = data.vocab, data.dictionaries()
        subword_files = data.subword_files() or (None, None)
    else:
        checkpoint, vocab = _fit_to_dataset(checkpoint, data)
        dictionaries = data.dictionaries(vocab)
        subword_files = [data.subword_model(side).file for side in SIDES]
    check_dictionaries(checkpoint, *dictionaries)
    settings = settings_of(checkpoint, vocab, variant or {})
    weights = weights_from(checkpoint, settings, *dictionaries)
    data.subword_class.check_dictionaries(dictionaries, subword_files)
    check = partial(_check_predictions, checkpoint, settings, weights, dictionaries)
    if isinstance(data, DataBin):
        _check_order(checkpoint, data)
        dataset = data.adopt(workspace, check)
    else:
        check(data.layout)
        dataset = data

    record = _record(checkpoint, settings, weights, dataset)
    run = Run(workspace, name or _name(workspace, record))
    with run.lock():
        if not run.exists:
            with keeping_dataset(workspace, dataset):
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


def _check_direction(checkpoint: FairseqCheckpoint, data: DataBin | Dataset) -> None:
    """With a joint dictionary, nothing else would show that the model translates the other way."""
    if checkpoint.options.get("source_lang") == data.tgt:
        raise MlsctlError(
            f"{checkpoint.path} translates from {data.tgt}, and the data into it.",
            "Give the data that it was trained on, with the languages the right way round.",
        )


def _own_dictionaries(checkpoint: FairseqCheckpoint, data: DataBin | Dataset) -> DataBin | None:
    """A checkpoint holds none. They are those of its sizes beside it, or where it was trained."""
    src = str(checkpoint.options.get("source_lang") or data.src)
    tgt = str(checkpoint.options.get("target_lang") or data.tgt)
    for folder in checkpoint.dictionary_folders():
        with suppress(MlsctlError, OSError, ValueError):
            found = DataBin(folder, src, tgt)
            check_dictionaries(checkpoint, *found.dictionaries())
            return found
    return None


def _check_order(checkpoint: FairseqCheckpoint, data: DataBin) -> None:
    own = _own_dictionaries(checkpoint, data)
    if own and own.dictionaries() != data.dictionaries():
        raise MlsctlError(
            f"The dictionaries in {data.folder} differ from those in {own.folder}, which "
            f"{checkpoint.path} lies beside or was trained on.",
            "Give that folder as --data-bin. If it is the wrong one, put the checkpoint beside "
            "the right dictionaries.",
        )


def _fit_to_dataset(
    checkpoint: FairseqCheckpoint, dataset: Dataset
) -> tuple[FairseqCheckpoint, Vocab]:
    """The model with the ids of one of the dataset's vocabularies, and which that is."""
    held = [vocab for vocab in VOCABS if dataset.layout.dictionary(vocab, "target").exists()]
    # A dataset's version is a hash of its files, so this holds wherever the workspace was then.
    trained_on = checkpoint.data_bin.parts[-2:] if checkpoint.data_bin else ()
    for vocab in held:
        if trained_on == (dataset.version, vocab):
            return checkpoint, vocab
    if not (found := _own_dictionaries(checkpoint, dataset)):
        raise MlsctlError(
            f"{checkpoint.path} holds no dictionary, and nothing shows that its tokens are in "
            f"the order of {dataset.name}'s.",
            f"Put the dict.{dataset.src}.txt and dict.{dataset.tgt}.txt that it was trained with "
            "beside it, or give their folder as --data-bin.",
        )
    own = found.dictionaries()
    for vocab in held:
        wanted = dataset.dictionaries(vocab)
        if all(map(_has_same_tokens, own, wanted)):
            if own != wanted:
                log.info("Mapping the tokens of %s to those of %s.", found.folder, dataset.name)
            return with_ids_of(checkpoint, own, wanted), vocab
    raise MlsctlError(
        f"The dictionaries of {checkpoint.path}, in {found.folder}, have other tokens than "
        f"{dataset.name}'s.",
        "Give that folder as --data-bin.",
    )


def _has_same_tokens(first: Dictionary, second: Dictionary) -> bool:
    """A token that is listed twice has no one row, so such dictionaries must be equal."""
    is_plain = len(set(first.symbols)) == len(first)
    return first == second or (is_plain and sorted(first.symbols) == sorted(second.symbols))


def _check_predictions(
    checkpoint: FairseqCheckpoint,
    settings: TrainingSettings,
    weights: Weights,
    dictionaries: Sequence[Dictionary],
    layout: DatasetPaths,
) -> None:
    """Where there is text, a trained model shows whether it is given the ids that it knows."""
    if (checkpoint.updates or 0) < _UPDATES_OF_A_TRAINED_MODEL:
        return
    pairs = []
    for split in ("valid", "test"):
        prefixes = [layout.binarized(settings.vocab, split, side) for side in SIDES]
        if Path(f"{prefixes[0]}.idx").is_file():
            source, target = map(IndexedFile, prefixes)
            step = max(len(source) // _SAMPLED_PAIRS, 1)
            pairs += [(source[at], target[at]) for at in range(0, len(source), step)]
    longest = min(settings.max_positions, _LONGEST_SAMPLED)
    pairs = [pair for pair in pairs if all(0 < len(ids) <= longest for ids in pair)]
    if len(pairs) < _FEWEST_PAIRS:
        return
    model = build_model(settings, *dictionaries)
    assign_weights(model, weights)
    if (share := _preference_for_references(model.eval(), pairs)) < _LEAST_PREFERENCE:
        raise MlsctlError(
            f"{checkpoint.path} does not know this data's tokens: it prefers a rare one to its "
            f"neighbours in the dictionary {share:.0%} of the time, where chance gives 50%.",
            "Give the dictionaries and codes that it was trained with, and the languages the "
            "right way round.",
        )


@torch.no_grad()
def _preference_for_references(
    model: TranslationModel, pairs: Sequence[tuple[Integers, Integers]]
) -> float:
    """How often a reference token has a higher logit than one with a nearby id.

    Those are about as frequent, so only the right ids do better than chance, in any domain. It is
    taken over the rarest quarter of the tokens, where two orders differ most.
    """
    sources, targets = (
        [torch.tensor(ids.tolist()) for ids in side] for side in zip(*pairs, strict=True)
    )
    source, previous, gold = (
        pad_sequence(side, batch_first=True, padding_value=PAD)
        for side in (sources, [ids.roll(1) for ids in targets], targets)
    )
    gold, places = gold.flatten().topk(max(sum(map(len, targets)) // 4, 1))
    states = model(source, previous).flatten(0, 1)[places]
    weight, bias = model.output_layer()
    ids = (gold[:, None] + torch.tensor([0, -4, -3, -2, -1, 1, 2, 3, 4])) % len(weight)
    logits = (weight[ids] @ states[:, :, None])[:, :, 0] + (0 if bias is None else bias[ids])
    return (logits[:, :1] > logits[:, 1:]).float().mean().item()


def _record(
    checkpoint: FairseqCheckpoint, settings: TrainingSettings, weights: Weights, dataset: Dataset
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
    with atomic_write(run.folder) as folder:
        write_json(folder / RECORD_FILE, asdict(record))
        write_json(folder / OUTCOME_FILE, asdict(outcome))
        save_weights(folder / run.model_file.name, weights)


def _score(run: Run, dataset: Dataset, device: str | None) -> None:
    keys = {split: evaluate(run, split, device=device).key for split in dataset.splits}
    run.update_outcome(status="finished", reported=keys)
