"""Decoding many sentences: in batches of like length, with the results in the order given."""

import logging
from collections.abc import Sequence
from concurrent.futures import CancelledError
from contextlib import suppress

import numpy as np
import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from mlsctl import progress
from mlsctl.data.dictionary import BOS, EOS, PAD
from mlsctl.decoding.beam import beam_search
from mlsctl.decoding.sampling import sample
from mlsctl.decoding.search import Hypothesis, SearchState, projection
from mlsctl.decoding.settings import DecodingSettings
from mlsctl.errors import MlsctlError
from mlsctl.models.base import TranslationModel
from mlsctl.models.devices import max_workers, parallel_map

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
    """Up to `nbest` hypotheses for each source, which ends with the end mark.

    An empty source has an empty translation. `first_line` is the number, from 0, of the first
    source in its file. `batch_size`, in sentences, changes nothing but ties and speed.
    """
    sources = _cut_to_fit(sources, max_positions, first_line)
    decoder = _BatchDecoder(model, sources, settings, max_positions, first_line)
    batches = _batches(sources, _batch_tokens(decoder.device) // settings.width, batch_size)
    results = [[_EMPTY] * settings.nbest for _ in sources]
    with (
        progress.task(description, sum(map(len, batches)), "sentences") as task,
        parallel_map(decoder.within_memory, batches, decoder.device, decoder.abandon) as decoded,
    ):
        for lines, found in zip(batches, decoded, strict=True):
            for line, hypotheses in zip(lines, found, strict=True):
                results[line] = hypotheses[: settings.nbest]
            task.advance(len(lines))
    return results


def written_tokens(hypothesis: Hypothesis) -> tuple[list[int], list[float]]:
    """The tokens that appear in the text, and their log-probabilities, then the end mark's."""
    pairs = zip(hypothesis.tokens, hypothesis.log_probs, strict=True)
    kept = [(token, log_prob) for token, log_prob in pairs if token != BOS]
    return [token for token, _ in kept[:-1]], [log_prob for _, log_prob in kept]


class _BatchDecoder:
    """A batch is given as its places in `sources`."""

    @torch.inference_mode()
    def __init__(
        self,
        model: TranslationModel,
        sources: Sequence[Sequence[int]],
        settings: DecodingSettings,
        max_positions: int,
        first_line: int,
    ) -> None:
        self._model, self._projection = model, projection(*model.output_layer())
        self._sources, self._first_line = sources, first_line
        self._settings, self._max_positions = settings, max_positions
        self.device = next(model.parameters()).device
        self._is_abandoned = False

    def abandon(self) -> None:
        """End the batches in progress at their next step."""
        self._is_abandoned = True

    def within_memory(self, lines: list[int]) -> list[list[Hypothesis]]:
        with suppress(torch.OutOfMemoryError):
            return self._decode(lines)
        if len(lines) == 1:
            raise MlsctlError("Out of memory on one sentence.", "Try --device cpu.")
        half = len(lines) // 2
        return self.within_memory(lines[:half]) + self.within_memory(lines[half:])

    @torch.inference_mode()
    def _decode(self, lines: list[int]) -> list[list[Hypothesis]]:
        settings, count = self._settings, self._settings.nbest
        if not settings.samples:
            return beam_search(self._prefixes(lines, settings.width), settings.length_penalty)
        streams = [
            np.random.default_rng([settings.sampling_seed, self._first_line + line, index])
            for line in lines
            for index in range(count)
        ]
        repeated = [line for line in lines for _ in range(count)]
        drawn = sample(self._prefixes(repeated, width=1), settings, streams)
        return [drawn[start : start + count] for start in range(0, len(drawn), count)]

    def _prefixes(self, lines: list[int], width: int) -> SearchState:
        sentences = [torch.tensor(self._sources[line]) for line in lines]
        source = pad_sequence(sentences, True, PAD).to(self.device)
        lengths = [len(sentence) for sentence in sentences]
        limits = source.new_tensor(self._settings.length_limits(lengths, self._max_positions))
        return SearchState(self._model.start_decoding(source), self._project, limits, width)

    def _project(self, hidden: Tensor) -> Tensor:
        if self._is_abandoned:
            raise CancelledError
        return self._projection(hidden)


def _cut_to_fit(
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
    """The longest first, so that the last to finish is a quick one."""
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
