"""From raw text to tokens and back, and noticing text that is not what its settings say."""

import re
import unicodedata
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from importlib.metadata import version
from pathlib import Path
from typing import Any

from mlsctl.data import languages
from mlsctl.data.languages import base_language, is_unannounced_chinese, unspaced_language
from mlsctl.errors import MlsctlError
from mlsctl.settings import Settings

Step = Callable[[str], str]

CEDILLA_LETTERS, COMMA_LETTERS = "ŞşŢţ", "ȘșȚț"
SOFT_HYPHEN = "\xad"

_DOTLESS_LANGUAGES = ("tr", "az")
_DOTLESS_LOWER = str.maketrans("Iİ", "ıi")

_MOSES_ESCAPE = re.compile(r"(?:^| )&(?:apos|quot|amp|lt|gt|#91|#93|#124);")
_FINAL_STOP = re.compile(r"(?<=[^ .])\.$")

_ENOUGH_LINES = 20
_MOST_UNKNOWN_PERCENT = 5
_LONGEST_MEAN_CHINESE_WORD = 6  # characters, with the space after it


class TextSettings(Settings):
    """How sentences become tokens."""

    tokenized: bool | None = None
    """The corpus is tokenised already. Left unset, text that looks so is noticed."""
    lowercase: bool = False
    """Lower-case the text; scores then ignore case."""
    lowercase_first: bool = False
    """Lower-case before tokenising, not after. It changes which full stops are split off."""
    lowercase_by_language: bool = False
    """In Turkish and Azeri, lower-case I as ı and İ as i. It is on for your own raw text."""
    drop_soft_hyphens: bool = False
    """Remove U+00AD, which only marks where a word may break. It is on for your own raw text."""
    normalize_punctuation: bool = False
    """Apply Moses' punctuation normaliser."""
    remove_non_printing: bool = False
    """Replace control and format characters by spaces."""
    straighten_apostrophes: bool = False
    """Write U+2019 as the ASCII apostrophe."""
    fold_cedillas: bool = False
    """In Romanian, write ş and ţ as ș and ț."""
    aggressive_hyphens: bool = False
    """Split words at hyphens, which become `@-@`."""
    split_final_stop: bool = False
    """Split the full stop off an abbreviation that ends a line, as the Perl tokeniser does."""
    escape: bool = True
    """Write & | < > ' " [ ] as Moses' entities."""
    bleu_tokenizer: languages.BleuTokenizer | None = None
    """sacreBLEU's tokeniser for `bleu`. By default the one that the target language calls for."""


class TextProcessor:
    """One language's processing."""

    def __init__(self, lang: str, settings: TextSettings | None = None) -> None:
        self.lang = lang
        self.settings = settings or TextSettings()
        self._language = languages.moses_language(lang)

    def tokenize(self, raw: str) -> str:
        """Raw text to tokens, also where the corpus itself came tokenised."""
        for step in self._steps:
            raw = step(raw)
        return raw

    def detokenize(self, tokenized: str) -> str:
        plain = self._detokenizer.detokenize(tokenized.split(), unescape=self.settings.escape)
        return languages.remove_spaces(plain) if self._language == "zh" else plain

    def corpus_tokens(self, line: str) -> str:
        """The tokens of a line of the corpus, which is never tokenised twice."""
        if not self.settings.tokenized:
            return self.tokenize(line)
        line = _fold_cedillas(line) if self._folds_cedillas else line
        return " ".join((self.lower(line) if self.settings.lowercase else line).split())

    def lower(self, text: str) -> str:
        return lower_dotless(text) if self.has_dotless_i else text.lower()

    def words(self, tokenized: str) -> str:
        """The Moses tokens that the tokenised metrics and the diversity measures count."""
        return tokenized

    def reference_words(self, plain: Sequence[str], tokenized: Sequence[str]) -> Sequence[str]:
        """As `words`, given both forms of a stored text."""
        return tokenized

    def corpus_plain(self, line: str) -> str:
        """A line of the corpus as its writer left it, or as near as can be told."""
        line = self.detokenize(line) if self.settings.tokenized else line
        # Scores ignore case by Unicode's default rules, under which Işık is not ışık.
        return self.lower(line) if self.settings.lowercase and self.has_dotless_i else line

    @property
    def tokenizer_signature(self) -> str:
        """All that decides what `tokenize` returns, but for case."""
        settings = self.settings
        marks = {
            "norm": settings.normalize_punctuation,
            "printing": settings.remove_non_printing,
            "apos": settings.straighten_apostrophes,
            "cedillas": self._folds_cedillas,
            "hyphens": settings.aggressive_hyphens,
            "stop": settings.split_final_stop,
            "lcfirst": settings.lowercase and settings.lowercase_first,
        }
        segmenter = [f"jieba-{version('jieba')}"] if self._language == "zh" else []
        applied = [mark for mark, applies in marks.items() if applies]
        return "+".join([self.detokenizer_signature, *segmenter, *applied])

    @property
    def detokenizer_signature(self) -> str:
        """All that decides what `detokenize` returns."""
        escapes = "" if self.settings.escape else "+noescape"
        return f"moses-{version('sacremoses')}+{self._language}{escapes}"

    @property
    def _folds_cedillas(self) -> bool:
        return self.settings.fold_cedillas and self._language == "ro"

    @cached_property
    def has_dotless_i(self) -> bool:
        return self.settings.lowercase_by_language and has_dotless_i(self.lang)

    @cached_property
    def _steps(self) -> list[Step]:
        settings = self.settings
        steps: list[Step | None] = [
            drop_soft_hyphens if settings.drop_soft_hyphens else None,
            _composed,
            self.lower if settings.lowercase and settings.lowercase_first else None,
            _straighten_apostrophes if settings.straighten_apostrophes else None,
            _normalizer(self._language) if settings.normalize_punctuation else None,
            _remove_non_printing if settings.remove_non_printing else None,
            _fold_cedillas if self._folds_cedillas else None,
            *self._splitting_steps(),
            self.lower if settings.lowercase and not settings.lowercase_first else None,
        ]
        return [step for step in steps if step is not None]

    def _splitting_steps(self) -> list[Step | None]:
        from mlsctl.data.moses import Tokenizer

        settings, language = self.settings, self._language
        tokenizer = Tokenizer(
            language, aggressive_hyphens=settings.aggressive_hyphens, escape=settings.escape
        )
        return [
            languages.word_splitter() if language == "zh" else None,
            tokenizer,
            _split_final_stop if settings.split_final_stop else None,
        ]

    @cached_property
    def _detokenizer(self) -> Any:
        from sacremoses import MosesDetokenizer

        return MosesDetokenizer(self._language)


