"""The measures of a run's decodings of one split. Each is made once, and then read back."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import Any

from mlsctl import progress
from mlsctl.data.dataset import Dataset
from mlsctl.data.dictionary import Dictionary
from mlsctl.data.layout import Side, Vocab
from mlsctl.errors import MlsctlError
from mlsctl.files import file_sha256, fingerprint
from mlsctl.metrics.diversity import discriminators
from mlsctl.metrics.diversity.buckets import (
    bleu_estimate,
    compare_buckets,
    good_sentences,
    rare_word_f1,
    short_sentence_bleu,
)
from mlsctl.metrics.diversity.discriminators import BertClassifier, Classifier, default_model
from mlsctl.metrics.diversity.estimates import estimates_json
from mlsctl.metrics.diversity.measures import words_of
from mlsctl.metrics.diversity.panel import DiversityPanel, training_baselines
from mlsctl.metrics.diversity.pronouns import Pronouns, load_pronouns
from mlsctl.models.devices import choose_device
from mlsctl.runs.diagnosis.records import Diagnostics, Panel, Sweep
from mlsctl.runs.diagnosis.settings import DiagnosisSettings, Point
from mlsctl.runs.evaluate import evaluate
from mlsctl.runs.evaluation import FINAL, Evaluation
from mlsctl.runs.store import Run

_KEY_LENGTH = 8
_PAIRS_A_STEP = 10_000


class Decodings:
    """A locked run's evaluations, by point, within one length limit."""

    def __init__(
        self,
        run: Run,
        limit: Mapping[str, Any],
        *,
        device: str | None,
        threads: int | None,
        batch_size: int | None,
    ) -> None:
        self.run, self.limit = run, limit
        self._decode = partial(evaluate, run, device=device, threads=threads, batch_size=batch_size)
        self._found: dict[tuple[str, Point, str], Evaluation] = {}

    def evaluate(self, split: str, point: Point, checkpoint: str = FINAL) -> Evaluation:
        if (asked := (split, point, checkpoint)) not in self._found:
            decoding = self.run.decoding(**self.limit, **point.changes)
            stored = self.run.find_evaluation(split, decoding, checkpoint)
            self._found[asked] = stored or self._decode(split, decoding, checkpoint=checkpoint)
        return self._found[asked]


@dataclass(frozen=True)
class DiversityConfig:
    """The pronoun lists and the BERT discriminator that a diagnosis measures with."""

    pronouns: Pronouns | None
    bert: dict[str, str] | None
    """As `Sweep.bert`. Results that are stored for it are shown even without a classifier."""
    classifier: BertClassifier | None = None

    @classmethod
    def choose(
        cls, settings: DiagnosisSettings, lang: str, earlier: Sweep | None, device: str | None
    ) -> "DiversityConfig":
        """What the settings name, or else what the earlier sweep used."""
        pronouns: Pronouns | None
        if settings.pronouns is None and earlier and earlier.pronouns:
            pronouns = Pronouns.parse(earlier.pronouns)
        else:
            pronouns = load_pronouns(lang, settings.pronouns)
        if settings.bert is None:
            return cls(pronouns, earlier.bert if earlier else None)
        model = settings.bert or default_model(lang)
        device = None if device is None else str(choose_device(device))
        return cls(pronouns, _describe(model), BertClassifier(model, device))

    @property
    def pronoun_lists(self) -> dict[str, list[str]] | None:
        return self.pronouns.model_dump(mode="json") if self.pronouns else None

    @property
    def pronouns_key(self) -> str:
        return fingerprint(self.pronoun_lists)[:_KEY_LENGTH]


def _describe(model: str) -> dict[str, str]:
    """A folder is known by what it holds, since it may be moved or trained again."""
    folder = Path(model)
    if not folder.is_dir():
        return {"model": model, "key": fingerprint(model)[:_KEY_LENGTH]}
    files = {path.name: file_sha256(path) for path in folder.iterdir() if path.is_file()}
    return {"model": folder.resolve().name, "key": fingerprint(files)[:_KEY_LENGTH]}


def count_words(lines: Iterable[str]) -> Counter[str]:
    return Counter(word for line in lines for word in line.split())


@dataclass(frozen=True)
class DatasetTexts:
    """What the measures read of a dataset: its tokenised text, word counts and token classes."""

    dataset: Dataset
    vocab: Vocab

    def lines(self, split: str, side: Side) -> list[str]:
        return list(self._words(split, side))

    def _words(self, split: str, side: Side) -> Iterator[str]:
        lines = self.dataset.sentences(split, side, "tokenized")
        return map(self.dataset.processor(side).words, lines)

    @cached_property
    def has_training_text(self) -> bool:
        """That of an imported model has none."""
        try:
            self.dataset.sentences("train", "target", "tokenized")
        except MlsctlError:
            return False
        return True

    def training_pairs(self) -> Iterator[tuple[str, str]]:
        sources = self._words("train", "source")
        return zip(sources, self._training_targets("Reading the training text"), strict=True)

    @cached_property
    def word_frequencies(self) -> Counter[str] | None:
        if not self.has_training_text:
            return None
        return count_words(self._training_targets("Counting the training words"))

    def output_classes(self, outputs: Iterable[Sequence[str]]) -> list[list[int]] | None:
        """The class of each subword, or None where no source-only token can be written."""
        return self._classes_of(self._dictionary.encode(subwords) for subwords in outputs)

    def reference_classes(self, split: str) -> list[list[int]] | None:
        return self._classes_of(self.dataset.ids(split, "target", self.vocab))

    def _classes_of(self, sentences: Iterable[list[int]]) -> list[list[int]] | None:
        if self.vocab != "shared" or not self.dataset.vocabulary:
            return None
        classes = self.dataset.token_classes()
        return [classes[ids[:-1]].tolist() for ids in sentences]

    @cached_property
    def _dictionary(self) -> Dictionary:
        return self.dataset.dictionaries(self.vocab)[1]

    def _training_targets(self, description: str) -> Iterator[str]:
        with progress.task(description, self.dataset.pairs["train"], "pairs") as task:
            for done, line in enumerate(self._words("train", "target")):
                if done % _PAIRS_A_STEP == 0:
                    task.update(done)
                yield line


