"""A dataset's text and token classes, in the forms that the diversity measures take."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

from mlsctl import progress
from mlsctl.data.dataset import Dataset
from mlsctl.data.dictionary import Dictionary
from mlsctl.data.layout import Side, Vocab
from mlsctl.errors import MlsctlError

_PAIRS_A_STEP = 10_000


def count_words(lines: Iterable[str]) -> Counter[str]:
    return Counter(word for line in lines for word in line.split())


@dataclass(frozen=True)
class DatasetTexts:
    dataset: Dataset
    vocab: Vocab

    def lines(self, split: str, side: Side) -> list[str]:
        return list(self.dataset.sentences(split, side, "tokenized"))

    @cached_property
    def has_training_text(self) -> bool:
        """That of an imported model has none."""
        try:
            self.dataset.sentences("train", "target", "tokenized")
        except MlsctlError:
            return False
        return True

    def training_pairs(self) -> Iterator[tuple[str, str]]:
        sources = self.dataset.sentences("train", "source", "tokenized")
        return zip(sources, self._training_targets("Reading the training text"), strict=True)

    @cached_property
    def word_frequencies(self) -> Counter[str] | None:
        if not self.has_training_text:
            return None
        return count_words(self._training_targets("Counting the training words"))

    def output_classes(self, outputs: Iterable[Sequence[str]]) -> list[list[int]] | None:
        """The class of each subword, or None where no source-only token can be written."""
        return self._classes_of(self._dictionary.encode(subwords) for subwords in outputs)

    def reference_classes(self, split: str) -> list[list[int]] | None:
        _, target = self.dataset.binarised(split, self.vocab)
        return self._classes_of(target[line].tolist() for line in range(len(target)))

    def _classes_of(self, sentences: Iterable[list[int]]) -> list[list[int]] | None:
        if self.vocab != "shared" or not self.dataset.vocabulary:
            return None
        classes = self.dataset.token_classes()
        return [classes[ids[:-1]].tolist() for ids in sentences]

    @cached_property
    def _dictionary(self) -> Dictionary:
        return self.dataset.dictionaries(self.vocab)[1]

    def _training_targets(self, description: str) -> Iterator[str]:
        with progress.task(description, self.dataset.pairs["train"], "pairs") as task:
            for done, line in enumerate(self.dataset.sentences("train", "target", "tokenized")):
                if done % _PAIRS_A_STEP == 0:
                    task.update(done)
                yield line
