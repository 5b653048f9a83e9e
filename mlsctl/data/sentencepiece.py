"""SentencePiece on text as it was written: learning pieces, splitting lines and joining them."""

import io
import re
import unicodedata
import zlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

from mlsctl.data.dictionary import BYTE_PIECES, SPECIALS, Dictionary
from mlsctl.data.layout import SIDES
from mlsctl.data.subwords import SubwordModel
from mlsctl.data.text import PlainProcessor
from mlsctl.errors import MlsctlError

SPACE = "\u2581"
"""Starts the first piece of every word."""

_BYTES = {piece: bytes([byte]) for byte, piece in enumerate(BYTE_PIECES)}
# The trainer reserves three characters, and skips long input, such as a paragraph of Thai.
_LEARNABLE = re.compile("[^\0\u2581\u2585]{1,200}")
_MAX_CHARACTERS_LEARNED = 1_500_000
_MAX_MODEL_BYTES = 100_000_000


class SentencePiece(SubwordModel):
    """Its file is a `.model`. Ours are BPE, with identity normalisation and byte fallback."""

    name = "SentencePiece"
    processor_class = PlainProcessor

    @cached_property
    def _model(self) -> Any:
        return _load(self.file.read_bytes()) if self.file else None

    def split_word(self, word: str) -> list[str]:
        if SPACE in word and self._model.is_byte(self._model.piece_to_id(BYTE_PIECES[0])):
            # The model would read it as a space. As bytes it stays text.
            at = word.index(SPACE)
            rest = [BYTE_PIECES[byte] for byte in word[at:].encode()]
            return [*(self.split_word(word[:at]) or [SPACE]), *rest]
        pieces: list[str] = self._model.encode(word, out_type=str)
        if "<" in word:  # A user's model may have a piece that our dictionaries reserve.
            return [part for each in pieces for part in (each if each in SPECIALS else [each])]
        return pieces

    @property
    def vocabulary(self) -> list[str]:
        return _text_pieces(self._model) if self.file else []

    @staticmethod
    def join(subwords: Sequence[str]) -> str:
        encoded = (_BYTES.get(piece) or piece.replace(SPACE, " ").encode() for piece in subwords)
        # A model can write any bytes: a line break, or half of a character.
        text = b"".join(encoded).decode(errors="replace")
        return unicodedata.normalize("NFC", " ".join(text.split()))

    @staticmethod
    def is_split(line: str) -> bool:
        return line.startswith(SPACE)

    @staticmethod
    def learn(word_counts: Mapping[str, int], size: int) -> bytes | None:
        from sentencepiece import SentencePieceTrainer

        words = list(_sample(word_counts))
        if not words:
            return None
        characters = {SPACE, *"".join(word for word, _ in words)}
        model = io.BytesIO()
        # The model stores these options, so none may name a file or depend on the machine.
        SentencePieceTrainer.train(
            sentence_iterator=(f"{word}\t{count}" for word, count in words),
            input_format="tsv",
            model_writer=model,
            model_type="bpe",
            vocab_size=size + len(characters) + len(BYTE_PIECES) + 1,
            hard_vocab_limit=False,
            character_coverage=1.0,
            byte_fallback=True,
            normalization_rule_name="identity",
            bos_id=-1,
            eos_id=-1,
            num_threads=1,
            minloglevel=2,
        )
        return model.getvalue()

    @staticmethod
    def read(path: Path) -> bytes:
        if not path.is_file():
            raise MlsctlError(f"{path}: no such file.")
        try:
            content = path.read_bytes() if path.stat().st_size <= _MAX_MODEL_BYTES else b""
            model = _load(content)
        except (RuntimeError, ValueError):
            raise MlsctlError(
                f"{path} is not a SentencePiece model.",
                "Give the .model file that spm_train wrote, not its .vocab.",
            ) from None
        spans_words = any(SPACE in piece.lstrip(SPACE) for piece in _text_pieces(model))
        if spans_words or not model.normalize("a").startswith(SPACE):
            raise MlsctlError(
                f"The pieces of {path} do not begin where words do.",
                "Give a model with spm_train's defaults for split_by_whitespace, add_dummy_prefix "
                "and treat_whitespace_as_suffix.",
            )
        return content

    @staticmethod
    def size(content: bytes) -> int:
        return sum(len(piece) > 1 and piece not in _BYTES for piece in _text_pieces(_load(content)))

    @staticmethod
    def file_name(lang: str) -> str:
        return f"sentencepiece.{lang}.model"

    @staticmethod
    def check_dictionaries(
        dictionaries: Sequence[Dictionary], files: Sequence[Path | None]
    ) -> None:
        known = [set(_text_pieces(_load(file.read_bytes()))) if file else set() for file in files]
        if dictionaries[0] == dictionaries[1]:
            known = [known[0] | known[1]] * 2
        for side, dictionary, file, pieces in zip(SIDES, dictionaries, files, known, strict=True):
            tokens = [each for each in dictionary.tokens if len(each) > 1]
            if sum(token not in pieces for token in tokens) > len(tokens) / 10:
                raise MlsctlError(
                    f"Many tokens of the {side} dictionary are no pieces of {file}.",
                    "Give the --codes that it was made with: the source's, then the target's.",
                )


