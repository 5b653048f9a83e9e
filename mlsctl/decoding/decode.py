"""Decoding many sentences: in batches of like length, with the results in the order given."""

import logging
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from mlsctl import progress
from mlsctl.data.dictionary import BOS, EOS, PAD
from mlsctl.decoding.hypothesis import Hypothesis, Prefixes
from mlsctl.decoding.sampling import sample
from mlsctl.decoding.search import beam_search
from mlsctl.decoding.settings import DecodingSettings
from mlsctl.errors import MlsctlError
from mlsctl.models.base import TranslationModel

log = logging.getLogger(__name__)

# Source tokens x hypotheses in a batch.
_CPU_BATCH_TOKENS = 8_000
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
    device = next(model.parameters()).device
    results = [[_EMPTY] * settings.nbest for _ in sources]
    batch_tokens = (
        _CPU_BATCH_TOKENS if device.type == "cpu" else _GPU_BATCH_TOKENS
    ) // settings.width
    pending = _batches(sources, batch_tokens, batch_size)
    total = sum(map(len, pending))
    with torch.inference_mode(), progress.task(description, total, "sentences") as task:
        while pending:
            lines = pending.pop()
            source = pad_sequence([torch.tensor(sources[line]) for line in lines], True, PAD)
            numbers = [first_line + line for line in lines]
            try:
                found = _decode_batch(model, source.to(device), numbers, settings, max_positions)
            except torch.OutOfMemoryError:
                if len(lines) == 1:
                    raise MlsctlError(
                        "Out of memory on one sentence.", "Try --device cpu."
                    ) from None
                pending += [lines[::2], lines[1::2]]
                continue
            for line, hypotheses in zip(lines, found, strict=True):
                results[line] = hypotheses[: settings.nbest]
            task.advance(len(lines))
    return results


def written_tokens(hypothesis: Hypothesis) -> tuple[list[int], list[float]]:
    """The tokens that appear in the text, and their log-probabilities, then the end mark's."""
    pairs = zip(hypothesis.tokens, hypothesis.log_probs, strict=True)
    kept = [(token, log_prob) for token, log_prob in pairs if token != BOS]
    return [token for token, _ in kept[:-1]], [log_prob for _, log_prob in kept]


def _decode_batch(
    model: TranslationModel,
    source: Tensor,
    line_numbers: list[int],
    settings: DecodingSettings,
    max_positions: int,
) -> list[list[Hypothesis]]:
    # Each sentence's own length sets its limit. fairseq uses the longest in the batch.
    wanted = (source != PAD).sum(1) * settings.max_len_a + min(settings.max_len_b, max_positions)
    limits = wanted.clamp(max=max_positions - 1).long()
    if not settings.samples:
        return beam_search(Prefixes(model, source, limits, settings.width), settings.length_penalty)
    count = settings.nbest
    streams = [
        np.random.default_rng([settings.sampling_seed, line, index])
        for line in line_numbers
        for index in range(count)
    ]
    repeated = source.repeat_interleave(count, dim=0), limits.repeat_interleave(count)
    drawn = sample(Prefixes(model, *repeated, width=1), settings, streams)
    return [drawn[start : start + count] for start in range(0, len(drawn), count)]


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


def _batches(
    sources: Sequence[Sequence[int]], max_tokens: int, max_sentences: int | None
) -> list[list[int]]:
    lines = (line for line, source in enumerate(sources) if len(source) > 1)
    batches: list[list[int]] = []
    for line in sorted(lines, key=lambda line: len(sources[line])):
        room = max_sentences or max_tokens // len(sources[line])
        if not batches or len(batches[-1]) >= room:
            batches.append([])
        batches[-1].append(line)
    return batches
