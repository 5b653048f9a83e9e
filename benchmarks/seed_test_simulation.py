"""How often mlsctl's tests of significance are wrong, on simulated runs whose truth is known.

    python benchmarks/seed_test_simulation.py [--trials N]

Each trial draws a new test set and new runs, and gives them to the real test. A run's score is its
system's true level, plus its seed's quality, plus noise on each sentence. All the seeds of a system
share part of that noise, since a method can suit some sentences. The rest is the seed-by-sentence
interaction.
"""

import argparse
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import product

import numpy as np

from mlsctl.metrics.base import Array, Score
from mlsctl.metrics.resampling import LEVEL
from mlsctl.metrics.significance import (
    Comparison,
    OneSeedTest,
    Sample,
    compare,
    compare_samples,
    jackknife,
    look_levels,
)

TRIALS = 1600
LOOKS = (4, 8, 12)
MIXES = list(product((0, 0.1, 0.4), (0, 0.5, 0.9)))
"""The seeds' deviation, and the share of the sentences' noise that seeds have in common."""

# As measured on two real WMT16 Romanian-English systems, with 1,999 test sentences.
BLEU = 22.5
PAIR_DEVIATION = 0.21  # Of the difference between two runs, over resampled test sets.
ROWS = 200  # Each stands for ten sentences, which keeps the trials quick.


@dataclass(frozen=True)
class World:
    seed_deviation: float
    shared_noise: float = 0.5
    effect: float = 0.0
    seeds: tuple[int, int] = (3, 3)

    def draws(self, count: int) -> Iterator[tuple[Array, Array]]:
        """Both systems' statistics (seeds, rows, 2): a row's length, and its score times that."""
        deviation, shared = round(100 * self.seed_deviation), round(100 * self.shared_noise)
        generator = np.random.default_rng([deviation, shared, *self.seeds])
        for _ in range(count):
            lengths = generator.gamma(30, 1, ROWS)
            ease = BLEU * generator.gamma(25, 1 / 25, ROWS)
            yield (
                self._runs(generator, lengths, ease, self.seeds[0]),
                self._runs(generator, lengths, ease + self.effect, self.seeds[1]),
            )

    def samples(self, count: int) -> Iterator[tuple[list[Sample], list[Sample]]]:
        for baseline, system in self.draws(count):
            yield [*map(_sample, baseline)], [*map(_sample, system)]

    def comparisons(self, count: int, *, paired: bool) -> list[Comparison]:
        return [
            compare_samples(*arms, metric="bleu", paired=paired) for arms in self.samples(count)
        ]

    def _runs(
        self, generator: np.random.Generator, lengths: Array, truth: Array, seeds: int
    ) -> Array:
        shared = generator.normal(0, self.shared_noise**0.5, ROWS)
        own = generator.normal(0, (1 - self.shared_noise) ** 0.5, (seeds, ROWS))
        noise = (shared + own) * PAIR_DEVIATION / 2**0.5 * lengths.sum() / np.linalg.norm(lengths)
        scores = truth + generator.normal(0, self.seed_deviation, (seeds, 1)) + noise
        return np.stack([np.broadcast_to(lengths, scores.shape), scores * lengths], axis=-1)


def _sample(statistics: Array) -> Sample:
    return jackknife(statistics, lambda totals: totals[..., 1] / totals[..., 0])


def _score(statistics: Array) -> Score:
    """The same run as BLEU's statistics, with one precision for every order."""
    return Score("bleu_tok", "", (statistics / [1, 100])[:, [0, 0, 1, 1, 1, 1, 0, 0, 0, 0]])


def percent(outcomes: Iterable[bool]) -> float:
    return 100 * float(np.mean(list(outcomes)))


def rejects(comparison: Comparison) -> bool:
    return comparison.p_value < comparison.level


