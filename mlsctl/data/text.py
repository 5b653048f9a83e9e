"""From raw text to tokens and back."""

import logging
import re
import unicodedata
import warnings
from collections.abc import Callable, Sequence
from functools import cached_property
from importlib.metadata import version
from typing import Any

from mlsctl.data.languages import (
    BleuTokenizer,
    base_language,
    moses_language,
)
from mlsctl.errors import require_extra
from mlsctl.settings import Settings

Step = Callable[[str], str]

CEDILLA_LETTERS, COMMA_LETTERS = "ŞşŢţ", "ȘșȚț"
MOSES_ENTITY = re.compile(r"&(?:apos|quot|amp|lt|gt|#91|#93|#124);")

_DOTLESS_LANGUAGES = ("tr", "az")
_DOTLESS_LOWER = str.maketrans("Iİ", "ıi")

_FINAL_STOP = re.compile(r"(?<=[^ .])\.$")

# Han characters, and the punctuation that is set among them with no spaces.
_UNSPACED = "\u2018-\u201d\u3000-\u303f\u3400-\u9fff\uf900-\ufaff\uff00-\uffef\U00020000-\U0003ffff"
_NEEDLESS_SPACE = re.compile(f"(?<=[{_UNSPACED}]) | (?=[{_UNSPACED}])")


class TextSettings(Settings):
    """How sentences become tokens."""

    tokenized: bool | None = None
    """The corpus is tokenised already. By default this is detected."""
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
    bleu_tokenizer: BleuTokenizer | None = None
    """sacreBLEU's tokeniser for `bleu`. By default the one that the target language calls for."""


class TextProcessor:
    """One language's processing."""

    def __init__(self, lang: str, settings: TextSettings | None = None) -> None:
        self.lang = lang
        self.settings = settings or TextSettings()
        self._language = moses_language(lang)

    def tokenize(self, raw: str) -> str:
        """Raw text to tokens, also where the corpus itself came tokenised."""
        for step in self._steps:
            raw = step(raw)
        return raw

    def detokenize(self, tokenized: str) -> str:
        plain = self._detokenizer.detokenize(tokenized.split(), unescape=self.settings.escape)
        return _NEEDLESS_SPACE.sub("", plain) if self._language == "zh" else plain

    def corpus_tokens(self, line: str) -> str:
        """The tokens of a line of the corpus, which is never tokenised twice."""
        if not self.settings.tokenized:
            return self.tokenize(line)
        line = fold_cedillas(line) if self._folds_cedillas else line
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
            fold_cedillas if self._folds_cedillas else None,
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
            _chinese_segmenter() if language == "zh" else None,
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
    return text.replace("\xad", "")


def _chinese_segmenter() -> Step:
    """Puts spaces between the words that jieba finds."""
    require_extra("zh", "Splitting Chinese text into words")
    with warnings.catch_warnings(action="ignore"):  # jieba predates today's Python.
        import jieba
    jieba.setLogLevel(logging.WARNING)
    splitter = jieba.Tokenizer()
    # Left to itself, jieba would load whatever cache it finds in the shared temporary folder.
    splitter.FREQ, splitter.total = splitter.gen_pfdict(splitter.get_dict_file())
    splitter.initialized = True
    return lambda text: " ".join(splitter.cut(text))


def _normalizer(language: str) -> Step:
    from mlsctl.data.moses import Normalizer

    return Normalizer(language)


def _composed(text: str) -> str:
    return unicodedata.normalize("NFC", text)


def _straighten_apostrophes(text: str) -> str:
    return text.replace("’", "'")


def _remove_non_printing(text: str) -> str:
    if text.isprintable():
        return text
    return "".join(" " if unicodedata.category(each)[0] == "C" else each for each in text)


def fold_cedillas(text: str) -> str:
    for cedilla, comma in zip(CEDILLA_LETTERS, COMMA_LETTERS, strict=True):
        text = text.replace(cedilla, comma)
    return text


def _split_final_stop(tokenized: str) -> str:
    return _FINAL_STOP.sub(" .", tokenized) if tokenized.endswith(".") else tokenized
