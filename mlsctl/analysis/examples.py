"""The sentences on which an arm and the baseline differ most."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from difflib import SequenceMatcher
from functools import cache
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np

from mlsctl.analysis.arms import Arm
from mlsctl.analysis.comparison import Experiment
from mlsctl.metrics.base import value_of

# One sentence's BLEU is mostly its smoothing.
_METRIC = "chrf"
_MIN_DIFFERENCE = 0.05  # A smaller one is shown as 0.0.
# Chinese and Japanese have no spaces, so each character stands for a word.
_WORD = re.compile(r"[\u3040-\u9fff]|[^\s\u3040-\u9fff]+")


class WordSpan(NamedTuple):
    text: str
    differs: bool


@dataclass(frozen=True)
class Output:
    name: str
    """Its run's or file's."""
    text: str
    spans: list[WordSpan]


@dataclass(frozen=True)
class Example:
    arm: str
    baseline: str
    test_set: str
    line: int
    """From 1."""
    difference: float
    """In the sentence's chrF, between the means over seeds."""
    source: str | None
    reference: str
    baseline_output: Output
    arm_output: Output

    def to_json(self) -> dict[str, Any]:
        fields = asdict(self)
        for key in ("baseline_output", "arm_output"):
            fields[key]["spans"] = [span._asdict() for span in fields[key]["spans"]]
        return fields | {"metric": _METRIC}


def find_examples(experiment: Experiment, arm: Arm, count: int) -> list[Example]:
    """Up to `count` where the arm is better and then `count` where it is worse, the largest first.

    Of the seeds' outputs, each shows the two whose difference is nearest to the mean.
    """
    sides = experiment.baseline_arm, arm
    results = [
        (name, first, second)
        for name in experiment.test_sets
        for first, second in [[experiment.result(side, _METRIC, name) for side in sides]]
        if first.scores and second.scores
    ]
    scores = {  # (seeds, sentences)
        name: [
            np.array([value_of(_METRIC, score.statistics) for score in result.scores.values()])
            for result in pair
        ]
        for name, *pair in results
    }
    observations = {name: [result.observations for result in pair] for name, *pair in results}
    differences = [
        (float(difference), name, line)
        for name, (first, second) in scores.items()
        for line, difference in enumerate(second.mean(axis=0) - first.mean(axis=0))
    ]
    sentences = cache(lambda observation: observation.sentences())

    def example(difference: float, name: str, line: int) -> Example:
        first, second = (side[:, line] for side in scores[name])
        distances = np.abs(second - first[:, None] - difference)
        nearest = np.unravel_index(distances.argmin(), distances.shape)
        shown = [side[at] for side, at in zip(observations[name], nearest, strict=True)]
        theirs, ours = (sentences(each)[line] for each in shown)
        texts = theirs.translation, ours.translation
        outputs = map(Output, (each.name for each in shown), texts, differing_words(*texts))
        place = arm.name, sides[0].name, name, line + 1
        return Example(*place, difference, ours.source, ours.reference, *outputs)

    return [
        example(*each)
        for sign in (1, -1)
        for each in sorted(differences, key=lambda each: -sign * each[0])[:count]
        if sign * each[0] >= _MIN_DIFFERENCE
    ]


def differing_words(first: str, second: str) -> list[list[WordSpan]]:
    """Each text, cut where it starts or stops differing from the other."""
    words = [list(_WORD.finditer(text)) for text in (first, second)]
    texts = [[word[0] for word in side] for side in words]
    blocks = SequenceMatcher(None, texts[0], texts[1], autojunk=False).get_matching_blocks()
    return [
        list(_spans(words[side], {block[side] + at for block in blocks for at in range(block[2])}))
        for side in (0, 1)
    ]


def _spans(words: Sequence[re.Match[str]], shared: set[int]) -> Iterator[WordSpan]:
    for is_shared, group in groupby(range(len(words)), shared.__contains__):
        first, *_, last = [words[at] for at in group] * 2
        yield WordSpan(first.string[first.start() : last.end()], not is_shared)
