"""What `mlsctl score` does: read the files, and score each system."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from mlsctl import progress
from mlsctl.data.languages import (
    base_language,
    choose_bleu_tokenizer,
    is_unannounced_chinese,
    language_codes,
)
from mlsctl.data.text import has_dotless_i, lower_dotless
from mlsctl.errors import MlsctlError, suggest
from mlsctl.metrics.base import Score
from mlsctl.metrics.calibration import calibration_score
from mlsctl.metrics.contrastive import gender_accuracy
from mlsctl.metrics.diversity.buckets import compare_buckets
from mlsctl.metrics.diversity.discriminators import BertClassifier, default_model
from mlsctl.metrics.diversity.estimates import estimates_json
from mlsctl.metrics.diversity.measures import copy_rate, words_of
from mlsctl.metrics.diversity.panel import DiversityPanel
from mlsctl.metrics.diversity.pronouns import load_pronouns
from mlsctl.metrics.external import ExternalMetric, SystemOutput, read_scores
from mlsctl.metrics.own import OwnMetric
from mlsctl.metrics.scores import Texts, require_same_length
from mlsctl.metrics.significance import Comparison, compare
from mlsctl.metrics.systems.files import (
    Reading,
    TextFile,
    read_text_files,
    require_alignable,
    with_confidences,
)
from mlsctl.metrics.systems.preparation import (
    Preparation,
    cased_differently,
    escaped_differently,
    stated_language,
    without_language,
)

log = logging.getLogger(__name__)

Lines = Sequence[str]

_LONGEST_LANGUAGE_CODE = 3


@dataclass(frozen=True)
class DiversityOptions:
    bert: str | None = None
    """The BERT discriminator's model. The empty string picks one for the language."""
    pronouns: Path | None = None


def _diversity_panels(
    texts: Sequence[Lines],
    source: Lines | None,
    lang: str,
    options: DiversityOptions | None,
    *,
    lowercase: bool,
) -> list[dict[str, Any]]:
    """A panel for each tokenised text, of which the first is the reference.

    Without `options`, a panel holds only the copy rate, and without a source too it is empty.
    """
    if lowercase and has_dotless_i(lang):
        texts = [list(map(lower_dotless, lines)) for lines in texts]
        source = source and list(map(lower_dotless, source))
    if options is None:
        return _copy_rates(texts, source, lowercase) if source else [{} for _ in texts]
    reference, *systems = texts
    if source is None:
        log.info("The copy rate needs the source sentences: give --src.")
    panel = DiversityPanel(
        reference,
        source,
        pronouns=load_pronouns(lang, options.pronouns),
        bert=None if options.bert is None else BertClassifier(options.bert or default_model(lang)),
        lowercase=lowercase,
    )
    truth, *outputs = (
        [" ".join(words_of(line, lowercase=lowercase)) for line in lines] for lines in texts
    )
    panels = []
    with progress.task("Measuring diversity", len(systems)) as task:
        for lines, unescaped in zip(systems, outputs, strict=True):
            panels.append(panel.measure(lines) | {"buckets": compare_buckets(unescaped, truth)})
            task.advance()
        return [panel.human(), *panels]


def _copy_rates(texts: Sequence[Lines], source: Lines, lowercase: bool) -> list[dict[str, Any]]:
    sources, *outputs = (
        [words_of(line, lowercase=lowercase) for line in lines] for lines in (source, *texts)
    )
    return [estimates_json({"copy_rate": copy_rate(each, sources)}) for each in outputs]


@dataclass(frozen=True)
class ScoredSystem:
    name: str
    file: int
    """The place of its file among those given. WMT's XML can hold several systems."""
    scores: dict[str, Score]
    diversity: dict[str, Any] = field(default_factory=dict)
    translations: Lines = field(default=(), repr=False)
    baseline: "ScoredSystem | None" = field(default=None, repr=False)
    """The first system, unless this is it."""

    @cached_property
    def comparisons(self) -> list[Comparison]:
        """Against `baseline`, on each metric that both have with one signature."""
        theirs = self.baseline.scores if self.baseline else {}
        return [
            compare([theirs[metric]], [ours])
            for metric, ours in self.scores.items()
            if metric in theirs and theirs[metric].signature == ours.signature
        ]


