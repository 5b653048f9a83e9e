"""Evaluations that releases up to 0.2.0 stored, whose records have no hash and no `reached_limit`.

Both are inferred here from the evaluation's key and statistics. The default length limit was then
a fixed 200 subwords, which keys did not name.
"""

import math
from contextlib import suppress
from typing import TYPE_CHECKING

from mlsctl.errors import MlsctlError
from mlsctl.runs.records import EvaluationRecord

if TYPE_CHECKING:
    from mlsctl.decoding.settings import DecodingSettings
    from mlsctl.metrics.base import Array
    from mlsctl.runs.evaluation import Evaluation

# A key left out each setting at this value.
_DEFAULTS = {
    "length_penalty": 1.0,
    "top_k": None,
    "top_p": None,
    "sampling_seed": 1,
    "nbest": 1,
    "max_len_a": 0.0,
    "max_len_b": 200,
}


def is_intact(evaluation: "Evaluation", record: EvaluationRecord) -> bool:
    return (
        not {"reached_limit", "run_id", "weights_sha256", "added"} & record.keys()
        and (not evaluation.has_statistics or _has_scores_of(evaluation.statistics(), record))
        and _has_key(evaluation.key, record)
    )


def has_default_limit(record: EvaluationRecord) -> bool:
    return "sha256" not in record and "max_len" not in record["decoding_label"]


def count_at_limit(evaluation: "Evaluation") -> int | None:
    """None if the files that would tell are gone."""
    if (lengths := _output_lengths(evaluation)) is None:
        return None
    lowest = _lowest_limit(evaluation)
    if not evaluation.decoding.max_len_a or max(lengths, default=0) < lowest:
        return sum(length >= lowest for length in lengths)  # Without reading the dataset.
    if (limits := _limits(evaluation, evaluation.decoding)) is None:
        return None
    return sum(length >= limit for length, limit in zip(lengths, limits, strict=True))


def was_cut_short(evaluation: "Evaluation") -> bool | None:
    """Whether the old default limit ended an output that today's would not. None if unknown."""
    decoding, lengths = evaluation.decoding, _output_lengths(evaluation)
    if decoding.nbest > 1:
        lengths = [max(len(t.subwords) for t in line.translations) for line in evaluation.lines()]
    old_limit = _lowest_limit(evaluation)  # Alike for every line.
    if lengths is not None and max(lengths, default=0) < old_limit:
        return False
    if (limits := _limits(evaluation, decoding.without_limit())) is None:
        return None
    roomier = [line for line, limit in enumerate(limits) if limit > old_limit]
    if lengths is None:
        return None if roomier else False
    return any(lengths[line] >= old_limit for line in roomier)


def _has_scores_of(statistics: dict[str, "Array"], record: EvaluationRecord) -> bool:
    from mlsctl.metrics.base import Score

    scores = record["scores"]
    if statistics.keys() != scores.keys():
        return False
    ends = [0, *(end for bounds in record["parts"].values() for end in bounds)]
    ends.append(len(statistics["bleu"]) if record["parts"] else 0)
    return ends[::2] == ends[1::2] and all(
        math.isclose(scores[metric]["value"], Score(metric, "", rows).value, abs_tol=1e-9)
        for metric, rows in statistics.items()
    )


def _has_key(key: str, record: EvaluationRecord) -> bool:
    decoding = record["decoding"]
    if temperature := decoding.get("temperature"):
        method, unused = f"sample{temperature:g}", {"length_penalty"}
    else:
        method = f"beam{decoding.get('beam') if temperature is None else 1}"
        unused = {"top_k", "top_p", "sampling_seed"}
    changed = [
        f"{name}{decoding.get(name)}"
        for name, default in _DEFAULTS.items()
        if name not in unused and decoding.get(name) != default
    ]
    label = "-".join([method, *changed])
    expected_key = f"{record['split']}-{record['checkpoint']}-{label}"
    return (key, record["decoding_label"]) == (expected_key, label)


def _output_lengths(evaluation: "Evaluation") -> list[int] | None:
    """The subwords of each scored translation. Where there is no ECE, they are its words."""
    from mlsctl.metrics.calibration import BINS

    if not evaluation.has_statistics:
        return None
    statistics = evaluation.statistics()
    metric, columns = ("ece", BINS) if "ece" in statistics else ("bleu_tok", 1)
    return [round(count) for count in statistics[metric][:, :columns].sum(axis=1).tolist()]


def _lowest_limit(evaluation: "Evaluation") -> int:
    max_positions = evaluation.run.record.settings["max_positions"]
    return evaluation.decoding.length_limits([0], max_positions)[0]


def _limits(evaluation: "Evaluation", decoding: "DecodingSettings") -> list[int] | None:
    """Each line's length limit. None if the dataset is gone."""
    run, settings = evaluation.run, evaluation.run.record.settings
    with suppress(MlsctlError, OSError):
        source, _ = run.dataset().binarized(evaluation.record["split"], settings["vocab"])
        lengths = [len(source[line]) for line in range(len(source))]
        return decoding.length_limits(lengths, settings["max_positions"])
    return None
