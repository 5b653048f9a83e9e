"""Sampling, with a random stream for each translation so that batching cannot change it."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from mlsctl.data.dictionary import EOS
from mlsctl.decoding.search import Hypothesis, SearchState
from mlsctl.decoding.settings import DecodingSettings


def sample(
    state: SearchState, settings: DecodingSettings, streams: Sequence[np.random.Generator]
) -> list[Hypothesis]:
    """One translation for each row of `state`, whose width is 1."""
    finished: dict[int, Hypothesis] = {}
    while state.sentences:
        log_probs = state.next_log_probs()
        live_streams = [streams[sentence] for sentence in state.sentences]
        tokens = _draw(_restrict(log_probs, settings), live_streams)  # (rows, 1)
        drawn = log_probs.gather(1, tokens)
        ended = (tokens[:, 0] == EOS).nonzero()[:, 0]
        hypotheses = state.finish(ended, drawn[ended, 0], settings.length_penalty)
        for row, hypothesis in zip(ended.tolist(), hypotheses, strict=True):
            finished[state.sentences[row]] = hypothesis
        live = [row for row, sentence in enumerate(state.sentences) if sentence not in finished]
        rows = torch.arange(len(tokens), device=tokens.device)[:, None]
        state.extend(rows, tokens, drawn, live)
    return [finished[sentence] for sentence in range(len(streams))]


def _restrict(log_probs: Tensor, settings: DecodingSettings) -> Tensor:
    """The logits to draw from: tempered, then cut to the top k, then to the top p."""
    # The best is shifted to 0 first, so that it stays finite at any temperature.
    logits = log_probs - log_probs.amax(1, keepdim=True)
    limits = torch.finfo(logits.dtype)
    logits /= min(max(settings.temperature or 0, limits.tiny), limits.max)
    if settings.top_k:
        lowest = logits.topk(min(settings.top_k, logits.size(1))).values[:, -1:]
        logits.masked_fill_(logits < lowest, -torch.inf)
    if settings.top_p and settings.top_p < 1:
        ranked, order = logits.softmax(1).sort(dim=1, descending=True, stable=True)
        is_beyond = ranked.cumsum(1) - ranked >= settings.top_p
        logits.masked_fill_(is_beyond.scatter(1, order, is_beyond), -torch.inf)
    return logits


def _draw(logits: Tensor, streams: Sequence[np.random.Generator]) -> Tensor:
    """The Gumbel-max trick.

    Inverting the cumulative distribution would take fewer random numbers, but the rounding that
    differs between batches would then shift every boundary in the tail, and change the draws.
    """
    waits = np.empty(logits.shape, dtype=np.float32)
    for stream, row in zip(streams, waits, strict=True):
        stream.standard_exponential(dtype=np.float32, out=row)
    noise = torch.from_numpy(waits).to(logits.device).clamp_(min=1e-30).log_()
    return logits.sub_(noise).argmax(1, keepdim=True)
