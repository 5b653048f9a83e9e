"""An outside tool's number for each sentence: reading its files, and matching them to systems."""

import html
import json
import logging
import math
import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import zip_longest
from pathlib import Path
from typing import Any

from mlsctl.data.readers.lines import read_lines
from mlsctl.errors import MlsctlError, suggest
from mlsctl.metrics.base import Score, SentenceMean, check_metric_name

log = logging.getLogger(__name__)

SIGNATURE = "scores:external"

_COMET_SEGMENT = re.compile(r"(?:(.*)\t)?Segment (\d{1,9})\tscore: (\S+)")
_PLACEHOLDER = re.compile(r"\{(\w+)\}")
_FORMS = "Give one number on each line, or the output or JSON of comet-score."

ScoreFiles = Mapping[str, str | Path | Sequence[str | Path]] | Sequence[str]
"""Each metric's files by its name, or the arguments of `--scores`."""


@dataclass(frozen=True)
class SentenceScores:
    """One system's numbers, with what their file says of that system."""

    path: Path
    values: list[float]
    system: str | None = None
    """The file that was scored, as the tool was given it."""
    translations: list[str] | None = None


@dataclass(frozen=True, eq=False)
class SystemOutput:
    """What a file of scores has to fit."""

    name: str
    path: Path
    translations: Sequence[str]
    fields: Mapping[str, str]
    """What a pattern's placeholders stand for."""


@dataclass(frozen=True)
class ExternalMetric:
    definition: SentenceMean
    patterns: Sequence[str]

    @property
    def name(self) -> str:
        return self.definition.name

    def score(self, found: SentenceScores) -> Score:
        return self.definition.score(found.values, SIGNATURE)

    def scores_of(self, outputs: Sequence[SystemOutput], *, in_order: bool) -> list[Score]:
        """A score for each output. With `in_order`, a list of files may follow the outputs'."""
        read = cache(read_scores)
        if any(map(_PLACEHOLDER.search, self.patterns)):
            files = self._filled(outputs)
        else:
            files = [Path(pattern).expanduser() for pattern in self.patterns]
            found = [each for path in files for each in read(path)]
            if all(each.system for each in found) and len(outputs) > 1:
                return [self.score(_pick(found, output, outputs)) for output in outputs]
            self._check_order(files, outputs, in_order)
        chosen = [_own(read(path), it, outputs) for path, it in zip(files, outputs, strict=True)]
        for output, each in zip(outputs, chosen, strict=True):
            log.info("%s of %s is from %s.", self.name, output.name, each.path)
        return list(map(self.score, chosen))

    def _filled(self, outputs: Sequence[SystemOutput]) -> list[Path]:
        if len(self.patterns) > 1:
            raise MlsctlError(f"--scores {self.name} has a pattern and further files.", "Keep one.")
        [pattern], known = self.patterns, outputs[0].fields
        for key in _PLACEHOLDER.findall(pattern):
            if key not in known:
                cause = f"--scores {self.name}: {{{key}}} stands for nothing."
                raise MlsctlError(cause, suggest(key, known))
        owners: dict[Path, SystemOutput] = {}
        for output in outputs:
            path = Path(_fill(pattern, output.fields)).expanduser()
            if (other := owners.setdefault(path, output)) is not output:
                keys = [f"{{{k}}}" for k in known if other.fields[k] != output.fields[k]]
                raise MlsctlError(
                    f"{path} would be the scores of both {other.name} and {output.name}.",
                    f"Put {' or '.join(keys)} in the pattern." if keys else "List a file for each.",
                )
        if missing := [f"{path} for {it.path}" for path, it in owners.items() if not path.exists()]:
            raise MlsctlError(
                f"There are no {self.name} scores yet for {len(missing)} of {len(owners)} outputs.",
                "\n  ".join(["Score these translations, and write:", *missing]),
            )
        return list(owners)

    def _check_order(
        self, files: Sequence[Path], outputs: Sequence[SystemOutput], in_order: bool
    ) -> None:
        if not in_order:
            raise MlsctlError(
                f"--scores {self.name}: nothing says which run {files[0]} belongs to.",
                f"Give a pattern, such as '{self.name}=scores/{{run}}.{{split}}.txt'.",
            )
        if len(files) != len(outputs):
            raise MlsctlError(
                f"Found {len(files)} --scores {self.name} for {len(outputs)} system(s): "
                f"{', '.join(each.name for each in outputs)}.",
                f"Give one for each, in order, or a pattern such as '{self.name}={{hyp}}.txt'.",
            )
        for path, output in zip(files, outputs, strict=True):
            namesakes = [each for each in outputs if _is_named_after(path, each.path)]
            if namesakes and output not in namesakes:
                raise MlsctlError(
                    f"{path} is given for {output.name}, but is named after {namesakes[0].name}.",
                    "Give the files of scores in the order of --hyp.",
                )


def external_metrics(given: ScoreFiles, lower_is_better: Iterable[str]) -> list[ExternalMetric]:
    """A repeated NAME joins."""
    patterns: dict[str, list[str]] = {}
    if isinstance(given, Mapping):
        for name, files in given.items():
            patterns[name] = list(map(str, [files] if isinstance(files, str | Path) else files))
    else:
        for argument in given:
            name, _, pattern = argument.partition("=")
            patterns.setdefault(name, []).append(pattern)
    for name, each in patterns.items():
        if not each or not all(each):
            raise MlsctlError(f"--scores {name}: expected NAME=FILE.")
        check_metric_name(name)
    lower = set(lower_is_better)
    for name in sorted(lower - patterns.keys()):
        remedy = suggest(name, patterns) or "A function says so with `f.higher_is_better = False`."
        raise MlsctlError(f"--lower-is-better {name}: no --scores has that name.", remedy)
    return [
        ExternalMetric(SentenceMean(name, name, name not in lower), each)
        for name, each in patterns.items()
    ]


