"""Decoding many sentences: in batches of like length, with the results in the order given."""

import logging
import threading
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import CancelledError
from functools import partial
from itertools import pairwise
from typing import NamedTuple, TypeVar

import numpy as np
import torch
from torch import Tensor

from mlsctl import onednn, progress
from mlsctl.data.dictionary import EOS, PAD
from mlsctl.decoding.beam import beam_search
from mlsctl.decoding.mbr import rank_by_chrf
from mlsctl.decoding.predictors import (
    Constrained,
    Ensemble,
    ModelPredictor,
    Predictor,
    Projection,
    Unsmoothed,
)
from mlsctl.decoding.sampling import sample
from mlsctl.decoding.search import Hypothesis, SearchState
from mlsctl.decoding.settings import DecodingSettings
from mlsctl.errors import MlsctlError
from mlsctl.models.base import Indices, TranslationModel, to_device
from mlsctl.models.devices import max_workers, parallel_map, suppress_out_of_memory

log = logging.getLogger(__name__)

# Source tokens x hypotheses: in a CPU's batch, in all of its batches in progress, and on a GPU.
_CPU_BATCH_TOKENS, _CPU_TOKENS_AT_ONCE = 16_000, 32_000
_GPU_BATCH_TOKENS = 64_000

_EMPTY = Hypothesis([EOS], [0.0], 0.0)

Result = TypeVar("Result")


class Member(NamedTuple):
    """A model that decodes alone, or with others that have its dictionaries."""

    model: TranslationModel
    smoothing: Tensor | None = None
    """Alpha x the prior that it was trained with, which `unsmooth` needs."""


def decode(
    members: Sequence[Member],
    sources: Sequence[Sequence[int]],
    settings: DecodingSettings,
    *,
    max_positions: int,
    join: Callable[[list[int]], str] | None = None,
    first_line: int = 0,
    batch_size: int | None = None,
    description: str = "Translating",
) -> list[list[Hypothesis]]:
    """Up to `nbest` hypotheses for each source, which ends with EOS.

    An empty source has an empty translation. `join` makes text of tokens, which `mbr` needs.
    `first_line` is the number, from 0, of the first source in its file. `batch_size`, in
    sentences, changes nothing but ties and speed.
    """
    sources = _truncated(sources, max_positions, first_line)
    system = _System(members, settings.unsmooth)

    def search(lines: list[int]) -> list[list[Hypothesis]]:
        sentences = [sources[line] for line in lines]
        limits = np.array(settings.length_limits([*map(len, sentences)], max_positions))
        state = SearchState(system.start(sentences, limits), limits, system.device)
        if not settings.samples:
            return beam_search(state, settings.width, settings.length_penalty)
        found = sample(state, settings, [first_line + line for line in lines])
        if not settings.mbr:
            return found
        if join is None:
            raise ValueError("MBR compares texts, so it needs `join`")
        return rank_by_chrf(found, join)

    lengths = {line: len(source) for line, source in enumerate(sources) if len(source) > 1}
    results = [[_EMPTY] * settings.nbest for _ in sources]
    for line, found in system.map(search, lengths, settings.width, batch_size, description):
        results[line] = found[: settings.nbest]
    return results


def force_decode(
    members: Sequence[Member],
    sources: Sequence[Sequence[int]],
    targets: Sequence[Sequence[int]],
    *,
    max_positions: int,
    batch_size: int | None = None,
) -> list[list[float]]:
    """The log-probability of each token of each target. Sources and targets end with EOS."""
    lengths = dict(enumerate(map(max, map(len, sources), map(len, targets))))
    for line, length in lengths.items():
        if length > max_positions:
            raise MlsctlError(
                f"Pair {line + 1} has {length - 1} subwords on one side, and the model reads at "
                f"most {max_positions - 1}.",
                "Split it into sentences.",
            )
    system = _System(members, unsmooth=None)

    def score(lines: list[int]) -> list[list[float]]:
        predictor = system.start([sources[line] for line in lines], limits=None)
        gold = _padded([[EOS, *targets[line]] for line in lines], system.device)
        steps = [predictor.step(now).gather(1, then[:, None]) for now, then in pairwise(gold.T)]
        rows = torch.cat(steps, dim=1).tolist()
        return [row[: len(targets[line])] for line, row in zip(lines, rows, strict=True)]

    found = dict(system.map(score, lengths, 1, batch_size, "Scoring"))
    return [found[line] for line in lengths]


class _System:
    """The members, made ready to predict for one batch after another."""

    @torch.inference_mode()
    def __init__(self, members: Sequence[Member], unsmooth: float | None) -> None:
        self.device, self._stop = next(members[0].model.parameters()).device, threading.Event()
        self._members = []
        for model, smoothing in members:
            floor = None
            if unsmooth:
                if smoothing is None:
                    raise ValueError("un-smoothing needs each member's smoothing")
                floor = unsmooth * smoothing.to(self.device)
            output_layer = onednn.prepacked_linear(*model.output_layer())
            self._members.append((model, partial(self._project, output_layer), floor))

    def start(self, sources: Sequence[Sequence[int]], limits: Indices | None) -> Predictor:
        source, predictors = _padded(sources, self.device), []
        for model, project, floor in self._members:
            predictor: Predictor = ModelPredictor(model.start_decoding(source), project)
            if limits is not None:  # First, so that the token that un-smoothing keeps is allowed.
                predictor = Constrained(predictor, to_device(limits, self.device), limits.min())
            predictors.append(predictor if floor is None else Unsmoothed(predictor, floor))
        return Ensemble(predictors) if len(predictors) > 1 else predictors[0]

    def map(
        self,
        compute: Callable[[list[int]], list[Result]],
        lengths: Mapping[int, int],
        width: int,
        batch_size: int | None,
        description: str,
    ) -> list[tuple[int, Result]]:
        """The result for each line of `lengths`, which has `width` rows in its batch."""
        batches = _batches(lengths, _batch_tokens(self.device) // width, batch_size)
        compute = partial(_within_memory, torch.inference_mode()(compute))
        results: list[tuple[int, Result]] = []
        with (
            progress.task(description, len(lengths), "sentences") as task,
            parallel_map(compute, batches, self.device, self._stop.set) as computed,
        ):
            for lines, found in zip(batches, computed, strict=True):
                results += zip(lines, found, strict=True)
                task.advance(len(lines))
        return results

    def _project(self, output_layer: Projection, hidden: Tensor) -> Tensor:
        if self._stop.is_set():  # Ends the batches that other threads have in progress.
            raise CancelledError
        return output_layer(hidden)


def _padded(sentences: Sequence[Sequence[int]], device: torch.device) -> Tensor:
    longest = max(map(len, sentences))
    rows = [[*each, *[PAD] * (longest - len(each))] for each in sentences]
    return torch.tensor(rows, device=device)


def _within_memory(search: Callable[[list[int]], list[Result]], lines: list[int]) -> list[Result]:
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
    lengths: Mapping[int, int], max_tokens: int, max_sentences: int | None
) -> list[list[int]]:
    """Line numbers. The longest come first, so that the last to finish is a quick one."""
    batches: list[list[int]] = []
    room = 0
    for line in sorted(lengths, key=lambda line: -lengths[line]):
        if room <= 0:
            batches.append([])
            room = max_sentences or max_tokens // lengths[line]
        batches[-1].append(line)
        room -= 1
    return batches
