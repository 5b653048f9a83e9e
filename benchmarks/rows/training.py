"""Target tokens a second in training steps, beside fairseq-train on the same batches."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain, count, islice
from statistics import median
from typing import Protocol

import numpy as np
import torch

from benchmarks.arithmetic import matrix_rate, training_flops, wait_for
from benchmarks.bench import Bench, new_plan
from benchmarks.results import Result
from benchmarks.timing import alternate, seconds_for
from mlsctl.models.devices import has_bf16
from mlsctl.runs.plan import Plan
from mlsctl.training.batching import BatchedSplit, Indices, load_split
from mlsctl.training.distributed import ProcessGroup
from mlsctl.training.fairseq import engine as fairseq
from mlsctl.training.native import NativeEngine

ROUNDS = 5
UPDATES_A_ROUND = {"tiny": 16, "small": 4, "base": 2}
TARGETS = {"tiny": 2.1, "small": 1.7, "base": 1.4}
BF16_TARGET = 3.0

Update = Sequence[Indices]


class Contender(Protocol):
    def update(self, corpus: BatchedSplit, batches: Update, updates_done: int) -> object: ...


def measure(bench: Bench, preset: str) -> list[Result]:
    """A CPU with bf16 also gets that beside fairseq's default, and at equal precision."""
    rows: list[tuple[str, str, float | None]] = [("fp32", "fp32", TARGETS[preset])]
    if has_bf16(torch.device("cpu")):
        rows += [("bf16", "fp32", BF16_TARGET), ("bf16", "bf16", None)]
    return [replace(_race(bench, preset, ours, theirs), target=aim) for ours, theirs, aim in rows]


def _race(bench: Bench, preset: str, our_precision: str, their_precision: str) -> Result:
    with bench.scratch() as folder:
        settings = {"smoothing": "mls", "accumulate": 1, "device": "cpu", "threads": bench.threads}
        ours, plan = (
            new_plan(folder, bench.dataset, preset, precision=precision, **settings)
            for precision in (our_precision, their_precision)
        )
        race = Race(ours, bench.rounds or ROUNDS, bench.updates or UPDATES_A_ROUND[preset])
        with fairseq.started(plan, plan.dataset, plan.run.folder) as theirs:
            result = race.against("fairseq" + " in bf16" * (their_precision == "bf16"), theirs)
    return replace(result, title=f"training `{preset}`" + " in bf16" * (our_precision == "bf16"))


@dataclass(frozen=True)
class Race:
    """Both sides make a run's first updates, in its order. One round comes before the clock."""

    plan: Plan
    rounds: int
    updates_a_round: int

    def against(self, peer: str, theirs: Contender) -> Result:
        plan, device = self.plan, torch.device(self.plan.runtime.device)
        corpus = load_split(plan.dataset, "train", plan.settings)
        epochs = (corpus.updates(epoch, plan.settings.accumulate) for epoch in count(1))
        updates = list(
            islice(chain.from_iterable(epochs), (1 + self.rounds) * self.updates_a_round)
        )
        dtype = torch.bfloat16 if plan.runtime.precision == "bf16" else torch.float32
        contenders: Mapping[str, Callable[[], float]] = {
            "mlsctl": self._contender(
                NativeEngine(plan, plan.dataset, ProcessGroup(device)), corpus, updates
            ),
            peer: self._contender(theirs, corpus, updates),
            "GFLOP/s": lambda: matrix_rate(device, dtype),
        }
        rates = alternate(contenders, self.rounds)
        flops = self._flops_a_token(updates[self.updates_a_round :])
        return Result(
            title="training",
            unit="target tokens/s",
            kind="rate",
            ours=rates["mlsctl"],
            peer=peer,
            theirs=rates[peer],
            gflops=flops * median(rates["mlsctl"]) / 1e9,
            machine_gflops=median(rates["GFLOP/s"]),
            note=f"{plan.settings.label} in {plan.runtime.precision}, {self.rounds} round(s) of "
            f"{self.updates_a_round} update(s) of up to "
            f"{plan.settings.batch_tokens * plan.settings.accumulate:,} tokens; "
            f"{flops / 1e6:,.1f} MFLOP a target token.",
        )

    def _contender(
        self, trainer: Contender, corpus: BatchedSplit, updates: Sequence[Update]
    ) -> Callable[[], float]:
        remaining = enumerate(updates)

        def train(chosen: Sequence[tuple[int, Update]]) -> None:
            for done, batches in chosen:
                trainer.update(corpus, batches, done)
            wait_for(torch.device(self.plan.runtime.device))

        def tokens_a_second() -> float:
            chosen = list(islice(remaining, self.updates_a_round))
            tokens = sum(corpus.count_tokens(*batches) for _, batches in chosen)
            return tokens / seconds_for(lambda: train(chosen))

        return tokens_a_second

    def _flops_a_token(self, updates: Sequence[Update]) -> float:
        dataset, settings = self.plan.dataset, self.plan.settings
        pairs = np.concatenate(list(chain.from_iterable(updates)))
        source, target = (
            side.lengths[pairs] for side in dataset.binarized("train", settings.vocab)
        )
        vocabulary = len(dataset.dictionaries(settings.vocab)[1])
        return training_flops(settings, vocabulary, source, target) / int(target.sum())
