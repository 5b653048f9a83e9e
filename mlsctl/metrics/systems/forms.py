"""Bringing a user's files into the plain and tokenised forms, with a warning for each pitfall."""

import logging
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import PurePath

from mlsctl.data.languages import unspaced_language
from mlsctl.data.text import TextProcessor, has_moses_escapes, lacks_moses_escapes, looks_tokenized
from mlsctl.errors import MlsctlError
from mlsctl.metrics.scores import Scorer, Texts, given_tokens
from mlsctl.metrics.statistics import TEXT_METRICS
from mlsctl.metrics.systems.reading import TextFile, has_subwords

log = logging.getLogger(__name__)

_NOT_LANGUAGES = {".gz", ".xz", ".tc", ".lc", ".sp", ".md"}
_ATTACHED_STOP = re.compile(r"\S[.。]\s*$")


@dataclass(frozen=True)
class Preparation:
    """What the user said about the files."""

    lang: str
    tokenized: bool
    remove_bpe: bool

    def texts(self, file: TextFile) -> Texts:
        lines = self._whole_words(file)
        unjoined = has_subwords(lines)
        if not self._is_tokenized(file):
            return Texts(lines, self._tokenize(lines), unjoined)
        looks_raw = not _seems_tokenized(file) and _looks_raw(lines)
        if looks_raw:
            log.warning(
                "%s does not look tokenised (its full stops are attached), but --tokenized "
                "says that every file is. Its tokenised scores will be too low. Without the "
                "option, each file is taken as it looks.",
                file.name,
            )
        elif not self.tokenized and not file.log:
            log.info(
                "%s looks tokenised (split punctuation or Moses' escapes), so it is detokenised "
                "for `bleu` and `chrf`, as with --tokenized.",
                file.name,
            )
        return Texts(list(map(self._processor.detokenize, lines)), lines, unjoined, looks_raw)

    def outputs(self, systems: Sequence[TextFile]) -> list[Texts]:
        """Either every system keeps its own tokens or none does, so that tests are fair."""
        produced = [self.texts(file) for file in systems]
        if self._keeps_tokens(systems):
            return produced
        for index, file in enumerate(systems):
            if self._is_tokenized(file):
                log.info(
                    "%s is detokenised and tokenised again, to be scored like the outputs that are "
                    "raw text. Score it without them to use its own tokens.",
                    file.name,
                )
                texts = produced[index]
                produced[index] = replace(texts, tokenized=self._tokenize(texts.plain))
        return produced

    def scorer(
        self,
        references: Sequence[TextFile],
        expected: Sequence[Texts],
        systems: Sequence[TextFile],
        lowercase: bool,
    ) -> Scorer:
        """For the `outputs` of `systems`, with signatures that say what was done to the files."""
        if self.missing_tokenizer:
            log.warning("The tokenised scores are left out. %s", self.missing_tokenizer)
        moses = (
            "" if self.tokenized or self.missing_tokenizer else self._processor.tokenizer_signature
        )
        tokenizers = (
            given_tokens(texts.tokenized, lowercase) if self._is_tokenized(file) else moses
            for file, texts in zip(references, expected, strict=True)
        )
        detokenized = [file for file in (*references, *systems) if self._is_tokenized(file)]
        # Without --tokenized, a file that does not look so would have been scored as it is.
        forced = "" if all(map(_seems_tokenized, detokenized)) else "+forced"
        return Scorer(
            expected,
            lang=self.lang,
            lowercase=lowercase,
            tokenizer=",".join(dict.fromkeys(tokenizers)),
            metrics=("bleu", "chrf") if self.missing_tokenizer else TEXT_METRICS,
            detokenized_references=any(map(self._is_tokenized, references)),
            detokenizer=self._processor.detokenizer_signature + forced if detokenized else None,
            retokenizer=None if self._keeps_tokens(systems) else moses,
        )

    def source_tokens(self, file: TextFile) -> Sequence[str]:
        """By the target's rules, so that a copied sentence has the same tokens on both sides."""
        lines = file.joined
        return lines if looks_tokenized(lines) else self._tokenize(lines)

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

    def _is_tokenized(self, file: TextFile) -> bool:
        return self.tokenized or _seems_tokenized(file)

    def _keeps_tokens(self, systems: Sequence[TextFile]) -> bool:
        return all(map(self._is_tokenized, systems))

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


def _seems_tokenized(file: TextFile) -> bool:
    """A log that still has its subwords holds the model's tokens, with or without full stops."""
    is_models_own = bool(file.log) and has_subwords(file.lines) and not _looks_raw(file.joined)
    return is_models_own or looks_tokenized(file.joined)


def _looks_raw(lines: Sequence[str]) -> bool:
    return 2 * sum(1 for line in lines if _ATTACHED_STOP.search(line)) > len(lines)
