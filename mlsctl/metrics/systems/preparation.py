"""From files to the plain and tokenised text that metrics take, by their language's rules."""

import logging
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import PurePath

from mlsctl.data.languages import (
    base_language,
    is_korean,
    language_if_not_english,
    language_of_suffix,
    unspaced_language,
)
from mlsctl.data.text import TextProcessor, has_dotless_i
from mlsctl.data.text_checks import has_moses_escapes, lacks_moses_escapes, looks_tokenized
from mlsctl.errors import MlsctlError
from mlsctl.metrics.base import Score
from mlsctl.metrics.scores import Texts, given_tokens, score_corpus
from mlsctl.metrics.systems.files import TextFile, has_subwords

log = logging.getLogger(__name__)

_CJK = ("zh", "ja", "ko")
_ATTACHED_STOP = re.compile(r"\S[.。]\s*$")


@dataclass(frozen=True)
class Preparation:
    """What the user said about the files."""

    lang: str
    tokenized: bool
    remove_bpe: bool
    bleu_tokenizer: str | None = None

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
    ) -> Callable[[Texts], dict[str, Score]]:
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
        return partial(
            score_corpus,
            references=expected,
            lang=self.lang,
            lowercase=lowercase,
            bleu_tokenizer=self.bleu_tokenizer,
            tokenizer=",".join(dict.fromkeys(tokenizers)),
            metrics=("bleu", "chrf") if self.missing_tokenizer else None,
            detokenized_references=any(map(self._is_tokenized, references)),
            detokenizer=self._processor.detokenizer_signature + forced if detokenized else None,
            retokenizer=None if self._keeps_tokens(systems) else moses,
            dotless_i=has_dotless_i(self.lang),
        )

    def source_tokens(self, file: TextFile) -> Sequence[str]:
        """By the target's rules, so that a copied sentence has the same tokens on both sides."""
        lines = file.joined
        return lines if looks_tokenized(lines) else self._tokenize(lines)

    def agrees_with(self, other: "Preparation", files: Sequence[TextFile]) -> bool:
        """Whether Moses does the same to these files in both languages."""
        for file in files:
            step = TextProcessor.detokenize if self._is_tokenized(file) else TextProcessor.tokenize
            ours, theirs = (partial(step, each._processor) for each in (self, other))
            if any(ours(line) != theirs(line) for line in file.joined):
                return False
        return True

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
        if self.remove_bpe or file.log or file.is_in_pieces or not file.is_split:
            return file.joined
        log.warning(
            "%s has words split into BPE subwords (@@), which are scored as if they were words. "
            "Give --remove-bpe to join them.",
            file.name,
        )
        return file.lines


def stated_language(reference: TextFile) -> str | None:
    """As the file states it, or its script, or a name like test.de.gz."""
    if reference.lang:
        return reference.lang
    suffixes = (suffix[1:] for suffix in reversed(PurePath(reference.name).suffixes))
    named = next(filter(None, map(language_of_suffix, suffixes)), None)
    if named and base_language(named) in _CJK:  # Each may use Han characters alone.
        return named
    return unspaced_language(reference.joined) or ("ko" if is_korean(reference.joined) else named)


def without_language(
    english: Preparation, files: Sequence[TextFile], *, needs_pronouns: bool, lowercase: bool
) -> Preparation:
    """For a reference, the first file, that states none. No score may rest on a guess."""
    if not (found := language_if_not_english(files[0].joined)):
        return english
    guessed = replace(english, lang=found)
    has_own_rules = found in _CJK or (lowercase and has_dotless_i(found))
    if needs_pronouns or has_own_rules or not guessed.agrees_with(english, files):
        raise MlsctlError(
            f"{files[0].name} is not English, and the scores depend on its language.",
            f"Name it with --lang. It reads as --lang {found}.",
        )
    return guessed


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
