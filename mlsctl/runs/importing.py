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
from torch import Tensor
from torch.nn import functional
from torch.nn.utils.rnn import pad_sequence

from mlsctl.data.data_bin import DataBin
from mlsctl.data.dataset import Dataset
from mlsctl.data.dictionary import PAD, SPECIALS, Dictionary
from mlsctl.data.indexed import IndexedFile
from mlsctl.data.layout import SIDES, DatasetPaths, Vocab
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
_LEAST_PREFERENCE, _LEAST_SOURCE_PREFERENCE = 0.65, 0.75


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
        is_order_known = _has_own_dictionaries(checkpoint, data)
        dataset = data.adopt(workspace, partial(check, is_order_known=is_order_known))
    else:
        check(data.layout, is_order_known=True)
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


def _has_own_dictionaries(checkpoint: FairseqCheckpoint, data: DataBin) -> bool:
    """False if the checkpoint's cannot be found. Others than those are refused."""
    own = _own_dictionaries(checkpoint, data)
    if own and own.dictionaries() != data.dictionaries():
        raise MlsctlError(
            f"The dictionaries in {data.folder} differ from those in {own.folder}, which "
            f"{checkpoint.path} lies beside or was trained on.",
            "Give that folder as --data-bin. If it is the wrong one, put the checkpoint beside "
            "the right dictionaries.",
        )
    return own is not None


def _fit_to_dataset(
    checkpoint: FairseqCheckpoint, dataset: Dataset
) -> tuple[FairseqCheckpoint, Vocab]:
    """The model with the ids of one of the dataset's vocabularies, and which that is."""
    # A dataset's version is a hash of its files, so this holds wherever the workspace was then.
    trained_on = checkpoint.data_bin.parts[-2:] if checkpoint.data_bin else ()
    for vocab in dataset.vocabs:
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
    for vocab in dataset.vocabs:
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
    *,
    is_order_known: bool,
) -> None:
    """Where there is text, a trained model shows whether it is given the ids that it knows.

    Unless its own dictionaries were found, nothing else does, so it must.
    """
    is_trained = (checkpoint.updates or 0) >= _UPDATES_OF_A_TRAINED_MODEL
    if is_order_known and not is_trained:
        return
    beside = f"dict.{layout.src}.txt and dict.{layout.tgt}.txt that it was trained with beside it"
    pairs = _sample_pairs(layout, settings, ("valid", "test"))
    if len(pairs) < _FEWEST_PAIRS:
        pairs += _sample_pairs(layout, settings, ("train",))
    if len(pairs) < _FEWEST_PAIRS:
        if is_order_known:
            return
        raise MlsctlError(
            f"{checkpoint.path} holds no dictionary, and nothing shows that its tokens are in "
            "the order of the data-bin's.",
            f"Give --valid or --test with {_FEWEST_PAIRS} pairs or more, or put the {beside}.",
        )
    model = build_model(settings, *dictionaries)
    assign_weights(model, weights)
    model.eval()
    sources, targets = zip(*pairs, strict=True)
    source, previous, gold = (
        pad_sequence(list(side), batch_first=True, padding_value=PAD)
        for side in (sources, [ids.roll(1) for ids in targets], targets)
    )
    side, share = "target", _preference_for_references(model, source, previous, gold)
    is_known = share >= _LEAST_PREFERENCE
    if is_known and not is_order_known:
        size = len(dictionaries[0])
        side, share = "source", _preference_for_sources(model, source, previous, gold, size)
        is_known = share >= _LEAST_SOURCE_PREFERENCE
    if not is_known:
        raise MlsctlError(
            f"{checkpoint.path} does not know this data's {side} tokens: it prefers a rare one to "
            f"its neighbours in the dictionary {share:.0%} of the time, where chance gives 50%.",
            "Give the dictionaries and codes that it was trained with, and the languages the "
            "right way round."
            + ("" if is_trained else f" If it is too little trained to show, put the {beside}."),
        )


def _sample_pairs(
    layout: DatasetPaths, settings: TrainingSettings, splits: Sequence[str]
) -> list[tuple[Tensor, Tensor]]:
    pairs = []
    for split in splits:
        prefixes = [layout.binarized(settings.vocab, split, side) for side in SIDES]
        if Path(f"{prefixes[0]}.idx").is_file():
            source, target = map(IndexedFile, prefixes)
            step = max(len(source) // _SAMPLED_PAIRS, 1)
            pairs += [(source[at], target[at]) for at in range(0, len(source), step)]
    longest = min(settings.max_positions, _LONGEST_SAMPLED)
    return [
        (torch.tensor(pair[0].tolist()), torch.tensor(pair[1].tolist()))
        for pair in pairs
        if all(0 < len(ids) <= longest for ids in pair)
    ]


def _rarest_quarter(ids: Tensor) -> Tensor:
    """Places in the flattened `ids`. A dictionary is by frequency, and orders differ most there."""
    return ids.flatten().topk(max(int((ids != PAD).sum()) // 4, 1)).indices


@torch.no_grad()
def _preference_for_references(
    model: TranslationModel, source: Tensor, previous: Tensor, gold: Tensor
) -> float:
    """How often a rare reference token has a higher logit than one with a nearby id.

    Those are about as frequent, so only the right ids do better than chance, in any domain.
    """
    places = _rarest_quarter(gold)
    states = model(source, previous).flatten(0, 1)[places]
    weight, bias = model.output_layer()
    offsets = torch.tensor([0, -4, -3, -2, -1, 1, 2, 3, 4])
    ids = (gold.flatten()[places, None] + offsets) % len(weight)
    logits = (weight[ids] @ states[:, :, None])[:, :, 0] + (0 if bias is None else bias[ids])
    return (logits[:, :1] > logits[:, 1:]).float().mean().item()


@torch.no_grad()
def _preference_for_sources(
    model: TranslationModel, source: Tensor, previous: Tensor, gold: Tensor, size: int
) -> float:
    """How often a reference is likelier after its source than with the rare ids of that moved."""
    weight, bias = model.output_layer()

    def loss(ids: Tensor) -> Tensor:
        # A sentence at a time, since the logits of all may take gigabytes.
        logits = (functional.linear(states, weight, bias) for states in model(ids, previous))
        return torch.stack(
            [
                functional.cross_entropy(*pair, ignore_index=PAD)
                for pair in zip(logits, gold, strict=True)
            ]
        )

    places, true, wins = _rarest_quarter(source), loss(source), []
    for offset in (-2, -1, 1, 2):
        moved = source.clone()
        moved.view(-1)[places] = (source.flatten()[places] + offset).clamp(len(SPECIALS), size - 1)
        wins.append((true < loss(moved))[(moved != source).any(1)])
    return torch.cat(wins).float().mean().item()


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
        record.write(folder / RECORD_FILE)
        write_json(folder / OUTCOME_FILE, asdict(outcome))
        save_weights(folder / run.model_file.name, weights)


def _score(run: Run, dataset: Dataset, device: str | None) -> None:
    keys = {split: evaluate(run, split, device=device).key for split in dataset.splits}
    run.update_outcome(status="finished", reported=keys)
