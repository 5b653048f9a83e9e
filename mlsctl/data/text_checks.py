"""Noticing text that is not what its settings say: tokenised already, or not after all."""

import re
from collections.abc import Sequence
from pathlib import Path

from mlsctl.data.languages import base_language, is_unannounced_chinese, unspaced_language
from mlsctl.data.text import MOSES_ENTITY, TextSettings
from mlsctl.errors import MlsctlError

_MOSES_ESCAPE = re.compile(f"(?:^| ){MOSES_ENTITY.pattern}")
_ENOUGH_LINES = 20
_LONGEST_MEAN_CHINESE_WORD = 6  # characters, with the space after it


def looks_tokenized(lines: Sequence[str]) -> bool:
    """Whether most final full stops stand alone, or Moses' entities start many words."""
    stopped = [line for line in map(str.rstrip, lines) if line.endswith(".")]
    detached = sum(line.endswith(" .") for line in stopped)
    escaped = sum(map(has_moses_escapes, lines))
    # Thai or Chinese text has so few full stops that a stray one would be most of them.
    is_detached = 2 * detached > len(stopped) and 20 * detached >= len(lines)
    return is_detached or (10 * escaped > len(lines) and detached == len(stopped))


def has_moses_escapes(line: str) -> bool:
    return _MOSES_ESCAPE.search(line) is not None


def lacks_moses_escapes(lines: Sequence[str]) -> bool:
    """Whether tokenised text has quotes as they are, where Moses would have written entities."""
    return any("'" in line or '"' in line for line in lines) and not any(
        map(has_moses_escapes, lines)
    )


def check_tokenization(
    lines: Sequence[str], name: str, lang: str, settings: TextSettings
) -> list[str]:
    """Warnings about the first lines of a file. Tokenising escaped text again is refused."""
    warnings = []
    if is_unannounced_chinese(lines, lang):
        warnings.append(
            f"{Path(name).name} looks Chinese, but is read as '{lang}'. "
            "Only under the code zh is it split into words and scored as Chinese."
        )
    if settings.tokenized is None:
        warnings += _check_raw(lines, name, lang)
    if settings.tokenized and len(lines) >= _ENOUGH_LINES:
        warnings += _check_tokenized(lines, Path(name).name, lang, settings)
    return warnings


def _check_raw(lines: Sequence[str], name: str, lang: str) -> list[str]:
    options = f"--tokenized, or for this language alone --set languages.{lang}.tokenized=true"
    escaped = [number for number, line in enumerate(lines, 1) if has_moses_escapes(line)]
    seems_tokenized = looks_tokenized(lines)
    if seems_tokenized and escaped:
        raise MlsctlError(
            f"{name} is tokenised already: sentence {escaped[0]} has Moses' entities. "
            "Tokenising it again would split them and inflate every score.",
            f"Add {options}. If it really is raw text, add --set tokenized=false.",
        )
    if seems_tokenized or any(lines[number - 1].endswith(" .") for number in escaped):
        return [f"{Path(name).name} looks tokenised already. If it is, add {options}."]
    return []


def _check_tokenized(
    lines: Sequence[str], name: str, lang: str, settings: TextSettings
) -> list[str]:
    warnings, text = [], " ".join(lines)
    if sign := _sign_of_raw_text(lines):
        warnings.append(
            f"{name} is taken as tokenised, but {sign}. To tokenise one language or the test sets "
            f"only, add --set languages.{lang}.tokenized=false or --set test_text.tokenized=false."
        )
    elif settings.escape and lacks_moses_escapes(lines):
        warnings.append(
            "The text has quotes that are not written as Moses' entities. Add --set escape=false, "
            "so that `translate` leaves those of its input alone too."
        )
    is_caseless = base_language(lang) in ("zh", "ja", "ko")
    if text.islower() and not settings.lowercase and not is_caseless:
        warnings.append(
            "The text has no capitals. Add --set lowercase=true, so that `translate` "
            "lower-cases its input too."
        )
    return warnings


def _sign_of_raw_text(lines: Sequence[str]) -> str:
    if unspaced_language(lines):
        text = " ".join(lines)
        is_unsplit = len(text) > _LONGEST_MEAN_CHINESE_WORD * len(text.split())
        return "its words are not split" if is_unsplit else ""
    is_attached = not looks_tokenized(lines) and any(line.endswith(".") for line in lines)
    return "its full stops are not split off" if is_attached else ""
