"""Noticing text that is not what its settings say."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from mlsctl.data.text import TextSettings, has_moses_escapes, looks_tokenized
from mlsctl.errors import MlsctlError

_ENOUGH_LINES = 20
_MOST_UNKNOWN_PERCENT = 5


def check_tokenization(
    lines: Sequence[str], name: str, lang: str, settings: TextSettings
) -> list[str]:
    """Warnings about the first lines of a file. Tokenising escaped text again is refused."""
    if settings.tokenized is None:
        return _check_raw(lines, name)
    if settings.tokenized and len(lines) >= _ENOUGH_LINES:
        return _check_tokenized(lines, Path(name).name, lang, settings)
    return []


def check_unknown_rates(rates: Mapping[str, Mapping[str, float]]) -> list[str]:
    """A warning if the dictionary leaves out much of the training text of either side."""
    worst = max(splits["train"] for splits in rates.values())
    if worst <= _MOST_UNKNOWN_PERCENT:
        return []
    return [
        f"{worst:.0f}% of one side's training text is unknown: the count threshold suits a larger "
        "corpus. Use fewer --merges, or --set min_count=1."
    ]


def _check_raw(lines: Sequence[str], name: str) -> list[str]:
    escaped = [number for number, line in enumerate(lines, 1) if has_moses_escapes(line)]
    seems_tokenized = looks_tokenized(lines)
    if seems_tokenized and escaped:
        raise MlsctlError(
            f"{name} is tokenised already: sentence {escaped[0]} has Moses' entities. "
            "Tokenising it again would split them and inflate every score.",
            "Add --tokenized. If it really is raw text, add --set tokenized=false.",
        )
    if seems_tokenized or any(lines[number - 1].endswith(" .") for number in escaped):
        return [f"{Path(name).name} looks tokenised already. If it is, add --tokenized."]
    return []


def _check_tokenized(
    lines: Sequence[str], name: str, lang: str, settings: TextSettings
) -> list[str]:
    warnings, text = [], " ".join(lines)
    if not looks_tokenized(lines) and any(line.endswith(".") for line in lines):
        warnings.append(f"{name} is taken as tokenised, but its full stops are not split off.")
    if text.islower() and not settings.lowercase and not lang.startswith(("zh", "ja", "ko")):
        warnings.append(
            "The text has no capitals. Add --set lowercase=true, so that `translate` "
            "lower-cases its input too."
        )
    return warnings
