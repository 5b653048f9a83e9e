"""Whether `mlsctl prepare` scales: time in step with the corpus, and memory far behind it.

    python benchmarks/prepare_scale.py [--pairs SMALL LARGE] [--subwords KIND] [--scratch DIR]

The text is generated, with Zipf's law over a large lexicon, so that the vocabulary grows with the
corpus as a real one's does. It is processed as WMT text is: normalised, cleaned, and split by
16,000 merges a language. The default sizes need about 3 GB of scratch space.
"""

import argparse
import os
import resource
import subprocess
import sys
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import psutil

from mlsctl import progress
from mlsctl.cli import main as commands  # noqa: F401 (it adds the commands)
from mlsctl.cli.app import app

LANGUAGES = ("de", "en")
LEXICON_SIZE, ZIPF_EXPONENT, ZIPF_OFFSET = 500_000, 1.2, 2.7
MEAN_WORDS = 22
SCORED_PAIRS = 2000
BLOCK_PAIRS = 20_000
# How a word is written, and how often.
DRESS = {"{}": 0.915, "{},": 0.06, "{}'s": 0.008, "{}.": 0.005, '"{}"': 0.004, "({})": 0.004}
DRESS |= {"{}-ab": 0.004}
SETTINGS = ["normalize_punctuation=true", "max_words=175", "max_ratio=1.5", "merges=16000"]

MOST_TIME_PER_SIZE = 1.1
MOST_MEGABYTES = 2000
MOST_SECONDS_TO_TRAIN = 15


@dataclass(frozen=True)
class Cost:
    seconds: float
    cpu_seconds: float
    megabytes: float
    """The peak, over time, of the resident memory of all its processes together."""


def make_lexicon(random: np.random.Generator) -> np.ndarray:
    """Rarer words have more syllables."""
    syllables = np.array([c + v + e for c in "bdfghklmnprstwz" for v in "aeiouä" for e in " nrs"])
    chosen = random.choice(np.char.strip(syllables), (LEXICON_SIZE, 6)).tolist()
    lengths = 1 + np.log10(np.arange(1, LEXICON_SIZE + 1)).astype(int) * 2 // 3
    return np.array(["".join(row[:n]) for row, n in zip(chosen, lengths, strict=True)], object)


def make_lines(random: np.random.Generator, lexicon: np.ndarray, lengths: np.ndarray) -> str:
    weights = (np.arange(LEXICON_SIZE) + ZIPF_OFFSET) ** -ZIPF_EXPONENT
    words = lexicon[random.choice(LEXICON_SIZE, lengths.sum(), p=weights / weights.sum())]
    dresses, chosen = list(DRESS), random.choice(len(DRESS), len(words), p=list(DRESS.values()))
    for at in np.flatnonzero(chosen):
        words[at] = dresses[chosen[at]].format(words[at])
    sentences = np.split(words, lengths.cumsum()[:-1])
    return "".join(f"{' '.join(sentence).capitalize()}.\n" for sentence in sentences)


def write_corpus(folder: Path, pairs: int) -> None:
    for seed, lang in enumerate(LANGUAGES, 1):
        random, same_for_both = np.random.default_rng(seed), np.random.default_rng(0)
        lexicon = make_lexicon(random)
        for split, size in {"valid": SCORED_PAIRS, "test": SCORED_PAIRS, "train": pairs}.items():
            with (folder / f"{split}.{lang}").open("w", encoding="utf-8") as file:
                for start in range(0, size, BLOCK_PAIRS):
                    typical = same_for_both.gamma(3, MEAN_WORDS / 3, min(BLOCK_PAIRS, size - start))
                    lengths = 1 + (typical * random.uniform(0.9, 1.1, len(typical))).astype(int)
                    file.write(make_lines(random, lexicon, lengths))


def measure(command: list[str], workspace: Path) -> Cost:
    before, started, peak = children_cpu_seconds(), time.perf_counter(), 0
    variables = os.environ | {"MLSCTL_WORKSPACE": str(workspace)}
    child = subprocess.Popen([sys.executable, *command], env=variables, stdout=subprocess.DEVNULL)
    while child.poll() is None:
        with suppress(psutil.NoSuchProcess):
            parent = psutil.Process(child.pid)
            tree = [parent, *parent.children(recursive=True)]
            peak = max(peak, sum(process.memory_info().rss for process in tree))
        time.sleep(0.1)
    if child.returncode:
        raise SystemExit(f"{' '.join(command)} failed.")
    return Cost(time.perf_counter() - started, children_cpu_seconds() - before, peak / 1e6)


def children_cpu_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def run(pairs: int, subwords: str, scratch: Path | None) -> tuple[Cost, Cost]:
    """The cost of preparing, and of training up to the end of its first update."""
    with TemporaryDirectory(dir=scratch) as name:
        folder = Path(name)
        write_corpus(folder, pairs)
        command = ["-m", "mlsctl", "prepare", "scale", "--src", LANGUAGES[0], "--tgt", LANGUAGES[1]]
        command += [f"--{split}={folder / split}" for split in ("train", "valid", "test")]
        command += [f"--set={setting}" for setting in [*SETTINGS, f"subwords={subwords}"]]
        workspace = folder / "experiments"
        return measure(command, workspace), measure([__file__, "--first-update"], workspace)


class EndAfterFirstUpdate(progress.Display):
    def changed(self, task: progress.Task) -> None:
        if task.description == "Training":
            os._exit(0)


def train_one_update() -> None:
    with progress.shown_on(EndAfterFirstUpdate()):
        app(["train", "--smoothing", "mls", "--preset", "tiny"], standalone_mode=False)
    raise SystemExit("Training ended without telling of an update.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--pairs", type=int, nargs=2, default=[200_000, 2_000_000], metavar="N")
    parser.add_argument("--subwords", choices=["sentencepiece", "bpe"], default="sentencepiece")
    parser.add_argument("--scratch", type=Path, help="where to write the corpus and the dataset")
    parser.add_argument("--first-update", action="store_true", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.first_update:
        train_one_update()
    print("| pairs | prepare, s | CPU, s | peak memory, MB | first update, s | its memory, MB |")
    print("|--:|--:|--:|--:|--:|--:|", flush=True)
    costs = []
    for pairs in arguments.pairs:
        preparing, training = run(pairs, arguments.subwords, arguments.scratch)
        costs.append((preparing, training))
        print(
            f"| {pairs:,} | {preparing.seconds:.1f} | {preparing.cpu_seconds:.1f} "
            f"| {preparing.megabytes:,.0f} | {training.seconds:.1f} | {training.megabytes:,.0f} |",
            flush=True,
        )
    (small, _), (large, training) = costs
    most_time = MOST_TIME_PER_SIZE * arguments.pairs[1] / arguments.pairs[0]
    checks = [
        ("time ratio", large.seconds / small.seconds, most_time),
        ("CPU-time ratio", large.cpu_seconds / small.cpu_seconds, most_time),
        ("peak memory, MB", large.megabytes, MOST_MEGABYTES),
        ("seconds to the first update", training.seconds, MOST_SECONDS_TO_TRAIN),
    ]
    print()
    for name, value, most in checks:
        print(f"{name}: {value:.1f} (at most {most:g}: {'met' if value <= most else 'MISSED'})")


if __name__ == "__main__":
    main()
