"""Sampling, with a random stream for each translation so that batching cannot change it."""

import math
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from mlsctl.data.dictionary import EOS
from mlsctl.decoding.predictors import in_chunks, largest
from mlsctl.decoding.search import Hypothesis, SearchState, read_choices
from mlsctl.decoding.settings import DecodingSettings
from mlsctl.models.base import to_device

_LEVELS = 3  # A token is drawn as a part of the vocabulary, a part of that, and one entry of that.
_NUCLEUS_GUESS = 64  # Tokens that usually hold `top_p`.
_NEGLIGIBLE = 200.0  # In nats below the best token. It keeps a cut finite.


def sample(
    state: SearchState, settings: DecodingSettings, lines: Sequence[int]
) -> list[list[Hypothesis]]:
    """`settings.width` translations of each sentence. `lines` are their numbers in the file."""
    count, steps = settings.width, state.limits.max() + 1
    uniforms = np.empty((len(lines), count, steps, _LEVELS), dtype=np.float32)
    for line, samples in zip(lines, uniforms, strict=True):
        for index, numbers in enumerate(samples):
            stream = np.random.default_rng([settings.sampling_seed, line, index])
            stream.random(dtype=np.float32, out=numbers)
    ahead = to_device(uniforms, state.device).flatten(0, 1)

    finished: dict[int, Hypothesis] = {}
    live = np.arange(len(ahead))
    rows = live // count  # A sentence's samples start out alike, so one row serves them all.
    while len(live):
        log_probs, own = state.next_log_probs(), to_device(rows, state.device)
        numbers = ahead[to_device(live, state.device), state.length]
        drawn = _draw(_weights(log_probs, settings), own, numbers)
        tokens, chosen = read_choices(drawn, log_probs[own, drawn])
        ends = (tokens == EOS) | (state.limits[live // count] <= state.length)
        hypotheses = state.finish(rows[ends], chosen[ends], settings.length_penalty)
        finished.update(zip(live[ends].tolist(), hypotheses, strict=True))
        state.extend(rows[~ends], tokens[~ends], chosen[~ends])
        live = live[~ends]
        rows = np.arange(len(live))
    return [[finished[row * count + index] for index in range(count)] for row in range(len(lines))]


def _weights(log_probs: Tensor, settings: DecodingSettings) -> Tensor:
    """The probabilities to draw by, not renormalised after the last cut.

    They are cut at epsilon, tempered, cut to the top k, and cut to the top p.
    """
    if settings.epsilon or settings.top_k or settings.temperature != 1:
        weights = torch.empty_like(log_probs)
        for chunk, out in zip(in_chunks(log_probs), in_chunks(weights), strict=True):
            torch.softmax(_logits(chunk, settings, out), 1, out=out)
    else:
        weights = log_probs.softmax(1)
    if settings.top_p and settings.top_p < 1:
        weights.masked_fill_(weights < _least_in_nucleus(weights, settings.top_p), 0)
    return weights


def _logits(log_probs: Tensor, settings: DecodingSettings, out: Tensor) -> Tensor:
    limits = torch.finfo(log_probs.dtype)
    best = log_probs.amax(1, keepdim=True)
    lowest = best.clamp(max=math.log(settings.epsilon)) if settings.epsilon else None
    if settings.top_k:
        kth = largest(log_probs, settings.top_k)[0][:, -1:].maximum(best - _NEGLIGIBLE)
        lowest = kth if lowest is None else lowest.maximum(kth)
    # A cut at 0 is the same for every row, which is several times faster than a mask.
    logits = torch.sub(log_probs, best if lowest is None else lowest, out=out)
    if lowest is not None:
        torch.threshold_(logits, -limits.tiny, -torch.inf)
    if settings.temperature != 1:
        if lowest is not None:  # With the best at 0, it stays finite at any temperature.
            logits -= logits.amax(1, keepdim=True)
        logits /= min(max(settings.temperature or 0, limits.tiny), limits.max)
    return logits


def _least_in_nucleus(probs: Tensor, top_p: float) -> Tensor:
    """(rows, 1). A CPU sorts only the rows that need it, but a GPU would have to wait to know."""

    def last_needed(ranked: Tensor) -> Tensor:
        count = (ranked.cumsum(1) < top_p).sum(1, keepdim=True)
        return ranked.gather(1, count.clamp(max=ranked.size(1) - 1))

    if not probs.is_cpu:
        return last_needed(probs.sort(dim=1, descending=True).values)
    likeliest, _ = largest(probs, _NUCLEUS_GUESS)
    least, is_wider = last_needed(likeliest), likeliest.sum(1) < top_p
    ascending = np.sort(probs[is_wider].numpy())  # Many times faster than torch's sort.
    least[is_wider] = last_needed(torch.from_numpy(ascending).flip(1))
    return least


def _draw(weights: Tensor, rows: Tensor, uniforms: Tensor) -> Tensor:
    """A token from each of these rows, by inverting the cumulative distribution level by level.

    Rounding differs between batches, and moves every boundary a little. One inversion over the
    whole vocabulary would have thousands of them to cross, where this has some sixty.
    """
    parts = math.ceil(weights.size(1) ** (1 / _LEVELS))
    tokens = torch.zeros_like(rows)
    for level, uniform in enumerate(uniforms.T):
        size, entries = parts ** (_LEVELS - 1 - level), weights.size(1)
        whole = entries - entries % size
        sums = weights[:, :whole].unflatten(1, (whole // size, size)).sum(2)
        sums = torch.cat([sums, weights[:, whole:].sum(1, keepdim=True)], dim=1)[rows]
        # A GPU's running sum may rise by rounding at a part that has no weight.
        bounds = sums.cumsum(1) * (sums > 0)
        part = (bounds > (uniform * bounds.amax(1))[:, None]).byte().argmax(1)
        tokens += part * size
        columns = part[:, None] * size + torch.arange(size, device=part.device)
        places = rows[:, None] * entries + columns.clamp(max=entries - 1)
        weights = weights.flatten().index_select(0, places.flatten()).view_as(places)
        weights *= columns < entries
        rows = torch.arange(len(rows), device=rows.device)
    return tokens
