"""A run's model with its text processing around it."""

import logging
import shlex
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path

from mlsctl.data.dataset import Dataset
from mlsctl.data.dictionary import Dictionary
from mlsctl.data.sentencepiece import GivenPieces, SentencePiece
from mlsctl.data.subwords import SubwordModel
from mlsctl.data.text import drop_soft_hyphens
from mlsctl.data.text_checks import looks_tokenized
from mlsctl.decoding.decode import Member, decode, force_decode
from mlsctl.decoding.search import Hypothesis
from mlsctl.decoding.settings import DecodingSettings
from mlsctl.errors import DamagedFileError, MlsctlError, require_list
from mlsctl.models.base import TranslationModel
from mlsctl.models.devices import choose_device, set_threads
from mlsctl.models.weights import load_model
from mlsctl.runs.evaluation import FINAL, Translation
from mlsctl.runs.store import RECORD_FILE, Run
from mlsctl.training.checkpoints import Checkpoints, ranked_epochs, saved_state
from mlsctl.training.priors import smoothing_prior

log = logging.getLogger(__name__)

LINES_AT_A_TIME = 2000


def find_checkpoint(run: Run, name: str = FINAL) -> Path:
    """`final` (the averaged model), `best`, `last`, `epoch-N` or N, or a snapshot `update-N`."""
    checkpoints = Checkpoints(run.folder)
    kept = {f"epoch-{number}": checkpoints.epoch(number) for number in checkpoints.epochs()}
    if kept and (ranked := ranked_epochs(saved_state(run.folder).validations, run.settings)):
        kept |= {"best": checkpoints.epoch(ranked[0]), "last": checkpoints.epoch(max(ranked))}
    kept |= {f"update-{number}": checkpoints.snapshot(number) for number in checkpoints.snapshots()}
    if run.outcome.weights_sha256:
        kept[FINAL] = run.model_file
    if path := kept.get(f"epoch-{name}" if name.isdecimal() else name):
        return path
    if name != FINAL and (why := run.why_no_checkpoints):
        remedy = f"`mlsctl rerun {shlex.quote(run.name)}` trains it again, with checkpoints."
        raise MlsctlError(f"{why} It has only its final model, and no '{name}'.", remedy)
    remedy = f"It has: {', '.join(kept)}." if kept else "Let it train for an epoch first."
    raise MlsctlError(f"{run.name} ({run.status}) has no checkpoint '{name}'.", remedy)


def load_checkpoint(
    run: Run, dataset: Dataset, name: str = FINAL
) -> tuple[TranslationModel, Dictionary, Dictionary]:
    """The model and its dictionaries, if the settings, data and weights are the run's own."""
    if dataset.sha256 != run.record.data.sha256:
        raise DamagedFileError(
            f"{run.folder / RECORD_FILE} records other data than {dataset.ref} holds.",
            "Restore the run or the dataset from a copy.",
        )
    path = find_checkpoint(run, name)
    if path == run.model_file:
        sha256 = run.outcome.weights_sha256
    else:
        sha256 = saved_state(run.folder).hashes.get(path.stem)
    source, target = dataset.dictionaries(run.settings.vocab)
    return load_model(run.settings, source, target, path, sha256), source, target


def check_can_ensemble(first: Run, other: Run) -> None:
    """Two directions of a language pair may have one joint dictionary."""

    def languages(run: Run) -> str:
        return f"{'+'.join(sorted(run.dataset().src_languages))} to {run.dataset().tgt}"

    def symbols(run: Run) -> list[list[str]]:
        return [each.symbols for each in run.dataset().dictionaries(run.settings.vocab)]

    if languages(first) != languages(other):
        why = f"one translates {languages(first)}, and the other {languages(other)}"
    elif symbols(first) != symbols(other):
        why = "they have different dictionaries"
    else:
        return
    raise MlsctlError(
        f"{first.name} and {other.name} cannot be ensembled: {why}.",
        "Give runs that were trained on one version of a dataset, with the same --vocab.",
    )


def _check_prior_is_known(run: Run) -> None:
    """A checkpoint has only its prior's name. Most priors are made from the training text."""
    if run.record.imported_from is None or run.settings.smoothing == "ls":
        return
    if "smoothing" in run.settings.functions:
        why, remedy = "a checkpoint does not hold", "Use the run that it was exported from."
    elif not run.dataset().pairs.get("train"):
        why, remedy = "is made from the training text", "Import it with its training data."
    else:
        return
    raise MlsctlError(
        f"{run.name} was imported, and `unsmooth` needs its prior, which {why}.", remedy
    )


@dataclass(frozen=True)
class ScoredTranslation:
    subwords: list[str]
    """As the model reads them, so an unknown one is `<unk>`."""
    log_probs: list[float]
    """The natural log-probability of each subword, and last of EOS."""
    total: float


def _split(model: SubwordModel, line: str) -> list[str]:
    if type(model) is SentencePiece and model.is_split(line):
        line = model.join(line.split())
    return model.split(model.tokenize(drop_soft_hyphens(line)))