@dataclass(frozen=True)
class ScoredFiles:
    sentences: int
    systems: list[ScoredSystem]
    hypotheses: Sequence[Path]
    """The files that the systems came from."""
    lang: str = ""
    references: list[str] = field(default_factory=list)
    """Their names."""
    human: dict[str, Any] = field(default_factory=dict)
    """The diversity measures of the first reference."""
    source_lines: Lines | None = field(default=None, repr=False)
    reference_lines: Lines = field(default=(), repr=False)
    """Those of the first."""

    @property
    def test_set(self) -> str:
        return next(iter(self.references), "test")


def score_files(
    hypotheses: Sequence[Path],
    references: Sequence[Path],
    *,
    source: Path | None = None,
    confidences: Sequence[Path] = (),
    lang: str | None = None,
    src_lang: str | None = None,
    columns: str | None = None,
    num_refs: int | None = None,
    bleu_tokenizer: str | None = None,
    tokenized: bool = False,
    remove_bpe: bool = False,
    lowercase: bool = False,
    encoding: str | None = None,
    diversity: DiversityOptions | None = None,
    contrastive: Path | None = None,
    own_metrics: Sequence[OwnMetric] = (),
    external: Sequence[ExternalMetric] = (),
) -> ScoredFiles:
    """The arguments are the command's options. A source alone gives just the copy rate."""
    if num_refs is not None and num_refs < 1:
        raise MlsctlError(f"The number of references cannot be {num_refs}.")
    _check_language(lang)
    reading = Reading(encoding, num_refs, lang, src_lang, columns)
    truths = [file for path in references for file in read_text_files(path, "references", reading)]
    by_file = [read_text_files(path, "systems", reading) for path in hypotheses]
    places = [place for place, files in enumerate(by_file) for _ in files]
    systems = _with_confidences(list(chain.from_iterable(by_file)), confidences, encoding)
    sources = read_text_files(source, "source", reading) if source else []
    contrasts = read_text_files(contrastive, "references", reading) if contrastive else []
    truths, systems, sources, contrasts = (
        [file.in_order_of(truths[0]) for file in files]
        for files in (truths, systems, sources, contrasts)
    )
    for file in (*truths[1:], *systems, *sources, *contrasts):
        file.require_aligned(truths[0])
    if lang and is_unannounced_chinese(truths[0].lines, lang):
        log.warning("%s looks Chinese. Give --lang zh to score it as Chinese.", truths[0].name)
    lang = lang or stated_language(truths[0])
    preparation = Preparation(lang or "en", tokenized, remove_bpe, bleu_tokenizer)
    if not lang:
        files = [*truths, *systems, *sources]
        preparation = without_language(
            preparation, files, needs_pronouns=bool(diversity), lowercase=lowercase
        )
    choose_bleu_tokenizer(preparation.lang, bleu_tokenizer)  # To refuse before the work.
    if preparation.missing_tokenizer and (diversity or source):
        raise preparation.missing_tokenizer

    expected = [preparation.texts(file) for file in truths]
    produced = preparation.outputs(systems)
    outputs = [
        SystemOutput(
            file.name, path, texts.plain, {"hyp": str(path), "name": path.name, "stem": path.stem}
        )
        for file, place, texts in zip(systems, places, produced, strict=True)
        for path in [hypotheses[place]]
    ]
    given = [metric.scores_of(outputs, in_order=True) for metric in external]
    other_gender = preparation.texts(contrasts[0]).plain if contrasts else None
    one_case = lowercase or _warn_of_case(systems, produced, expected[0])
    _warn_of_escapes(systems, produced, expected[0])
    human, *panels = _diversity_panels(
        [texts.tokenized for texts in (expected[0], *produced)],
        preparation.source_tokens(sources[0]) if sources else None,
        preparation.lang,
        diversity,
        lowercase=one_case,
    )
    scorer = preparation.scorer(truths, expected, systems, lowercase)
    originals, truth = sources[0].joined if sources else None, expected[0].plain
    scored: list[ScoredSystem] = []
    with progress.task("Scoring", len(systems)) as task:
        for file, place, texts, panel in zip(systems, places, produced, panels, strict=True):
            calibration = _calibration(file, truths[0], expected[0], lowercase, preparation.lang)
            added = [each[len(scored)] for each in given]
            added += [
                m.score(originals, texts.plain, truth, lowercase=lowercase) for m in own_metrics
            ]
            if other_gender:
                added.append(gender_accuracy(texts.plain, truth, other_gender))
            scores = {name: _narrowed(score) for name, score in scorer(texts).items()}
            scores |= calibration | {score.metric: score for score in added}
            baseline = scored[0] if scored else None
            scored.append(ScoredSystem(file.name, place, scores, panel, texts.plain, baseline))
            task.advance()
    names = [file.name for file in truths]
    return ScoredFiles(
        len(truths[0].lines), scored, hypotheses, preparation.lang, names, human, originals, truth
    )


