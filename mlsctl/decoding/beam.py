"""Beam search that chooses what fairseq's does."""

import numpy as np

from mlsctl.data.dictionary import EOS
from mlsctl.decoding.predictors import largest
from mlsctl.decoding.search import Hypothesis, SearchState, read_choices


def beam_search(state: SearchState, width: int, length_penalty: float) -> list[list[Hypothesis]]:
    """Each sentence's finished hypotheses, best first. A sentence ends once it has a full beam."""
    finished: list[list[Hypothesis]] = [[] for _ in state.sentences]
    totals = np.zeros((len(finished), 1), dtype=np.float32)  # (live sentences, rows of each)
    while len(totals):
        # A sentence's best extensions are among its rows' best: a beam, and EOS in case it is one.
        best, best_tokens = largest(state.next_log_probs(), width + 1)
        tokens, log_probs = (part.ravel() for part in read_choices(best_tokens, best))
        extended = log_probs + totals.repeat(best.size(1))
        by_sentence = extended.reshape(len(totals), -1)
        # Twice the width, so that a full beam remains even if every prefix ends here.
        ranked = np.argsort(-by_sentence, axis=1, kind="stable")[:, : 2 * width]
        ranked += np.arange(0, by_sentence.size, by_sentence.shape[1])[:, None]
        is_eos, is_possible = tokens[ranked] == EOS, extended[ranked] > -np.inf

        # EOS finishes a hypothesis only if it ranks within the beam.
        ends = ranked[:, :width][(is_eos & is_possible)[:, :width]]
        rows = ends // best.size(1)
        hypotheses = state.finish(rows, log_probs[ends], length_penalty)
        for sentence, hypothesis in zip(state.sentences[rows].tolist(), hypotheses, strict=True):
            if len(finished[sentence]) < width:
                finished[sentence].append(hypothesis)

        live = state.sentences[:: totals.shape[1]].tolist()
        goes_on = (is_possible & ~is_eos).any(1) & [len(finished[each]) < width for each in live]
        eos_last = np.argsort(is_eos, axis=1, kind="stable")[:, :width]
        chosen = np.take_along_axis(ranked, eos_last, axis=1)[goes_on]
        # With fewer tokens than the width, EOS may be among them. It leads nowhere.
        totals = np.where(tokens[chosen] == EOS, -np.inf, extended[chosen])
        chosen = chosen.ravel()
        state.extend(chosen // best.size(1), tokens[chosen], log_probs[chosen])
    return [sorted(found, key=lambda hypothesis: -hypothesis.score) for found in finished]
