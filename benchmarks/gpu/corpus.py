"""Generated text with the vocabulary and sentence lengths of a WMT corpus after BPE."""

from pathlib import Path

import numpy as np

from mlsctl.data.dataset import Dataset
from mlsctl.data.indexed import Integers
from mlsctl.data.prepare import prepare
from mlsctl.files import write_text
from mlsctl.workspace import Workspace

MEAN_LENGTH, LONGEST = 28, 175
SCORED_PAIRS = 32
LANGUAGES = ("de", "en")
SHARE_A_LANGUAGE = 2 / 3  # So a third of the joint vocabulary is common to both.


def generate_dataset(folder: Path, pairs: int, vocabulary: int) -> Dataset:
    random = np.random.default_rng(1)
    own = int(vocabulary * SHARE_A_LANGUAGE)
    lexicons = np.arange(own), np.arange(vocabulary)[::-1][:own]
    splits = {"train": pairs, "valid": SCORED_PAIRS, "test": SCORED_PAIRS}
    for split, size in splits.items():
        typical = random.gamma(3, MEAN_LENGTH / 3, size)
        for lang, lexicon in zip(LANGUAGES, lexicons, strict=True):
            lengths = (typical * random.uniform(0.8, 1.2, size)).clip(1, LONGEST).astype(int)
            write_text(folder / f"{split}.{lang}", _text(random, lexicon, lengths))
    settings = {"src": LANGUAGES[0], "tgt": LANGUAGES[1], "merges": 0}
    settings |= {"tokenized": True, "lowercase": True}
    files = {split: str(folder / split) for split in splits}
    return prepare(Workspace(folder), "generated", overrides=settings | files)


def _text(random: np.random.Generator, lexicon: Integers, lengths: Integers) -> str:
    """By Zipf's law, but with every word at least once if there is room."""
    weights, total = 1 / np.arange(1, len(lexicon) + 1), int(lengths.sum())
    drawn = random.choice(lexicon, total, p=weights / weights.sum())
    words = random.permutation(np.concatenate([lexicon, drawn])[:total])
    sentences = np.split(words, lengths.cumsum()[:-1])
    return "".join(" ".join(f"w{word}" for word in line.tolist()) + "\n" for line in sentences)
