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
    def reorder(self, rows: Tensor, sentences: Tensor | None = None) -> None:
        """Continue from these rows, in this order. `sentences` remain, if some have ended."""


class TranslationModel(nn.Module, ABC):
    """Parameters have fairseq's names and shapes. Token tensors are padded on the right."""

    shares_rows = False
    """Whether `hidden_states` takes grids with several sentences in a row."""

    @abstractmethod
    def forward(self, source: Tensor, prev_output_tokens: Tensor) -> Tensor:
        """Hidden states (batch, target length, width), which `output_layer` makes logits of."""

    def hidden_states(self, source: Packed, prev_output_tokens: Packed) -> Tensor:
        """As `forward`, for the real tokens only: (tokens, width)."""
        hidden = self(
            source.padded(source.tokens, PAD),
            prev_output_tokens.padded(prev_output_tokens.tokens, PAD),
        )
        return hidden.flatten(0, 1).index_select(0, prev_output_tokens.slots)

    @abstractmethod
    def output_layer(self) -> tuple[Tensor, Tensor | None]:
        """The projection's weight (vocabulary, width) and bias."""

    @abstractmethod
    def start_decoding(self, source: Tensor) -> DecoderState:
        """Encode `source` (sentences, length) for a search."""
