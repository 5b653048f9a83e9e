"""The diversity measures of several systems' files, beside those of their reference."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mlsctl import progress
from mlsctl.metrics.diversity.bert import BertClassifier, default_model
from mlsctl.metrics.diversity.buckets import compare_buckets
from mlsctl.metrics.diversity.estimates import estimates_json
from mlsctl.metrics.diversity.panel import DiversityPanel
from mlsctl.metrics.diversity.pronouns import load_pronouns
from mlsctl.metrics.diversity.rates import copy_rate
from mlsctl.metrics.diversity.words import words_of

log = logging.getLogger(__name__)

Lines = Sequence[str]


@dataclass(frozen=True)
class DiversityOptions:
    bert: str | None = None
    """The BERT discriminator's model. The empty string picks one for the language."""
    pronouns: Path | None = None


def diversity_panels(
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
