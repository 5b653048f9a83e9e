"""Turning a piece of an update into tensors on the device."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from mlsctl.data.dictionary import EOS
from mlsctl.data.indexed import IndexedFile
from mlsctl.engines.batches import Corpus, Pairs
from mlsctl.engines.native.pieces import Piece
from mlsctl.models.packing import NO_SENTENCE, Packed

Indices = NDArray[np.integer[Any]]


@dataclass(frozen=True)
class Batch:
    source: Packed
    previous: Packed
    """The end mark, then the target less its last token."""
    target: Tensor  # (tokens,)


def collate(corpus: Corpus, piece: Piece, device: torch.device) -> Batch:
    pairs = np.concatenate(piece)
    rows, places = _seat(corpus, piece)
    source = _lay_out(corpus.source, pairs, rows, places)
    target, positions, *grid = _lay_out(corpus.target, pairs, rows, places)
    previous = np.where(positions == 0, EOS, np.roll(target, 1))
    tensors = _on_device([*source, previous, positions, *grid, target], device)
    return Batch(Packed(*tensors[:4]), Packed(*tensors[4:8]), tensors[8])


def _seat(corpus: Corpus, piece: Piece) -> tuple[Indices, Indices]:
    """Each pair's row and its place in it. Short pairs share the rows that long ones have alone."""
    sides = corpus.source, corpus.target
    longest = np.array([[side.lengths[pairs].max() for side in sides] for pairs in piece])
    per_row = (longest.max(0) // longest).min(1)
    places = np.concatenate(
        [np.arange(len(pairs)) % count for pairs, count in zip(piece, per_row, strict=True)]
    )
    return np.cumsum(places == 0) - 1, places


def _lay_out(file: IndexedFile, pairs: Pairs, rows: Indices, places: Indices) -> list[Indices]:
    """The fields of a `Packed`."""
    lengths = file.lengths[pairs].astype(np.int64)
    starts = np.cumsum(lengths) - lengths
    columns = starts - starts[places == 0][rows]
    pair = np.repeat(np.arange(len(pairs)), lengths)  # Of each token.
    positions = np.arange(len(pair)) - starts[pair]
    sentences = np.full((rows[-1] + 1, (columns + lengths).max()), NO_SENTENCE)
    slots = (rows * sentences.shape[1] + columns)[pair] + positions
    sentences.put(slots, places[pair])
    return [file.tokens[file.starts[pairs][pair] + positions], positions, slots, sentences]


def _on_device(arrays: list[Indices], device: torch.device) -> list[Tensor]:
    """One copy, which a GPU makes without the host waiting for it."""
    joined = torch.from_numpy(np.concatenate(arrays, axis=None, dtype=np.int64))
    if device.type == "cuda":
        joined = joined.pin_memory()
    joined = joined.to(device, non_blocking=device.type == "cuda")
    parts = joined.split([array.size for array in arrays])
    return [part.view(array.shape) for part, array in zip(parts, arrays, strict=True)]
