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


def beam_search(prefixes: SearchState, length_penalty: float) -> list[list[Hypothesis]]:
    """Each sentence's finished hypotheses, best first. A sentence ends once it has a beam full."""
    width = prefixes.width
    finished: list[list[Hypothesis]] = [[] for _ in prefixes.sentences]
    totals = prefixes.log_probs.new_zeros(len(finished), width)
    totals[:, 1:] = -torch.inf  # The rows start out alike, so only the first may be extended.
    while prefixes.sentences:
        candidates = _best_candidates(prefixes.next_log_probs(), totals)
        _collect_endings(candidates, prefixes, finished, length_penalty)
        live = [
            index
            for index, limit in enumerate(prefixes.limits.tolist())
            if len(finished[prefixes.sentences[index]]) < width and prefixes.length < limit
        ]
        endings_last = (candidates.tokens == EOS).int().argsort(dim=1, stable=True)
        chosen = candidates.select(endings_last[:, :width])
        prefixes.extend(chosen.rows, chosen.tokens, chosen.log_probs, live)
        totals = chosen.totals[live]
    return [sorted(found, key=lambda hypothesis: -hypothesis.score) for found in finished]


def _best_candidates(log_probs: Tensor, totals: Tensor) -> _Candidates:
    """Twice the width, so that a beam full remains even if every prefix ends here."""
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


def _collect_endings(
    candidates: _Candidates,
    prefixes: SearchState,
    finished: list[list[Hypothesis]],
    length_penalty: float,
) -> None:
    """An end mark finishes a hypothesis only if it ranks within the beam."""
    ends = (candidates.tokens == EOS) & (candidates.totals != -torch.inf)
    ends[:, prefixes.width :] = False
    rows = candidates.rows[ends]
    hypotheses = prefixes.finish(rows, candidates.log_probs[ends], length_penalty)
    for row, hypothesis in zip(rows.tolist(), hypotheses, strict=True):
        found = finished[prefixes.sentences[row // prefixes.width]]
        if len(found) < prefixes.width:
            found.append(hypothesis)
