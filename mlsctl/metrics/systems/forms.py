"""Bringing a user's files into the plain and tokenised forms, with a warning for each pitfall."""

import logging
import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import PurePath

from mlsctl.data.languages import unspaced_language
from mlsctl.data.text import TextProcessor, has_moses_escapes, lacks_moses_escapes, looks_tokenized
from mlsctl.errors import MlsctlError
from mlsctl.metrics.scores import Texts
from mlsctl.metrics.systems.reading import TextFile, has_subwords

log = logging.getLogger(__name__)

_NOT_LANGUAGES = {".gz", ".xz", ".tc", ".lc", ".sp", ".md"}


@dataclass(frozen=True)
class Preparation:
    """What the user said about the files."""

    lang: str
    tokenized: bool
    remove_bpe: bool

    def texts(self, file: TextFile) -> Texts:
        lines = self._whole_words(file)
        seems_tokenized = looks_tokenized(lines)
        if self.tokenized or (file.log and seems_tokenized):
            if not seems_tokenized and _looks_raw(lines):
                log.warning(
                    "%s does not look tokenised (its full stops are attached), but --tokenized "
                    "says that every file is. Its tokenised scores will be too low.",
                    file.name,
                )
            return Texts([self._processor.detokenize(line) for line in lines], lines)
        if seems_tokenized:
            log.warning(
                "%s looks tokenised (split punctuation or Moses' escapes), so `bleu` and `chrf` "
                "cannot be compared with published ones. Detokenise it, or give --tokenized if "
                "every file is so.",
                file.name,
            )
            return Texts(lines, lines)  # Tokenising it again would inflate the tokenised scores.
        return Texts(lines, self._tokenize(lines))

    def source_tokens(self, file: TextFile) -> Sequence[str]:
        """By the target's rules, so that a copied sentence has the same tokens on both sides."""
        lines = file.joined
        return lines if looks_tokenized(lines) else self._tokenize(lines)

    def description(self, files: Sequence[TextFile]) -> str:
        """For signatures, which must show that a file was tokenised without notice."""
        if self.tokenized:
            return "given"
        unannounced = any(looks_tokenized(file.lines) for file in files if not file.log)
        return self._processor.description + "+pretokenised" * unannounced

    @cached_property
    def missing_tokenizer(self) -> MlsctlError | None:
        """Why raw text cannot be tokenised here, if it cannot. Chinese needs an extra."""
        try:
            if not self.tokenized:
                self._processor.tokenize("")
        except MlsctlError as error:
            return error
        return None

    @cached_property
    def _processor(self) -> TextProcessor:
        return TextProcessor(self.lang)

    def _tokenize(self, lines: Sequence[str]) -> Sequence[str]:
        return lines if self.missing_tokenizer else list(map(self._processor.tokenize, lines))

    def _whole_words(self, file: TextFile) -> Sequence[str]:
        if not has_subwords(file.lines):
            return file.lines
        if self.remove_bpe or file.log:
            return file.joined
        log.warning(
            "%s has words split into BPE subwords (@@), which are scored as if they were words. "
            "Give --remove-bpe to join them.",
            file.name,
        )
        return file.lines


def guess_language(reference: TextFile) -> str:
    """From an unspaced script, or else from a name such as test.de.gz, or else English."""
    if by_script := unspaced_language(reference.lines):
        return by_script
    for suffix in reversed(PurePath(reference.name.lower()).suffixes):
        if re.fullmatch(r"\.[a-z]{2}", suffix) and suffix not in _NOT_LANGUAGES:
            return suffix[1:]
    return "en"


def cased_differently(first: Sequence[str], second: Sequence[str]) -> bool:
    """Whether most lines of one text have a capital, and hardly any of the other."""
    least, most = sorted(sum(line != line.lower() for line in text) for text in (first, second))
    return 2 * most > len(first) > 10 * least


def escaped_differently(first: Sequence[str], second: Sequence[str]) -> bool:
    """Whether one tokenised text has Moses' entities where the other has quotes."""
    return any(
        lacks_moses_escapes(bare) and any(map(has_moses_escapes, escaped))
        for bare, escaped in ((first, second), (second, first))
    )


def _looks_raw(lines: Sequence[str]) -> bool:
    return 2 * sum(line.rstrip().endswith(".") for line in lines) > len(lines)
