"""What training and decoding ask of a model."""

from abc import ABC, abstractmethod

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from mlsctl.data.dictionary import PAD
from mlsctl.models.packing import Packed

Indices = NDArray[np.int64]

# Dropping a sentence's keys copies all the others', so it waits until only this share is live.
_COMPACT_AT = 0.75


class DecoderState(ABC):
    """What a decoder remembers between steps. It starts with one row for each sentence."""

    @abstractmethod
    def step(self, tokens: Tensor) -> Tensor:
        """Read each row's latest token (rows,) and give its next hidden state (rows, width)."""

    @abstractmethod
    def reorder(self, rows: Tensor, sentences: Indices | None = None) -> None:
        """Continue from these rows, in this order.

        `sentences` has each new row's place in the batch, ascending, unless that is as before.
        """


class RowGroups:
    """Groups a search's rows by sentence, so that they share one copy of its keys and values."""

    def __init__(self, sentences: int) -> None:
        self._held = np.arange(sentences)
        self._rows: Tensor | None = None  # For each slot of the grid, unless every slot has a row.
        self._slots: Tensor | None = None  # For each row.

    def update(self, sentences: Indices, device: torch.device) -> Tensor | None:
        """Take each row's sentence. If some keys can be dropped now, give those to keep."""
        live, starts, counts = np.unique(sentences, return_index=True, return_counts=True)
        kept = None
        if len(live) <= _COMPACT_AT * len(self._held):
            kept, self._held = to_device(np.searchsorted(self._held, live), device), live
        most, rows = counts.max(), np.arange(len(sentences))
        self._rows = self._slots = None
        if len(rows) < most * len(self._held):
            slots = np.searchsorted(self._held, sentences) * most + rows - starts.repeat(counts)
            grid = np.zeros(most * len(self._held), dtype=np.int64)
            grid[slots] = rows
            self._rows, self._slots = to_device(grid, device), to_device(slots, device)
        return kept

    def spread(self, x: Tensor) -> Tensor:
        """(rows, ..., width) to (sentences, queries, width). Empty slots repeat a real one."""
        grid = x if self._rows is None else x.index_select(0, self._rows)
        return grid.reshape(len(self._held), -1, x.size(-1))

    def collect(self, grid: Tensor) -> Tensor:
        """(sentences, queries, ...) to (rows, width)."""
        x = grid.reshape(grid.size(0) * grid.size(1), -1)
        return x if self._slots is None else x.index_select(0, self._slots)


def to_device(array: NDArray[np.generic], device: torch.device) -> Tensor:
    return torch.from_numpy(array).to(device)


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