@dataclass(frozen=True)
class Measurer:
    """The panels of one split of a locked run, each stored in its `Diagnostics`."""

    split: str
    decodings: Decodings
    texts: DatasetTexts
    config: DiversityConfig

    def panel(self, point: Point, checkpoint: str = FINAL) -> Panel:
        name = f"{self._name(point, checkpoint)}.panel-{self.config.pronouns_key}"
        return self._store.get_or_compute(name, lambda: self._measure(point, checkpoint))

    def with_buckets(self, point: Point, checkpoint: str = FINAL) -> Panel:
        name = f"{self._name(point, checkpoint)}.buckets"
        buckets = self._store.get_or_compute(name, lambda: self._buckets(point, checkpoint))
        return _joined(self.panel(point, checkpoint), buckets)

    def with_bert(self, point: Point, *, fine_tune: bool = True) -> Panel:
        """The panel and the BERT discriminator. Without `fine_tune`, only if that is stored."""
        panel, name = self.panel(point), self._name(point, FINAL)
        return self._add_bert(panel, name, lambda: self._outputs(point, FINAL), fine_tune)

    def human(self) -> Panel:
        name = f"{self.split}-human"
        panel = self._store.get_or_compute(
            f"{name}.panel-{self.config.pronouns_key}",
            lambda: self._diversity.human(self.texts.reference_classes(self.split)),
        )
        return self._add_bert(panel, name, lambda: self._references, fine_tune=True)

    def training(self) -> Panel:
        if not self.texts.has_training_text:
            return estimates_json({})
        return self._store.get_or_compute(
            f"train-human.panel-{self.config.pronouns_key}",
            lambda: training_baselines(self.texts.training_pairs(), self.config.pronouns),
        )

    def _measure(self, point: Point, checkpoint: str) -> Panel:
        evaluation = self.decodings.evaluate(self.split, point, checkpoint)
        outputs = [line.translations[0] for line in evaluation.lines()]
        classes = self.texts.output_classes(output.subwords for output in outputs)
        panel = self._diversity.measure(
            [output.tokenized for output in outputs], classes, paired=True
        )
        bleu = estimates_json({"bleu": bleu_estimate(evaluation.score("bleu"))}, paired=True)
        described = {"evaluation": evaluation.key, "checkpoint": checkpoint, **point._asdict()}
        return described | evaluation.values | _joined(bleu, panel)

    def _buckets(self, point: Point, checkpoint: str) -> Panel:
        outputs, references = self._outputs(point, checkpoint), self._references
        frequencies = self.texts.word_frequencies or count_words(references)
        buckets = compare_buckets(outputs, references, frequencies)
        bleu = self.decodings.evaluate(self.split, point, checkpoint).score("bleu_tok")
        estimates = {
            "rare_word_f1": rare_word_f1(outputs, references, frequencies),
            "short_sentence_bleu": short_sentence_bleu(bleu),
            "good_sentences": good_sentences(outputs, references),
        }
        return estimates_json(estimates, paired=True) | {"buckets": buckets}

    def _add_bert(
        self, panel: Panel, name: str, outputs: Callable[[], Sequence[str]], fine_tune: bool
    ) -> Panel:
        bert, classifier = self.config.bert, self.config.classifier
        if bert is None:
            return panel
        name = f"{name}.bert-{bert['key']}"
        if classifier and fine_tune:
            self._store.get_or_compute(name, lambda: self._discriminate(outputs(), classifier))
        found = self._store.stored(name)
        return _joined(panel, found) if found else panel

    def _discriminate(self, lines: Sequence[str], classifier: Classifier) -> Panel:
        outputs, references, sources = (
            [words_of(line) for line in text] for text in (lines, self._references, self._sources)
        )
        split = discriminators.split_lines(references, sources)
        accuracy = discriminators.accuracy(outputs, references, split, classifier)
        return estimates_json({"bert_accuracy": accuracy}, paired=True)

    def _outputs(self, point: Point, checkpoint: str) -> list[str]:
        evaluation = self.decodings.evaluate(self.split, point, checkpoint)
        return [line.translations[0].tokenized for line in evaluation.lines()]

    def _name(self, point: Point, checkpoint: str) -> str:
        return self.decodings.evaluate(self.split, point, checkpoint).key

    @property
    def _store(self) -> Diagnostics:
        return Diagnostics(self.decodings.run)

    @cached_property
    def _references(self) -> list[str]:
        return self.texts.lines(self.split, "target")

    @cached_property
    def _sources(self) -> list[str]:
        return self.texts.lines(self.split, "source")

    @cached_property
    def _diversity(self) -> DiversityPanel:
        return DiversityPanel(self._references, self._sources, pronouns=self.config.pronouns)


def _joined(first: Panel, second: Panel) -> Panel:
    details = {key: first[key] | second[key] for key in ("intervals", "counts")}
    if influences := first.get("influences", {}) | second.get("influences", {}):
        details["influences"] = influences
    return first | second | details | {"too_few": first["too_few"] + second["too_few"]}