class Translator:
    """One run's model, or an ensemble of several with the first run's text processing."""

    def __init__(
        self,
        run: Run | Sequence[Run],
        checkpoint: str = FINAL,
        *,
        device: str | None = None,
        threads: int | None = None,
        batch_size: int | None = None,
    ) -> None:
        self._runs = first, *others = [run] if isinstance(run, Run) else list(run)
        for other in others:
            check_can_ensemble(first, other)
        self._dataset, self._batch_size = first.dataset(), batch_size
        self._max_positions = min(each.settings.max_positions for each in self._runs)
        self._decoding = first.decoding()
        self._target_subwords = self._dataset.subword_model("target")
        set_threads(threads)
        loaded = [load_checkpoint(each, each.dataset(), checkpoint) for each in self._runs]
        _, self._source, self._target = loaded[0]
        self._models = [model.to(choose_device(device)) for model, _, _ in loaded]

    def translate(
        self,
        lines: Iterable[str],
        decoding: DecodingSettings | None = None,
        *,
        lang: str | None = None,
        tokenized: bool = False,
    ) -> Iterator[list[Translation]]:
        """The `nbest` translations of each line. `lang` picks among a model's source languages."""
        require_list(lines, "lines")
        remaining = iter(lines)
        chunks = iter(lambda: list(islice(remaining, LINES_AT_A_TIME)), [])
        return self.translate_chunks(chunks, decoding, lang=lang, tokenized=tokenized)

    def translate_chunks(
        self,
        chunks: Iterable[Sequence[str]],
        decoding: DecodingSettings | None = None,
        *,
        lang: str | None = None,
        tokenized: bool = False,
    ) -> Iterator[list[Translation]]:
        """As `translate`, but each chunk of lines is answered before the next is asked for."""
        model = self._source_subwords(lang, tokenized)
        in_pieces = isinstance(model, GivenPieces)
        done = written = reached = 0
        for chunk in chunks:
            require_list(chunk, "each chunk")
            if not done and not tokenized and not in_pieces and looks_tokenized(chunk):
                log.warning("The input looks tokenised already. If it is, add --tokenized.")
            sources = [self._source.encode(_split(model, line)) for line in chunk]
            found = self.translate_ids(sources, decoding or self._decoding, first_line=done)
            if in_pieces:  # As they came in. Scores are always of joined text.
                found = [
                    [replace(each, text=model.join(each.subwords)) for each in best]
                    for best in found
                ]
            yield from found
            done += len(chunk)
            written += sum(map(len, found))
            reached += sum(each.reached_limit for best in found for each in best)
        if reached:
            log.warning(
                "%d of %d translation(s) reached the length limit, and may be cut short. "
                "`max_len_a` and `max_len_b` set it.",
                reached,
                written,
            )

    def translate_ids(
        self,
        sources: Sequence[Sequence[int]],
        decoding: DecodingSettings,
        *,
        first_line: int = 0,
        description: str = "Translating",
    ) -> list[list[Translation]]:
        found = decode(
            self._members(decoding),
            sources,
            decoding,
            max_positions=self._max_positions,
            join=self._joined,
            first_line=first_line,
            batch_size=self._batch_size,
            description=description,
        )
        return [[self._as_text(hypothesis) for hypothesis in best] for best in found]

    def score(
        self,
        sources: Sequence[str],
        translations: Sequence[str],
        *,
        lang: str | None = None,
        tokenized: bool = False,
    ) -> list[ScoredTranslation]:
        """How likely each translation is, given its source."""
        if len(sources) != len(translations):
            raise MlsctlError(
                f"There are {len(sources)} source(s) and {len(translations)} translation(s).",
                "Give one translation for each source.",
            )
        reader = self._source_subwords(lang, tokenized)
        writer = self._dataset.subword_model("target", tokenized=tokenized)
        targets = [self._target.encode(_split(writer, t)) for t in translations]
        found = force_decode(
            [Member(model) for model in self._models],
            [self._source.encode(_split(reader, line)) for line in sources],
            targets,
            max_positions=self._max_positions,
            batch_size=self._batch_size,
        )
        return [
            ScoredTranslation(self._target.decode(target[:-1]), log_probs, sum(log_probs))
            for target, log_probs in zip(targets, found, strict=True)
        ]

    def _members(self, decoding: DecodingSettings) -> list[Member]:
        if not decoding.unsmooth:
            return [Member(model) for model in self._models]
        members = []
        for run, model in zip(self._runs, self._models, strict=True):
            run.settings.check_decoding(decoding, run.name)
            _check_prior_is_known(run)
            prior = smoothing_prior(run.dataset(), run.settings, run.folder)
            members.append(Member(model, run.settings.alpha * prior))
        return members

    def _source_subwords(self, lang: str | None, tokenized: bool) -> SubwordModel:
        languages = self._dataset.src_languages
        if lang is None and len(languages) > 1:
            log.warning("Reading the input as '%s'. --lang names another language.", languages[0])
        return self._dataset.subword_model("source", lang, tokenized=tokenized)

    def _joined(self, tokens: Sequence[int]) -> str:
        subwords, model = self._target.decode(tokens), self._target_subwords
        return (SentencePiece if isinstance(model, GivenPieces) else model).join(subwords)

    def _as_text(self, hypothesis: Hypothesis) -> Translation:
        tokens, log_probs = hypothesis.written()
        subwords = self._target.decode(tokens)
        tokenized = self._target_subwords.join(subwords)
        rounded = [round(log_prob, 6) for log_prob in log_probs]
        return Translation(
            self._target_subwords.detokenize(tokenized),
            self._target_subwords.processor.words(tokenized),
            subwords,
            rounded,
            hypothesis.score,
            hypothesis.reached_limit,
        )