def rules_out_the_truth(comparison: Comparison) -> bool:
    """Whether a one-sided test excludes a true difference of 0.

    A shift moves the interval with it, so this is also how often a true difference at the margin
    passes that side's test of equivalence. It bounds the false `equivalent`s for every margin.
    """
    return comparison.equivalence_interval[1] < 0


def error_rates(comparisons: Sequence[Comparison]) -> tuple[float, float]:
    """The percentages of false differences and of false equivalences."""
    return percent(map(rejects, comparisons)), percent(map(rules_out_the_truth, comparisons))


def paired_errors(
    world: World, plans: Sequence[Sequence[int]], trials: int
) -> list[tuple[float, float]]:
    """For each plan of looks, the percentages of false differences and of false equivalences."""
    most = max(plan[-1] for plan in plans)
    levels = [look_levels(plan) for plan in plans]
    errors = []
    for baseline, system in replace(world, seeds=(most, most)).samples(trials):
        for plan, its_levels in zip(plans, levels, strict=True):
            looks = [
                compare_samples(baseline[:n], system[:n], metric="bleu", paired=True, level=level)
                for n, level in zip(plan, its_levels, strict=True)
            ]
            errors.append((any(map(rejects, looks)), any(map(rules_out_the_truth, looks))))
    rates = 100 * np.reshape(errors, (trials, len(plans), 2)).mean(axis=0)
    return [(float(differences), float(equivalences)) for differences, equivalences in rates]


def one_seed_errors(seed_deviation: float, test: OneSeedTest, trials: int) -> float:
    return percent(
        rejects(compare([_score(baseline[0])], [_score(system[0])], test=test))
        for baseline, system in World(seed_deviation, seeds=(1, 1)).draws(trials)
    )


def print_header(title: str, trials: int, *columns: object) -> None:
    error = 200 * (LEVEL * (1 - LEVEL) / trials) ** 0.5
    print(f"\n{title} ({trials:,} trials; two standard errors at 5% are {error:.1f})\n")
    print_row(*columns)
    print_row("---", *["---:"] * (len(columns) - 1))


def print_row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def print_errors(label: str, by_mix: Sequence[tuple[float, float]]) -> None:
    rates = np.transpose(by_mix)  # (kinds of error, mixes)
    print_row(label, *(f"{row.mean():.1f}% ({row.min():.1f} to {row.max():.1f})" for row in rates))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--trials", type=int, default=TRIALS)
    trials = parser.parse_args().trials
    fewer = max(trials // 4, 1)

    title = f"Errors over {len(MIXES)} mixes of noise: mean (lowest to highest)"
    print_header(title, trials, "Seeds", "False difference", "False equivalence, at most")
    plans = [(2,), (3,), (5,), (12,), LOOKS]
    by_mix = [paired_errors(World(*mix), plans, trials) for mix in MIXES]
    for plan, errors in zip(plans, zip(*by_mix, strict=True), strict=True):
        print_errors(f"{', '.join(map(str, plan))} paired", errors)
    for seeds in ((2, 2), (3, 3), (2, 5)):
        tested = (World(*mix, seeds=seeds).comparisons(trials, paired=False) for mix in MIXES)
        print_errors("{} against {}".format(*seeds), [*map(error_rates, tested)])

    print_header("Power of paired seeds, at a seed deviation of 0.2", fewer, "True effect", 3, 12)
    for effect in (0.33, 0.5, 1.0):
        rates = paired_errors(World(0.2, 0.1, effect), [(3,), (12,)], fewer)
        print_row(effect, *(f"{power:.0f}%" for power, _ in rates))

    deviations = (0, 0.2, 0.4)
    print_header("False differences with one seed, by seed deviation", fewer, "Test", *deviations)
    tests: list[OneSeedTest] = ["randomisation", "sacrebleu-bootstrap"]
    for test in tests:
        print_row(test, *(f"{one_seed_errors(each, test, fewer):.1f}%" for each in deviations))


if __name__ == "__main__":
    main()