def read_scores(path: Path) -> list[SentenceScores]:
    """A column of numbers, or what comet-score prints or writes, which may hold several systems."""
    lines = list(read_lines(path))
    while lines and not lines[-1].strip():
        lines.pop()
    if not lines:
        raise MlsctlError(f"{path} holds no scores.", _FORMS)
    if any(map(_COMET_SEGMENT.match, lines)):
        return _of_comet_text(path, lines)
    if lines[0].lstrip().startswith(("{", "[")):
        return _of_comet_json(path, "\n".join(lines))
    values = [_number(line, f"{path}, line {number}") for number, line in enumerate(lines, 1)]
    return [SentenceScores(path, values)]


def _of_comet_text(path: Path, lines: Sequence[str]) -> list[SentenceScores]:
    """Its other lines are messages, and each system's mean."""
    systems: dict[str | None, list[float]] = {}
    for number, line in enumerate(lines, 1):
        if found := _COMET_SEGMENT.match(line):
            values, place = systems.setdefault(found[1], []), f"{path}, line {number}"
            if int(found[2]) != len(values):
                cause = f"{place}: segment {found[2]}, where {len(values)} was to come."
                raise MlsctlError(cause, "Give the whole output of one comet-score command.")
            values.append(_number(found[3], place))
    return [SentenceScores(path, values, system) for system, values in systems.items()]


def _of_comet_json(path: Path, text: str) -> list[SentenceScores]:
    def of_system(system: str, rows: Sequence[Mapping[str, Any]]) -> SentenceScores:
        places = (f"{path}, sentence {number} of {system}" for number in range(1, len(rows) + 1))
        values = list(map(_number, (str(row["COMET"]) for row in rows), places))
        return SentenceScores(path, values, system, [str(row["mt"]) for row in rows])

    try:
        found = [of_system(*each) for each in json.loads(text).items()]
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError):
        found = []
    if not found or not all(each.values for each in found):
        raise MlsctlError(f"{path} is not what comet-score --to_json writes.", _FORMS)
    return found


def _number(text: str, place: str) -> float:
    try:
        value = float(text)
    except ValueError:
        value = math.nan
    if not math.isfinite(value):
        raise MlsctlError(f"{place}: '{text[:40]}' is not a number.", _FORMS)
    return value


def _fill(pattern: str, fields: Mapping[str, str]) -> str:
    return _PLACEHOLDER.sub(lambda found: fields[found[1]], pattern)


def _own(
    found: Sequence[SentenceScores], output: SystemOutput, outputs: Sequence[SystemOutput]
) -> SentenceScores:
    """From the file that the user gave for it. What the tool scored may have been a copy."""
    if len(found) > 1:
        return _pick(found, output, outputs)
    [scores] = found
    if scores.system and not scores.translations and not _is_file(scores.system, output.path):
        named = Path(scores.system)
        if any(each.path.name == named.name for each in outputs):
            raise MlsctlError(f"{scores.path} has the scores of {named}, not of {output.path}.")
    return _checked(scores, output)


def _pick(
    found: Sequence[SentenceScores], output: SystemOutput, outputs: Sequence[SystemOutput]
) -> SentenceScores:
    """Of systems that their files name, the one with this output's path, or else its text."""
    named = [each for each in found if _is_file(each.system or "", output.path)]
    for each in named:
        paths = {it.path.resolve() for it in outputs if _is_file(each.system or "", it.path)}
        if len(paths) > 1:
            named = []
    if len(named) > 1:
        raise MlsctlError(f"{named[0].path} and {named[1].path} both score {output.path}.")
    same = (it for it in found if it.translations and _first_difference(it, output) is None)
    if scores := next(iter(named or same), None):
        return _checked(scores, output)
    raise MlsctlError(
        f"Cannot tell which scores are those of {output.path}.",
        f"The files have those of: {', '.join(str(each.system) for each in found)}.",
    )


def _checked(scores: SentenceScores, output: SystemOutput) -> SentenceScores:
    if len(scores.values) != len(output.translations):
        raise MlsctlError(
            f"{scores.path} has {len(scores.values):,} scores for the "
            f"{len(output.translations):,} sentences of {output.name}.",
            "Give one for each sentence, with no header or mean.",
        )
    if scores.translations and (number := _first_difference(scores, output)):
        raise MlsctlError(
            f"{scores.path} scores other text than {output.path}, first in sentence {number}.",
            "Score that file again.",
        )
    return scores


def _first_difference(scores: SentenceScores, output: SystemOutput) -> int | None:
    """In letters and digits, which detokenising leaves alone."""

    def letters(line: str) -> str:
        return re.sub(r"\W", "", unicodedata.normalize("NFC", html.unescape(line))).casefold()

    pairs = enumerate(zip_longest(scores.translations or (), output.translations), 1)
    return next((n for n, pair in pairs if None in pair or len(set(map(letters, pair))) > 1), None)


def _is_file(written: str, path: Path) -> bool:
    """Whether a path that a tool was given, perhaps in another folder, can be this file."""
    parts = Path(written).parts
    endings = (each.parts[-len(parts) :] for each in (path.absolute(), path.resolve()))
    return bool(parts) and (parts in endings or Path(written).resolve() == path.resolve())


def _is_named_after(scores: Path, output: Path) -> bool:
    return re.search(rf"(?<![^\W_]){re.escape(output.stem)}(?![^\W_])", scores.name) is not None