def systems_of_scores(paths: Sequence[Path], metric: ExternalMetric) -> ScoredFiles:
    """Systems that are known by nothing but their scores."""
    found = [(place, each) for place, path in enumerate(paths) for each in read_scores(path)]
    first = found[0][1]
    for _, each in found:
        require_same_length(
            first.values, each.values, (f"scores in {first.path}", f"in {each.path}")
        )
    systems = [
        ScoredSystem(each.system or str(each.path), place, {metric.name: metric.score(each)})
        for place, each in found
    ]
    return ScoredFiles(len(first.values), systems, paths)


def _narrowed(score: Score) -> Score:
    """Half the memory, which counts with many seeds. NumPy sums in 64 bits all the same."""
    fits = score.statistics.max() <= np.iinfo(np.int16).max
    return replace(score, statistics=score.statistics.astype(np.int16)) if fits else score


def _with_confidences(
    systems: list[TextFile], confidences: Sequence[Path], encoding: str | None
) -> list[TextFile]:
    plain = [index for index, system in enumerate(systems) if not system.log]
    if confidences and len(confidences) != len(plain):
        raise MlsctlError(
            f"Found {len(confidences)} --confidence for {len(plain)} --hyp of plain text.",
            "Give one for each, in the same order. A fairseq-generate log brings its own.",
        )
    for index, path in zip(plain, confidences, strict=False):
        systems[index] = with_confidences(systems[index], path, encoding)
    for system in systems:
        if system.confidences is not None:
            require_alignable(system.name, system.lines)
    return systems


def _check_language(given: str | None) -> None:
    if given and len(base_language(given)) > _LONGEST_LANGUAGE_CODE:
        remedy = suggest(given.lower(), language_codes(), otherwise="Give its code, such as de.")
        raise MlsctlError(f"--lang {given}: unknown language.", remedy)


def _calibration(
    system: TextFile, reference: TextFile, reference_texts: Texts, lowercase: bool, lang: str
) -> dict[str, Score]:
    """ECE on the tokens that the confidences belong to, against a reference cut the same way."""
    if system.confidences is None:
        if system.log:
            log.info(
                "%s gives no ECE: its probabilities are not one to a printed token. "
                "Run fairseq-generate without --remove-bpe or --post-process to have it.",
                system.name,
            )
        return {}
    in_subwords, truth = system.is_split, reference.lines
    if system.log and not reference.is_split:
        truth = (
            system.log.targets
            if in_subwords and system.log.targets
            else list(reference_texts.tokenized)
        )
    require_alignable(f"The reference of {system.name}", truth)
    if in_subwords != TextFile("", truth).is_split:
        log.warning(
            "Only one of %s and %s is split into subwords, which distorts ECE. "
            "Segment both with the same codes, and give --remove-bpe.",
            system.name,
            reference.name,
        )
    lower = lower_dotless if lowercase and has_dotless_i(lang) else str
    tokens, truths = ([lower(line).split() for line in lines] for lines in (system.lines, truth))
    unit = "subword" if in_subwords else "word"
    score = calibration_score(tokens, system.confidences, truths, unit=unit, lowercase=lowercase)
    return {"ece": score}


def _warn_of_case(systems: Sequence[TextFile], produced: Sequence[Texts], truth: Texts) -> bool:
    """Whether some system is cased unlike the reference."""
    pairs = zip(systems, produced, strict=True)
    unlike = [file.name for file, texts in pairs if cased_differently(texts.plain, truth.plain)]
    for name in unlike:
        log.warning(
            "Only one of %s and the reference is lower-cased, which lowers BLEU and chrF. "
            "Give --lowercase to ignore case.",
            name,
        )
    return bool(unlike)


def _warn_of_escapes(systems: Sequence[TextFile], produced: Sequence[Texts], truth: Texts) -> None:
    for file, texts in zip(systems, produced, strict=True):
        if escaped_differently(texts.tokenized, truth.tokenized):
            log.warning(
                "Only one of %s and the reference has Moses' entities (&apos;) when tokenised, "
                "which lowers the tokenised scores. Tokenise both alike, or give both as raw text.",
                file.name,
            )
