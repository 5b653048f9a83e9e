"""A device's results against the CPU's, through the code that trains and decodes real runs."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import Tensor

from benchmarks.bench import new_plan
from benchmarks.processes import run_mlsctl
from benchmarks.results import verdict
from mlsctl.data.dataset import Dataset
from mlsctl.decoding.decode import Member, decode
from mlsctl.decoding.settings import DecodingSettings
from mlsctl.models.devices import default_threads
from mlsctl.models.weights import load_model
from mlsctl.runs.store import Run
from mlsctl.training.batching import load_split
from mlsctl.training.distributed import ProcessGroup
from mlsctl.training.native import NativeEngine
from mlsctl.workspace import Workspace

# Relative differences in the loss and in the gradient. bfloat16 has 8 bits, so 0.4% a rounding.
TOLERANCES = {"fp32": (1e-5, 1e-3), "bf16": (5e-3, 1e-1)}
BATCH_TOKENS, ACCUMULATE = 512, 4
REPEATED_UPDATES, LONGEST = 3, 12
MOST_DIFFERENT_LINES, SCORE_TOLERANCE = 0.1, 1e-3


@dataclass(frozen=True)
class Check:
    title: str
    value: float
    most: float

    @property
    def is_met(self) -> bool:
        return self.value <= self.most  # False if it is not a number.

    def cells(self) -> list[str]:
        return [self.title, f"{self.value:.2g}", f"{self.most:g}: {verdict(self.is_met)}"]


class Step(NamedTuple):
    loss: float
    gradient: Tensor


@dataclass(frozen=True)
class Checker:
    folder: Path
    """The workspace that holds `dataset`."""
    dataset: Dataset
    preset: str
    device: str

    def checks(self) -> Iterator[Check]:
        unmerged = {"micro_batch_tokens": BATCH_TOKENS}
        reference = self._first_step("cpu", "fp32", **unmerged)
        for precision in TOLERANCES:
            step = self._first_step(self.device, precision)
            yield from _compare(f"{precision} against the CPU", step, reference, precision)
        merged = self._first_step(self.device, "fp32", micro_batch_tokens=2**16)
        apart = self._first_step(self.device, "fp32", **unmerged)
        yield from _compare("merged against unmerged batches", merged, apart, "fp32")
        first, second = self._trained("first"), self._trained("second")
        is_different = first.outcome.weights_sha256 != second.outcome.weights_sha256
        yield Check("a `deterministic` run again: other weights", float(is_different), 0)
        yield from self._beam_search(first)

    def _first_step(self, device: str, precision: str, **runtime: Any) -> Step:
        """Without dropout. After one update Adam's first moment is a multiple of the gradient."""
        settings = {"smoothing": "mls", "dropout": 0, "batch_tokens": BATCH_TOKENS}
        runtime |= {"device": device, "precision": precision}
        plan = new_plan(self.folder / "steps", self.dataset, self.preset, **settings, **runtime)
        corpus, engine = (
            load_split(plan.dataset, "train", plan.settings),
            NativeEngine(plan, plan.dataset, ProcessGroup(torch.device(device))),
        )
        totals = engine.update(corpus, corpus.updates(1, ACCUMULATE)[0], 0)
        moments = sorted(engine.optimizer_tensors().items())
        first = [tensor.cpu().flatten() for name, tensor in moments if name.endswith(".exp_avg")]
        return Step(float(totals.loss), torch.cat(first).double())

    def _trained(self, name: str) -> Run:
        """In a process of its own, with dropout, in the device's usual precision."""
        settings = {"deterministic": True, "max_updates": REPEATED_UPDATES, "average": 1}
        settings |= {"beam": 1, "max_len_b": LONGEST}
        arguments = ["train", "--name", name, "--preset", self.preset, "--smoothing", "mls"]
        arguments += [f"--set={key}={json.dumps(value)}" for key, value in settings.items()]
        run_mlsctl([*arguments, "--device", self.device], self.folder, default_threads())
        return Run(Workspace(self.folder), name)

    def _beam_search(self, run: Run) -> Iterator[Check]:
        settings, decoding = run.settings, DecodingSettings(max_len_b=LONGEST)
        model = load_model(settings, *self.dataset.dictionaries(settings.vocab), run.model_file)
        test, _ = self.dataset.binarized("test", settings.vocab)
        sources = [test[line].tolist() for line in range(len(test))]
        expected, found = (
            decode(
                [Member(model.to(device))], sources, decoding, max_positions=settings.max_positions
            )
            for device in ("cpu", self.device)
        )
        pairs = [(ours[0], theirs[0]) for ours, theirs in zip(found, expected, strict=True)]
        gaps = [abs(ours.score - cpu.score) for ours, cpu in pairs if ours.tokens == cpu.tokens]
        different = 1 - len(gaps) / len(pairs)
        yield Check("beam 5 against the CPU: share of other lines", different, MOST_DIFFERENT_LINES)
        yield Check("beam 5 against the CPU: score", max(gaps, default=1), SCORE_TOLERANCE)


def _compare(title: str, found: Step, expected: Step, precision: str) -> Iterator[Check]:
    most_in_loss, most_in_gradient = TOLERANCES[precision]
    gradient = (found.gradient - expected.gradient).norm() / expected.gradient.norm()
    yield Check(f"{title}: loss", abs(found.loss / expected.loss - 1), most_in_loss)
    yield Check(f"{title}: gradient", float(gradient), most_in_gradient)
