"""The synthetic corpus: the same seed and counts give the same text on any machine."""

import random
from collections.abc import Mapping
from itertools import islice

from mlsctl.data.synthetic.grammar import Grammar
from mlsctl.data.synthetic.lexicon import load_lexicon


def generate_pairs(counts: Mapping[str, int], seed: int) -> dict[str, list[tuple[str, str]]]:
    """Raw (sy, en) pairs for each split. No sentence occurs twice, in either language."""
    generator = random.Random(seed)
    grammar = Grammar(load_lexicon(), generator)
    total = sum(counts.values())
    pairs: list[tuple[str, str]] = []
    seen: set[str] = set()
    while len(pairs) < total:
        if seen.isdisjoint(pair := grammar.sentence()):
            seen.update(pair)
            pairs.append(pair)
    # Short sentences are used up first, so without a shuffle later splits would be harder.
    shuffled = iter(sorted(pairs, key=lambda _: generator.random()))
    drawn = {split: list(islice(shuffled, counts[split])) for split in sorted(counts)}
    return {split: drawn[split] for split in counts}
