"""What the training loop asks of an engine."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple, Protocol, SupportsFloat

from torch import Tensor

from mlsctl.engines.batches import Corpus, Pairs
from mlsctl.models.base import TranslationModel


class Totals(NamedTuple):
    """Sums over target tokens. A device may still be computing them: `float()` waits for it."""

    loss: SupportsFloat
    nll: SupportsFloat
    tokens: int


class Learning(Protocol):
    """A model with its loss and optimiser, wherever they run."""

    micro_batch_tokens: int | None

    @property
    def model(self) -> TranslationModel: ...

    def update(self, corpus: Corpus, batches: Sequence[Pairs], updates_done: int) -> Totals: ...

    def measure(self, corpus: Corpus) -> Totals:
        """The loss on the validation split. It leaves `model` in evaluation mode."""

    def optimizer_tensors(self) -> dict[str, Tensor]: ...

    def restore(
        self, weights: Mapping[str, Tensor], optimizer: Mapping[str, Tensor], updates_done: int
    ) -> None: ...
