"""What toolkits print when they translate: fairseq's logs, and Marian's and Moses' n-best lists."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from mlsctl.errors import MlsctlError

_ENTRY = re.compile(r"([HPT])-(\d{1,9})(?:\t(.*)|$)")
_HYPOTHESIS = re.compile(r"H-\d+\t-?(?:\d|inf|nan)")
_NBEST_ENTRY = re.compile(r"(\d{1,9}) ?\|\|\|(.*?) \|\|\| ")


@dataclass(frozen=True)
class GenerateLog:
    """Each sentence's best hypothesis (H), its probabilities (P) and fairseq's reference (T)."""

    hypotheses: list[str]
    confidences: list[list[float]] | None
    """Without the end of the sentence. None unless each printed token has one."""
    targets: list[str] | None


def is_generate_log(lines: Sequence[str]) -> bool:
    return any(map(_HYPOTHESIS.match, lines))


def parse_generate_log(lines: Sequence[str], name: str) -> GenerateLog:
    entries = _first_entries(lines, name)
    ids = range(len(entries["H"]))
    if missing := [index for index in ids if index not in entries["H"]]:
        raise MlsctlError(
            f"{name} has no hypothesis for sentence {missing[0]} (no line H-{missing[0]}).",
            "The log is cut short, or is one shard, or fairseq skipped long sentences.",
        )
    hypotheses = [entries["H"][index][1].partition("\t")[2] for index in ids]
    targets = [entries["T"][index][1] for index in ids if index in entries["T"]]
    confidences = [
        _logged_probabilities(*entries["P"][index], name) for index in ids if index in entries["P"]
    ]
    one_each = list(map(len, confidences)) == [len(line.split()) for line in hypotheses]
    return GenerateLog(
        hypotheses, confidences if one_each else None, targets if len(targets) == len(ids) else None
    )


def _first_entries(lines: Sequence[str], name: str) -> dict[str, dict[int, tuple[int, str]]]:
    """Each entry's line number and text, by kind and sentence. Of an n-best list, the first."""
    entries: dict[str, dict[int, tuple[int, str]]] = {kind: {} for kind in "HPT"}
    current = None
    for number, line in enumerate(lines, 1):
        if entry := _ENTRY.match(line):
            kind, index = entry[1], int(entry[2])
            if index != current and index in entries[kind]:
                raise MlsctlError(
                    f"{name}, line {number}: sentence {index} comes a second time.",
                    "Keep the output of one run of fairseq-generate in the file.",
                )
            entries[kind].setdefault(index, (number, entry[3] or ""))
            current = index
    return entries


def _logged_probabilities(number: int, text: str, name: str) -> list[float]:
    try:
        logarithms = [float(value) for value in text.split()]
    except ValueError:
        logarithms = []
    if not logarithms or not all(value <= 0 for value in logarithms):
        raise MlsctlError(f"{name}, line {number}: expected log-probabilities after P-.")
    return [2**value for value in logarithms[:-1]]


def is_nbest_list(lines: Sequence[str]) -> bool:
    return any(map(_NBEST_ENTRY.match, lines[:1]))


def parse_nbest_list(lines: Sequence[str], name: str) -> list[str]:
    """Each sentence's first hypothesis, which both toolkits make the best."""
    best: list[str] = []
    for number, line in enumerate(lines, 1):
        if not line.strip():
            continue
        if not (entry := _NBEST_ENTRY.match(line)):
            raise MlsctlError(
                f"{name}, line {number}: not an entry of an n-best list, as the first line is.",
                "Each is: sentence number ||| translation ||| scores.",
            )
        if int(entry[1]) == len(best):
            best.append(entry[2].strip())
        elif int(entry[1]) != len(best) - 1:
            raise MlsctlError(
                f"{name}, line {number}: sentence {entry[1]} comes where {len(best)} should.",
                "Keep one whole n-best list in the file, numbered from 0.",
            )
    return best
