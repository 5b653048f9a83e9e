"""The measures of a run's decodings of one split. Each is made once, and then read back."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

from mlsctl.metrics.diversity import discriminators, summaries
from mlsctl.metrics.diversity.buckets import compare_buckets
from mlsctl.metrics.diversity.discriminators import Classifier
from mlsctl.metrics.diversity.estimates import estimates_json
from mlsctl.metrics.diversity.panel import DiversityPanel, training_baselines
from mlsctl.metrics.diversity.words import words_of
from mlsctl.runs.diagnosis.decodings import Decodings
from mlsctl.runs.diagnosis.instruments import Instruments
from mlsctl.runs.diagnosis.records import Diagnostics, Panel
from mlsctl.runs.diagnosis.settings import Point
from mlsctl.runs.diagnosis.texts import DatasetTexts, count_words
from mlsctl.runs.evaluation import FINAL


@dataclass(frozen=True)
class Measurer:
    """For a caller that holds the run."""

    split: str
    decodings: Decodings
    texts: DatasetTexts
    instruments: Instruments

    def panel(self, point: Point, checkpoint: str = FINAL) -> Panel:
        name = f"{self._name(point, checkpoint)}.panel-{self.instruments.pronouns_key}"
        return self._store.remembered(name, lambda: self._measure(point, checkpoint))

    def with_buckets(self, point: Point, checkpoint: str = FINAL) -> Panel:
        name = f"{self._name(point, checkpoint)}.buckets"
        buckets = self._store.remembered(name, lambda: self._buckets(point, checkpoint))
        return _joined(self.panel(point, checkpoint), buckets)

    def with_bert(self, point: Point, *, fine_tune: bool = True) -> Panel:
        """The panel and the BERT discriminator. Without `fine_tune`, only if that is stored."""
        panel, name = self.panel(point), self._name(point, FINAL)
        return self._add_bert(panel, name, lambda: self._outputs(point, FINAL), fine_tune)

    def human(self) -> Panel:
        name = f"{self.split}-human"
        panel = self._store.remembered(
            f"{name}.panel-{self.instruments.pronouns_key}",
            lambda: self._diversity.human(self.texts.reference_classes(self.split)),
        )
        return self._add_bert(panel, name, lambda: self._references, fine_tune=True)

    def training(self) -> Panel:
        if not self.texts.has_training_text:
            return estimates_json({})
        return self._store.remembered(
            f"train-human.panel-{self.instruments.pronouns_key}",
            lambda: training_baselines(self.texts.training_pairs(), self.instruments.pronouns),
        )

    def _measure(self, point: Point, checkpoint: str) -> Panel:
        evaluation = self.decodings.evaluate(self.split, point, checkpoint)
        outputs = [line.translations[0] for line in evaluation.lines()]
        classes = self.texts.output_classes(output.subwords for output in outputs)
        panel = self._diversity.measure([output.tokenized for output in outputs], classes)
        bleu = estimates_json({"bleu": summaries.bleu_estimate(evaluation.score("bleu"))})
        described = {"evaluation": evaluation.key, "checkpoint": checkpoint, **point._asdict()}
        return described | evaluation.values | _joined(bleu, panel)

    def _buckets(self, point: Point, checkpoint: str) -> Panel:
        outputs, references = self._outputs(point, checkpoint), self._references
        frequencies = self.texts.word_frequencies or count_words(references)
        buckets = compare_buckets(outputs, references, frequencies)
        bleu = self.decodings.evaluate(self.split, point, checkpoint).score("bleu_tok")
        estimates = {
            "rare_word_f1": summaries.rare_word_f1(outputs, references, frequencies),
            "short_sentence_bleu": summaries.short_sentence_bleu(bleu),
            "good_sentences": summaries.good_sentences(buckets["sentence_bleu"]),
        }
        return estimates_json(estimates) | {"buckets": buckets}

    def _add_bert(
        self, panel: Panel, name: str, outputs: Callable[[], Sequence[str]], fine_tune: bool
    ) -> Panel:
        bert, classifier = self.instruments.bert, self.instruments.classifier
        if bert is None:
            return panel
        name = f"{name}.bert-{bert['key']}"
        if classifier and fine_tune:
            self._store.remembered(name, lambda: self._discriminate(outputs(), classifier))
        found = self._store.stored(name)
        return _joined(panel, found) if found else panel

    def _discriminate(self, lines: Sequence[str], classifier: Classifier) -> Panel:
        outputs, references, sources = (
            [words_of(line) for line in text] for text in (lines, self._references, self._sources)
        )
        split = discriminators.split_lines(references, sources)
        accuracy = discriminators.accuracy(outputs, references, split, classifier)
        return estimates_json({"bert_accuracy": accuracy})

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
        return DiversityPanel(self._references, self._sources, pronouns=self.instruments.pronouns)


def _joined(first: Panel, second: Panel) -> Panel:
    details = {key: first[key] | second[key] for key in ("intervals", "counts")}
    return first | second | details | {"too_few": first["too_few"] + second["too_few"]}
