"""Decoding many sentences: in batches of like length, with the results in the order given."""

import logging
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import CancelledError
from functools import partial

import numpy as np
import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from mlsctl import onednn, progress
from mlsctl.data.dictionary import EOS, PAD
from mlsctl.decoding.beam import beam_search
from mlsctl.decoding.sampling import sample
from mlsctl.decoding.search import Hypothesis, SearchState
from mlsctl.decoding.settings import DecodingSettings
from mlsctl.errors import MlsctlError
from mlsctl.models.base import TranslationModel
from mlsctl.models.devices import max_workers, parallel_map, suppress_out_of_memory

log = logging.getLogger(__name__)

# Source tokens x hypotheses: in a CPU's batch, in all of its batches in progress, and on a GPU.
_CPU_BATCH_TOKENS, _CPU_TOKENS_AT_ONCE = 16_000, 32_000
_GPU_BATCH_TOKENS = 64_000

_EMPTY = Hypothesis([EOS], [0.0], 0.0)


def decode(
    model: TranslationModel,
    sources: Sequence[Sequence[int]],
    settings: DecodingSettings,
    *,
    max_positions: int,
    first_line: int = 0,
    batch_size: int | None = None,
    description: str = "Translating",
) -> list[list[Hypothesis]]:
    """Up to `nbest` hypotheses for each source, which ends with EOS.

    An empty source has an empty translation. `first_line` is the number, from 0, of the first
    source in its file. `batch_size`, in sentences, changes nothing but ties and speed.
    """
    sources = _truncated(sources, max_positions, first_line)
    device, stop = next(model.parameters()).device, threading.Event()
    with torch.inference_mode():
        output_layer = onednn.prepacked_linear(*model.output_layer())

    def project(hidden: Tensor) -> Tensor:
        if stop.is_set():  # Ends the batches that other threads have in progress.
            raise CancelledError
        return output_layer(hidden)

    def start(lines: list[int], width: int) -> SearchState:
        sentences = [torch.tensor(sources[line]) for line in lines]
        source = pad_sequence(sentences, True, PAD).to(device)
        limits = settings.length_limits([len(each) for each in sentences], max_positions)
        return SearchState(model.start_decoding(source), project, source.new_tensor(limits), width)

    @torch.inference_mode()
    def search(lines: list[int]) -> list[list[Hypothesis]]:
        if not settings.samples:
            return beam_search(start(lines, settings.width), settings.length_penalty)
        count = settings.nbest
        streams = [
            np.random.default_rng([settings.sampling_seed, first_line + line, index])
            for line in lines
            for index in range(count)
        ]
        repeated = [line for line in lines for _ in range(count)]
        drawn = sample(start(repeated, width=1), settings, streams)
        return [drawn[first : first + count] for first in range(0, len(drawn), count)]

    batches = _batches(sources, _batch_tokens(device) // settings.width, batch_size)
    results = [[_EMPTY] * settings.nbest for _ in sources]
    with (
        progress.task(description, sum(map(len, batches)), "sentences") as task,
        parallel_map(partial(_within_memory, search), batches, device, stop.set) as decoded,
    ):
        for lines, found in zip(batches, decoded, strict=True):
            for line, hypotheses in zip(lines, found, strict=True):
                results[line] = hypotheses[: settings.nbest]
            task.advance(len(lines))
    return results


def _within_memory(
    search: Callable[[list[int]], list[list[Hypothesis]]], lines: list[int]
) -> list[list[Hypothesis]]:
    """A batch that runs out of memory is searched in halves."""
    with suppress_out_of_memory():
        return search(lines)
    if len(lines) == 1:
        raise MlsctlError("Out of memory on one sentence.", "Try --device cpu.")
    half = len(lines) // 2
    return _within_memory(search, lines[:half]) + _within_memory(search, lines[half:])


def _truncated(
    sources: Sequence[Sequence[int]], max_positions: int, first_line: int
) -> list[Sequence[int]]:
    too_long = [line for line, source in enumerate(sources) if len(source) > max_positions]
    if too_long:
        log.warning(
            "The model reads at most %d subwords, so %d line(s) were cut; the first is line %d.",
            max_positions - 1,
            len(too_long),
            first_line + too_long[0] + 1,
        )
    return [[*source[:-1][: max_positions - 1], EOS] for source in sources]


def _batch_tokens(device: torch.device) -> int:
    if device.type != "cpu":
        return _GPU_BATCH_TOKENS
    return min(_CPU_BATCH_TOKENS, _CPU_TOKENS_AT_ONCE // max_workers(device))


def _batches(
    sources: Sequence[Sequence[int]], max_tokens: int, max_sentences: int | None
) -> list[list[int]]:
    """Line numbers. The longest come first, so that the last to finish is a quick one."""
    lines = (line for line, source in enumerate(sources) if len(source) > 1)
    batches: list[list[int]] = []
    room = 0
    for line in sorted(lines, key=lambda line: -len(sources[line])):
        if room <= 0:
            batches.append([])
            room = max_sentences or max_tokens // len(sources[line])
        batches[-1].append(line)
        room -= 1
    return batches
