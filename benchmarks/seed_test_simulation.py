"""How often mlsctl's tests of significance are wrong, on simulated runs whose truth is known.

    python benchmarks/seed_test_simulation.py [--trials N]

Each trial draws a new test set and new runs, and gives their statistics to the real test. A run's
BLEU is its system's true level, plus its seed's quality, plus its luck on each sentence. Part of
that luck is shared by all the seeds of a system, since a method can suit some sentences.
"""

import argparse
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from mlsctl.metrics.base import Score
from mlsctl.metrics.resampling import LEVEL
from mlsctl.metrics.significance import compare, randomisation_p_value, seeds_needed

TRIALS = 2000
SEED_DEVIATIONS = (0.1, 0.2, 0.3, 0.4)
EFFECTS = (0.2, 0.33, 0.5, 1.0, 1.5)
PAPER_EFFECT = 0.33

# As measured on two real WMT16 Romanian-English systems, with 1,999 test sentences.
PRECISIONS = np.array([0.547, 0.281, 0.165, 0.102])
BLEU = 100 * PRECISIONS.prod() ** 0.25
PAIR_DEVIATION = 0.21  # Of the difference between two runs, over resampled test sets.

ROWS = 200  # Each stands for ten sentences, which keeps 2,000 trials quick.
WORDS_IN_A_ROW = 250

Runs = list[Score]
Test = Callable[[Runs, Runs], float]


@dataclass(frozen=True)
class World:
    seed_deviation: float
    effect: float = 0.0
    seeds: tuple[int, int] = (3, 3)
    shared_luck: float = 0.5
    """The share of the luck's variance that all of a system's seeds have in common."""

    def trials(self, count: int) -> Iterator[tuple[Runs, Runs]]:
        generator = np.random.default_rng(0)
        for _ in range(count):
            lengths = generator.gamma(30, WORDS_IN_A_ROW / 30, ROWS)
            ease = generator.gamma(25, 1 / 25, ROWS)
            yield (
                self._runs(generator, lengths, ease, 0, self.seeds[0]),
                self._runs(generator, lengths, ease, self.effect, self.seeds[1]),
            )

    def _runs(
        self,
        generator: np.random.Generator,
        lengths: np.ndarray,
        ease: np.ndarray,
        gain: float,
        seeds: int,
    ) -> Runs:
        shared = generator.normal(0, self.shared_luck**0.5, ROWS)
        own = generator.normal(0, (1 - self.shared_luck) ** 0.5, (seeds, ROWS))
        luck = (shared + own) * PAIR_DEVIATION / 2**0.5 * lengths.sum() / np.linalg.norm(lengths)
        quality = gain + generator.normal(0, self.seed_deviation, (seeds, 1))
        statistics = np.tile(lengths[:, None], (seeds, 1, 10))  # (seeds, rows, BLEU's columns)
        statistics[..., 2:6] *= (ease + (quality + luck) / BLEU)[..., None] * PRECISIONS
        return [Score("bleu_compound", "simulated", rows) for rows in statistics]


def seed_test(baseline: Runs, system: Runs) -> float:
    return compare(baseline, system).p_value


def one_seed_test(baseline: Runs, system: Runs) -> float:
    return randomisation_p_value(baseline[0], system[0])


def sacrebleu_bootstrap(baseline: Runs, system: Runs) -> float:
    return compare(baseline[:1], system[:1], test="sacrebleu-bootstrap").p_value


def rejections(world: World, test: Test = seed_test, trials: int = TRIALS) -> float:
    """The percentage of trials with p < 0.05."""
    return 100 * sum(test(*runs) < LEVEL for runs in world.trials(trials)) / trials


def print_row(label: str, cells: Iterable[object]) -> None:
    print("|", " | ".join([label, *map(str, cells)]), "|", flush=True)


def print_header(title: str, label: str, deviations: Iterable[float] = SEED_DEVIATIONS) -> None:
    columns = list(deviations)
    print(f"\n{title}\n")
    print_row(label, columns)
    print_row("---", ["---:"] * len(columns))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--trials", type=int, default=TRIALS)
    trials = parser.parse_args().trials

    def rates(
        test: Test = seed_test, deviations: Iterable[float] = SEED_DEVIATIONS, **world: Any
    ) -> list[str]:
        return [f"{rejections(World(each, **world), test, trials):.1f}%" for each in deviations]

    print_header("False rejections, by seed deviation", "Seeds, shared luck")
    for share in (0, 0.5, 0.9):
        print_row(f"3 against 3, {share:.0%}", rates(shared_luck=share))
    for seeds in ((2, 2), (5, 5), (2, 5), (1, 3)):
        print_row("{} against {}, 50%".format(*seeds), rates(seeds=seeds))

    print_header("Power with 3 seeds a side, by seed deviation", "True effect")
    for effect in EFFECTS:
        print_row(str(effect), rates(effect=effect))

    from_zero = (0, *SEED_DEVIATIONS)
    print_header("False rejections with one seed a side, by seed deviation", "Test", from_zero)
    print_row("randomisation", rates(one_seed_test, from_zero, seeds=(1, 1)))
    print_row("sacreBLEU's bootstrap", rates(sacrebleu_bootstrap, from_zero, seeds=(1, 1)))

    print_header(f"Seeds a side to find {PAPER_EFFECT} BLEU four times in five", "Shared luck")
    for share in (0, 0.1, 0.25, 0.5):
        own, shared = (1 - share) * PAIR_DEVIATION**2 / 2, share * PAIR_DEVIATION**2
        counts = [
            seeds_needed(PAPER_EFFECT, (deviation**2 + own) ** 0.5, shared**0.5)
            for deviation in SEED_DEVIATIONS
        ]
        print_row(f"{share:.0%}", [count or "none will do" for count in counts])


if __name__ == "__main__":
    main()
