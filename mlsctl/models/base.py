"""What training and decoding ask of a model."""

from abc import ABC, abstractmethod

from torch import Tensor, nn

from mlsctl.data.dictionary import PAD
from mlsctl.models.packing import Packed


class DecoderState(ABC):
    """What a decoder remembers between steps. Each sentence has as many consecutive rows."""

    @abstractmethod
    def step(self, tokens: Tensor) -> Tensor:
        """Read each row's latest token (rows,) and give its next hidden state (rows, width)."""

    @abstractmethod
    def keep(self, rows: Tensor, sentences: Tensor | None = None) -> None:
        """Go on from these rows. `sentences` names those that remain, if some have ended."""


class TranslationModel(nn.Module, ABC):
    """Parameters have fairseq's names and shapes. Token tensors are padded on the right."""

    shares_rows = False
    """Whether `hidden_states` takes grids with several sentences in a row."""

    @abstractmethod
    def forward(self, source: Tensor, previous: Tensor) -> Tensor:
        """Hidden states (batch, target length, width), which `output_layer` makes logits of."""

    def hidden_states(self, source: Packed, previous: Packed) -> Tensor:
        """As `forward`, for the real tokens only: (tokens, width)."""
        hidden = self(source.padded(source.tokens, PAD), previous.padded(previous.tokens, PAD))
        return hidden.flatten(0, 1).index_select(0, previous.slots)

    @abstractmethod
    def output_layer(self) -> tuple[Tensor, Tensor | None]:
        """The projection's weight (vocabulary, width) and bias."""

    @abstractmethod
    def start_decoding(self, source: Tensor) -> DecoderState:
        """Encode `source` (sentences, length) for a search."""