class _PiecesProcessor(PlainProcessor):
    def tokenize(self, raw: str) -> str:
        if raw.strip() and SPACE not in raw:
            raise MlsctlError(
                f"The model came without its SentencePiece file, so text must be in pieces "
                f"({SPACE}), and this is not: {raw[:60]}",
                "Import it with --codes FILE.model, or split the text with spm_encode.",
            )
        return " ".join(raw.split())

    def detokenize(self, tokenized: str) -> str:
        return SentencePiece.join(tokenized.split())

    def corpus_tokens(self, line: str) -> str:
        return self.tokenize(line)

    def corpus_plain(self, line: str) -> str:
        return self.detokenize(self.tokenize(line))


class GivenPieces(SentencePiece):
    """For a model that came without its `.model`. Its tokens are pieces, which the user makes."""

    processor_class = _PiecesProcessor

    def split_word(self, word: str) -> list[str]:
        return [word]

    @staticmethod
    def join(subwords: Sequence[str]) -> str:
        return " ".join(subwords)

    @staticmethod
    def check_dictionaries(
        dictionaries: Sequence[Dictionary], files: Sequence[Path | None]
    ) -> None:
        """There is no model to check them against."""


def is_in_pieces(lines: Sequence[str]) -> bool:
    """SentencePiece marks every line, and running text has its mark on hardly any."""
    return 2 * sum(SPACE in line for line in lines) > sum(1 for line in lines if line.strip())


def piece_joiner(
    kind: type[SubwordModel], lines: Sequence[str], name: str
) -> Callable[[str], str] | None:
    """What makes words of `lines` for this kind of model, if they are in pieces."""
    if kind is GivenPieces or not is_in_pieces(lines):
        return None
    if kind is not SentencePiece:
        raise MlsctlError(
            f"{name} is in SentencePiece's pieces ({SPACE}), which would be scored as words.",
            "Join them with spm_decode, or prepare the text without --tokenized, with "
            "--set subwords=sentencepiece --set codes=FILE.model.",
        )
    return lambda line: SentencePiece.join(line.split())


def has_pieces(dictionary: Dictionary) -> bool:
    """A vocabulary of other subwords may have a stray token that looks like a piece."""
    tokens = dictionary.tokens
    return sum(token.startswith(SPACE) for token in tokens) > len(tokens) / 100


def _load(content: bytes) -> Any:
    from sentencepiece import SentencePieceProcessor

    model = SentencePieceProcessor()
    model.load_from_serialized_proto(content)
    return model


def _text_pieces(model: Any) -> list[str]:
    ids = (at for at in range(len(model)) if not model.is_control(at) and not model.is_unknown(at))
    pieces = map(model.id_to_piece, ids)
    return [piece for piece in pieces if piece not in SPECIALS and piece.split() == [piece]]


def _sample(word_counts: Mapping[str, int]) -> Iterator[tuple[str, int]]:
    """The most frequent words, with their counts. A hash picks among those that are as frequent."""
    room = _MAX_CHARACTERS_LEARNED
    ranked = sorted(word_counts, key=lambda word: zlib.crc32(word.encode()))
    for word in sorted(ranked, key=word_counts.__getitem__, reverse=True):
        yield from ((part, word_counts[word]) for part in _LEARNABLE.findall(word))
        if (room := room - len(word)) <= 0:
            return