class PlainProcessor(TextProcessor):
    """Leaves words as they are written. Moses serves only to count words, as `score` does."""

    def detokenize(self, tokenized: str) -> str:
        return tokenized

    def corpus_tokens(self, line: str) -> str:
        return self.tokenize(self.corpus_plain(line))

    def corpus_plain(self, line: str) -> str:
        return super().corpus_plain(
            self._moses.detokenize(line) if self.settings.tokenized else line
        )

    def words(self, tokenized: str) -> str:
        return self._moses.tokenize(self.detokenize(tokenized))

    def reference_words(self, plain: Sequence[str], tokenized: Sequence[str]) -> Sequence[str]:
        return list(map(self._moses.tokenize, plain))

    @property
    def tokenizer_signature(self) -> str:
        """All that decides what `words` returns."""
        return self._moses.tokenizer_signature

    @cached_property
    def _moses(self) -> TextProcessor:
        # The case of a word decides whether the full stop before it is split off, and a
        # lower-cased model's output has none.
        cases = self.settings.model_dump(include={"lowercase", "lowercase_by_language"})
        return TextProcessor(self.lang, TextSettings(**cases, lowercase_first=True))

    def _splitting_steps(self) -> list[Step | None]:
        return [lambda text: " ".join(text.split())]


def has_dotless_i(lang: str) -> bool:
    return base_language(lang) in _DOTLESS_LANGUAGES


def lower_dotless(text: str) -> str:
    """As Turkish and Azeri do: I is ı, and İ is i."""
    return text.translate(_DOTLESS_LOWER).lower()


def drop_soft_hyphens(text: str) -> str:
    return text.replace(SOFT_HYPHEN, "")


def _normalizer(language: str) -> Step:
    from mlsctl.data.moses import Normalizer

    return Normalizer(language)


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


def _composed(text: str) -> str:
    return unicodedata.normalize("NFC", text)


def _straighten_apostrophes(text: str) -> str:
    return text.replace("’", "'")


def _remove_non_printing(text: str) -> str:
    if text.isprintable():
        return text
    return "".join(" " if unicodedata.category(each)[0] == "C" else each for each in text)


def _fold_cedillas(text: str) -> str:
    for cedilla, comma in zip(CEDILLA_LETTERS, COMMA_LETTERS, strict=True):
        text = text.replace(cedilla, comma)
    return text


def _split_final_stop(tokenized: str) -> str:
    return _FINAL_STOP.sub(" .", tokenized) if tokenized.endswith(".") else tokenized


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


def check_unknown_rates(rates: Mapping[str, Mapping[str, float]]) -> list[str]:
    """A warning if the dictionary leaves out much of the training text of either side."""
    worst = max(splits["train"] for splits in rates.values())
    if worst <= _MOST_UNKNOWN_PERCENT:
        return []
    return [
        f"{worst:.0f}% of one side's training text is unknown: the count threshold suits a larger "
        "corpus. Use fewer --merges, or --set min_count=1."
    ]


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
