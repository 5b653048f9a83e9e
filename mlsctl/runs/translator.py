"""A run's model with its text processing around it."""

import logging
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from pathlib import Path

from mlsctl.data.dataset import Dataset
from mlsctl.data.dictionary import Dictionary
from mlsctl.data.subwords import SubwordModel
from mlsctl.data.text import looks_tokenized
from mlsctl.decoding.decode import decode
from mlsctl.decoding.search import Hypothesis
from mlsctl.decoding.settings import DecodingSettings
from mlsctl.errors import DamagedFileError, MlsctlError, require_list
from mlsctl.models.base import TranslationModel
from mlsctl.models.devices import choose_device, set_threads
from mlsctl.models.weights import load_model
from mlsctl.runs.evaluation import FINAL, Translation
from mlsctl.runs.identity import imported_run_id, run_id
from mlsctl.runs.store import OUTCOME_FILE, RECORD_FILE, Run
from mlsctl.training.checkpoints import Checkpoints, ranked_epochs, saved_state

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
    remedy = f"It has: {', '.join(kept)}." if kept else "Let it train for an epoch first."
    raise MlsctlError(f"{run.name} ({run.status}) has no checkpoint '{name}'.", remedy)


def load_checkpoint(
    run: Run, dataset: Dataset, name: str = FINAL
) -> tuple[TranslationModel, Dictionary, Dictionary]:
    """The model and its dictionaries, if the settings, data and weights are the run's own."""
    check_record(run)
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


def check_record(run: Run) -> None:
    """Refuse settings that no longer give the run's id: the weights may fit them all the same."""
    record, files = run.record, str(run.folder / RECORD_FILE)
    identity = run_id(run.settings, record.data.sha256)
    if record.imported_from is not None:
        weights = run.outcome.weights_sha256 or ""
        identity = imported_run_id(run.settings, record.data.sha256, weights)
        files += f" or {OUTCOME_FILE}"
    if (identity, run.settings.label) != (record.id, record.label):
        raise DamagedFileError(
            f"{files} does not describe the run that was made.",
            "Undo the change, or restore the file from a copy.",
        )


class Translator:
    def __init__(
        self,
        run: Run,
        checkpoint: str = FINAL,
        *,
        device: str | None = None,
        threads: int | None = None,
        batch_size: int | None = None,
    ) -> None:
        self._dataset, self._batch_size = run.dataset(), batch_size
        self._max_positions, self._decoding = run.settings.max_positions, run.decoding()
        self._target_subwords = self._dataset.subword_model("target")
        set_threads(threads)
        self._model, self._source, self._target = load_checkpoint(run, self._dataset, checkpoint)
        self._model.to(choose_device(device))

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
        done = written = reached = 0
        for chunk in chunks:
            require_list(chunk, "each chunk")
            if not done and not tokenized and looks_tokenized(chunk):
                log.warning("The input looks tokenised already. If it is, add --tokenized.")
            sources = [self._source.encode(model.split(model.tokenize(line))) for line in chunk]
            found = self.translate_ids(sources, decoding or self._decoding, first_line=done)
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
            self._model,
            sources,
            decoding,
            max_positions=self._max_positions,
            first_line=first_line,
            batch_size=self._batch_size,
            description=description,
        )
        return [[self._as_text(hypothesis) for hypothesis in best] for best in found]

    def _source_subwords(self, lang: str | None, tokenized: bool) -> SubwordModel:
        languages = self._dataset.src_languages
        if lang is None and len(languages) > 1:
            log.warning("Reading the input as '%s'. --lang names another language.", languages[0])
        return self._dataset.subword_model("source", lang, tokenized=tokenized)

    def _as_text(self, hypothesis: Hypothesis) -> Translation:
        tokens, log_probs = hypothesis.written()
        subwords = self._target.decode(tokens)
        tokenized = self._target_subwords.join(subwords)
        rounded = [round(log_prob, 6) for log_prob in log_probs]
        return Translation(
            self._target_subwords.detokenize(tokenized),
            tokenized,
            subwords,
            rounded,
            hypothesis.score,
            hypothesis.reached_limit,
        )
