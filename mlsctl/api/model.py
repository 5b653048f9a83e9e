"""A loaded model, which translates, scores and evaluates. It imports torch only when used."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from typing import TYPE_CHECKING, Any

from mlsctl.api.arguments import (
    Config,
    StrPath,
    as_path,
    as_settings,
    check_one_search,
    require_lists,
)
from mlsctl.display import showing_progress_if_interactive
from mlsctl.errors import MlsctlError

if TYPE_CHECKING:
    from mlsctl.decoding.settings import DecodingSettings
    from mlsctl.metrics.own import MetricChoice
    from mlsctl.runs.evaluation import Evaluation, Translation
    from mlsctl.runs.store import Run
    from mlsctl.runs.translator import ScoredTranslation, Translator


@dataclass(frozen=True)
class Model:
    """One checkpoint of a run, or of each run of an ensemble, with its tokeniser and subwords.

    The keywords of its methods are decoding settings, such as `beam=5` or `temperature=0.7`.
    """

    run: Run
    checkpoint: str = "final"
    device: str | None = None
    batch_size: int | None = None
    others: tuple[Run, ...] = ()
    """The ensemble's other members."""

    def __repr__(self) -> str:
        names = " + ".join(run.name for run in self.runs)
        return f"<Model {names}, checkpoint {self.checkpoint}>"

    @property
    def runs(self) -> list[Run]:
        return [self.run, *self.others]

    @cached_property
    def translator(self) -> Translator:
        from mlsctl.runs.translator import Translator

        return Translator(
            self.runs, self.checkpoint, device=self.device, batch_size=self.batch_size
        )

    def decoding(self, settings: Mapping[str, Any]) -> DecodingSettings:
        """The run's decoding with these changes."""
        check_one_search(settings)
        decoding = self.run.decoding(**settings)
        for other in self.others:
            other.settings.check_decoding(decoding, other.name)
        return decoding

    def translate(
        self,
        sentences: Iterable[str],
        *,
        lang: str | None = None,
        tokenized: bool = False,
        **settings: Any,
    ) -> list[str]:
        """A translation of each sentence. `lang` picks among a model's source languages."""
        if self.decoding(settings).nbest > 1:
            raise MlsctlError("translate() gives one translation each.", "Use translate_nbest().")
        found = self.translate_nbest(sentences, lang=lang, tokenized=tokenized, **settings)
        return [best.text for best, *_ in found]

    @showing_progress_if_interactive()
    def translate_nbest(
        self,
        sentences: Iterable[str],
        *,
        lang: str | None = None,
        tokenized: bool = False,
        **settings: Any,
    ) -> list[list[Translation]]:
        """The `nbest` translations of each sentence, each with its `.text` and `.score`."""
        lines, decoding = _as_lines(sentences, "sentences"), self.decoding(settings)
        return list(self.translator.translate(lines, decoding, lang=lang, tokenized=tokenized))

    @showing_progress_if_interactive()
    def score(
        self,
        sources: Iterable[str],
        translations: Iterable[str],
        *,
        lang: str | None = None,
        tokenized: bool = False,
    ) -> list[ScoredTranslation]:
        """Each translation's log-probability: `.total`, and `.log_probs` for its `.subwords`."""
        pairs = _as_lines(sources, "sources"), _as_lines(translations, "translations")
        return self.translator.score(*pairs, lang=lang, tokenized=tokenized)

    @showing_progress_if_interactive()
    def evaluate(
        self,
        split: str = "test",
        *,
        test: StrPath | None = None,
        source_folder: StrPath | None = None,
        metrics: Sequence[MetricChoice] = (),
        config: Config | None = None,
        **settings: Any,
    ) -> Evaluation:
        """Decode a split and score it. The result is stored in the run, and reused.

        `test` is the prefix or file of a new test set, which the workspace keeps under the name
        `split`; `tokenized` and `read` say how to read it. `source_folder` holds the downloads of
        a recipe's test set. `metrics` adds your own, with `options` as their keyword arguments.
        """
        if self.others:
            raise MlsctlError(
                "An evaluation is stored in its run, and an ensemble has several.",
                "`mlsctl compare NAME=PATTERN --ensemble NAME` scores an arm's seeds together.",
            )
        given = as_settings(config, settings)
        return evaluate_each([self], {split: test}, given, source_folder, metrics)[0]


def _as_lines(sentences: Iterable[str], name: str) -> list[str]:
    require_lists(**{name: sentences})
    lines = list(sentences)
    for number, line in enumerate(lines, start=1):
        if not isinstance(line, str):
            raise MlsctlError(f"Sentence {number} is {line!r}.", "Give a list of strings.")
    return lines


def evaluate_each(
    models: Sequence[Model],
    splits: Mapping[str, StrPath | None],
    settings: Mapping[str, Any],
    source_folder: StrPath | None = None,
    metrics: Sequence[MetricChoice] = (),
) -> list[Evaluation]:
    """Each model on each split, which is a name with its files if it is new.

    Every model and test set is checked before the first is decoded.
    """
    from mlsctl.data.testsets import READING_SETTINGS
    from mlsctl.metrics.own import choose_metrics
    from mlsctl.runs.rescoring import added_scores

    require_lists(metrics=metrics)
    reading = {key: value for key, value in settings.items() if key in READING_SETTINGS}
    changes = {key: value for key, value in settings.items() if key not in reading}
    chosen = choose_metrics(metrics, changes.pop("options", None))
    if reading and all(prefix is None for prefix in splits.values()):
        raise MlsctlError(f"'{next(iter(reading))}' is for a new test set.", "Give it with --test.")
    decodings = [model.decoding(changes) if changes else None for model in models]
    folder = as_path(source_folder) if source_folder else None

    from mlsctl.runs.evaluate import dataset_with, evaluate
    from mlsctl.runs.translator import find_checkpoint

    for model in models:
        if not model.run.why_no_checkpoints:  # Its stored evaluations of them are still returned.
            find_checkpoint(model.run, model.checkpoint)
    for model, (name, prefix) in product(models, splits.items()):
        files = None if prefix is None else os.path.expanduser(prefix)  # noqa: PTH111
        dataset_with(model.run, name, files, source_folder=folder, reading=reading)
    found = [
        evaluate(
            model.run,
            split,
            decoding,
            checkpoint=model.checkpoint,
            device=model.device,
            batch_size=model.batch_size,
        )
        for (model, decoding), split in product(zip(models, decodings, strict=True), splits)
    ]
    return [each.with_scores(added_scores(each, chosen)) for each in found]
