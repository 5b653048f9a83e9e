"""The subword model: the one interface by which text becomes subwords, and comes back.

    line --tokenize--> tokens --split--> subwords --join--> tokens --detokenize--> line

Another kind of model is a subclass, and an entry in `subword_class`.
"""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import ClassVar

from mlsctl.data.dictionary import Dictionary
from mlsctl.data.text import TextProcessor, TextSettings


class SubwordModel(ABC):
    """One language's model. Without a `file`, words stay whole."""

    name: ClassVar[str]
    """As messages call it."""
    processor_class: ClassVar[type[TextProcessor]]
    """What is done to text before it is split, and undone after it is joined."""

    def __init__(self, file: Path | None, lang: str, settings: TextSettings | None = None) -> None:
        self.file, self.processor = file, self.processor_class(lang, settings)

    def tokenize(self, line: str) -> str:
        """Tokens with spaces between. It is not done again if the settings say `tokenized`."""
        return self.processor.corpus_tokens(line)

    def split(self, tokenized: str) -> list[str]:
        return [subword for word in tokenized.split() for subword in self.split_word(word)]

    def detokenize(self, tokenized: str) -> str:
        return self.processor.detokenize(tokenized)

    @property
    def vocabulary(self) -> list[str]:
        """What a dictionary needs to spell any text, whether or not training has it."""
        return []

    @abstractmethod
    def split_word(self, word: str) -> list[str]:
        """Whatever its neighbours, so that a corpus needs each distinct word split only once."""

    @staticmethod
    @abstractmethod
    def join(subwords: Sequence[str]) -> str:
        """The inverse of `split`."""

    @staticmethod
    @abstractmethod
    def is_split(line: str) -> bool:
        """Whether a user's line is in such subwords already."""

    @staticmethod
    @abstractmethod
    def learn(word_counts: Mapping[str, int], size: int) -> bytes | None:
        """The content of a model's file, or None if there is too little text to learn from."""

    @staticmethod
    @abstractmethod
    def read(path: Path) -> bytes:
        """The content of a user's file, checked, and as `learn` would have written it."""

    @staticmethod
    @abstractmethod
    def size(content: bytes) -> int:
        """As `learn` counts it."""

    @staticmethod
    @abstractmethod
    def file_name(lang: str) -> str:
        """In a dataset and in an export."""

    @staticmethod
    @abstractmethod
    def check_dictionaries(
        dictionaries: Sequence[Dictionary], files: Sequence[Path | None]
    ) -> None:
        """Refuse a source and a target dictionary that these two models cannot have made."""


def subword_class(name: str) -> type[SubwordModel]:
    """By the setting `subwords`. Only an imported dataset has `pieces`."""
    from mlsctl.data.bpe import MosesBpe
    from mlsctl.data.sentencepiece import GivenPieces, SentencePiece

    kinds: dict[str, type[SubwordModel]] = {
        "bpe": MosesBpe,
        "sentencepiece": SentencePiece,
        "pieces": GivenPieces,
    }
    return kinds[name]


def content_keys(contents: Sequence[bytes]) -> list[str]:
    """Models' files as JSON values, for the name of a stage that depends on them."""
    return [content.decode(errors="backslashreplace") for content in contents]
