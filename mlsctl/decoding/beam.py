"""Beam search that chooses what fairseq's does."""

import math
from typing import NamedTuple

import torch
from torch import Tensor

from mlsctl.data.dictionary import EOS
from mlsctl.decoding.search import Hypothesis, SearchState

_GROUP_SIZE = 16  # Or what of it divides the vocabulary, whose size is usually a multiple of 8.


class _Candidates(NamedTuple):
    """One-token extensions of a sentence's prefixes, best first. Each is (sentences, count)."""

    rows: Tensor
    tokens: Tensor
    log_probs: Tensor
    totals: Tensor

    def select(self, columns: Tensor) -> "_Candidates":
        return _Candidates(*(field.gather(1, columns) for field in self))


def beam_search(state: SearchState, length_penalty: float) -> list[list[Hypothesis]]:
    """Each sentence's finished hypotheses, best first. A sentence ends once it has a full beam."""
    width = state.width
    finished: list[list[Hypothesis]] = [[] for _ in state.sentences]
    totals = state.log_probs.new_zeros(len(finished), width)
    totals[:, 1:] = -torch.inf  # The rows start out alike, so only the first may be extended.
    while state.sentences:
        candidates = _best_candidates(state.next_log_probs(), totals)
        _finalize_hypotheses(candidates, state, finished, length_penalty)
        live = [
            index
            for index, limit in enumerate(state.limits.tolist())
            if len(finished[state.sentences[index]]) < width and state.length < limit
        ]
        eos_last = (candidates.tokens == EOS).int().argsort(dim=1, stable=True)
        chosen = candidates.select(eos_last[:, :width])
        state.extend(chosen.rows, chosen.tokens, chosen.log_probs, live)
        totals = chosen.totals[live]
    return [sorted(found, key=lambda hypothesis: -hypothesis.score) for found in finished]


def _best_candidates(log_probs: Tensor, totals: Tensor) -> _Candidates:
    """Twice the width, so that a full beam remains even if every prefix ends here."""
    sentences, width = totals.shape
    # A sentence's best extensions are among the best of each of its rows.
    best, tokens = _largest(log_probs, min(2 * width, log_probs.size(1)))
    rows = torch.arange(len(best), device=best.device)[:, None].expand_as(best)
    fields = rows, tokens, best, best + totals.reshape(-1, 1)
    candidates = _Candidates(*(field.reshape(sentences, -1) for field in fields))
    return candidates.select(candidates.totals.topk(2 * width).indices)


def _largest(values: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """`topk` of each row. That is slow, so it is shown only the groups with the largest maxima."""
    group_size = math.gcd(values.size(1), _GROUP_SIZE)
    groups = values.size(1) // group_size
    maxima = values.view(len(values), group_size, groups).amax(1)
    best_groups = maxima.topk(min(count, groups), sorted=False).indices
    members = torch.arange(0, values.size(1), groups, device=values.device)
    columns = (best_groups[:, :, None] + members).flatten(1)
    best, places = values.gather(1, columns).topk(count)
    return best, columns.gather(1, places)


def _finalize_hypotheses(
    candidates: _Candidates,
    state: SearchState,
    finished: list[list[Hypothesis]],
    length_penalty: float,
) -> None:
    """EOS finishes a hypothesis only if it ranks within the beam."""
    ends = (candidates.tokens == EOS) & (candidates.totals != -torch.inf)
    ends[:, state.width :] = False
    rows = candidates.rows[ends]
    hypotheses = state.finish(rows, candidates.log_probs[ends], length_penalty)
    for row, hypothesis in zip(rows.tolist(), hypotheses, strict=True):
        found = finished[state.sentences[row // state.width]]
        if len(found) < state.width:
            found.append(hypothesis)
