"""Four runs from raw text to a table, beside the same by hand in fairseq, one after another."""

import json
import sys
from collections import defaultdict
from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import mean
from typing import Any

from benchmarks.bench import RECIPE, Bench, new_plan
from benchmarks.by_hand import ByHand
from benchmarks.processes import run, run_fairseq, run_mlsctl, worker_command
from benchmarks.results import Result
from benchmarks.timing import alternate, seconds_for
from mlsctl.files import write_text
from mlsctl.runs.plan import Plan
from mlsctl.runs.store import list_runs
from mlsctl.training.fairseq.to_fairseq import PRIOR_FILE, train_arguments, write_prior
from mlsctl.training.priors import smoothing_prior
from mlsctl.workspace import Workspace

ROUNDS = 1
TARGET = 2.5
PRESET, VARIANTS, SEEDS = "tiny", {"LS+VS": "ls", "MLS": "mls"}, (1, 2)
# A model with so little training may never end a sentence. Real ones have about 14 subwords.
LONGEST = 16


def measure(bench: Bench) -> list[Result]:
    study = _Study(bench)
    contenders = {"mlsctl": study.by_mlsctl, "fairseq": study.by_hand}
    rounds = bench.rounds or ROUNDS
    seconds = alternate(contenders, rounds, warm_up=False)
    steps = ", ".join(f"{step} {total / rounds:.0f} s" for step, total in study.steps.items())
    return [
        Result(
            title="a four-run study",
            unit="s",
            kind="time",
            ours=seconds["mlsctl"],
            peer="fairseq",
            theirs=seconds["fairseq"],
            target=TARGET,
            note=f"`{PRESET}`, {' and '.join(VARIANTS)} with {len(SEEDS)} seeds, "
            f"{bench.study_updates} updates a run, beam 5 to at most {LONGEST} subwords. By hand: "
            f"{steps}. mlsctl also decodes the validation set and writes a page. A test "
            f"translation has {mean(study.words['mlsctl']):.1f} words on average, and "
            f"{mean(study.words['fairseq']):.1f} by hand.",
        )
    ]


class _Study:
    def __init__(self, bench: Bench) -> None:
        self._bench, self._dataset = bench, bench.dataset
        self._settings: dict[str, Any] = {"max_updates": bench.study_updates, "max_len_b": LONGEST}
        self._settings["device"] = "cpu"
        self.steps: dict[str, float] = defaultdict(float)
        """The seconds of each step by hand, over all rounds."""
        self.words: dict[str, list[int]] = defaultdict(list)
        """The length of each translation, which shows whether both sides had as much to do."""

    def by_mlsctl(self) -> float:
        study = {"data": RECIPE, "preset": PRESET, "variants": list(VARIANTS), "seeds": SEEDS}
        with self._bench.scratch() as folder:
            write_text(folder / "study.yaml", json.dumps(study | {"settings": self._settings}))
            arguments = ["reproduce", folder / "study.yaml", *self._bench.from_arguments]
            seconds = seconds_for(partial(run_mlsctl, arguments, folder, self._bench.threads))
            for evaluation in filter(
                None, (each.reported() for each in list_runs(Workspace(folder)))
            ):
                best = (line.translations[0].tokenized for line in evaluation.lines())
                self.words["mlsctl"] += [len(text.split()) for text in best]
        return seconds

    def by_hand(self) -> float:
        before = sum(self.steps.values())
        with self._bench.scratch() as folder:
            data = ByHand(self._bench, folder)
            data.unpack()
            self._timed("preprocess", partial(data.prepare, ["shared"]))
            outputs = [
                self._one_run(self._plan(folder, smoothing, seed), data.data_bin("shared"))
                for smoothing in VARIANTS.values()
                for seed in SEEDS
            ]
            score = [sys.executable, "-m", "sacrebleu", data.text("tok", "test", self._dataset.tgt)]
            score += ["-i", *outputs, "--tokenize=none", "--paired-ar", "--format=text"]
            self._timed("score", partial(run, score, self._bench.threads))
        return sum(self.steps.values()) - before

    def _plan(self, folder: Path, smoothing: str, seed: int) -> Plan:
        return new_plan(
            folder, self._dataset, PRESET, smoothing=smoothing, seed=seed, **self._settings
        )

    def _one_run(self, plan: Plan, data_bin: Path) -> Path:
        """Its translation of the test set."""
        threads, folder = self._bench.threads, plan.run.folder
        prior, model, output = folder / PRIOR_FILE, folder / "average.pt", folder / "test.txt"
        write_prior(
            prior, plan.dataset, plan.settings, smoothing_prior(plan.dataset, plan.settings)
        )
        train = [*train_arguments(plan, plan.dataset, data_bin, prior), "--save-dir", folder]
        self._timed("train", partial(run_fairseq, "train", train, threads))
        average = worker_command("average", folder, plan.settings.average, model, in_fairseq=True)
        self._timed("average", partial(run, average, threads))
        generate = [data_bin, "--path", model, "--cpu", "--beam=5", "--batch-size=64"]
        generate += [f"--max-len-b={LONGEST}", "--remove-bpe", "--results-path", folder]
        self._timed("generate", partial(run_fairseq, "generate", generate, threads))
        lines = _translations(folder / "generate-test.txt")
        self.words["fairseq"] += [len(line.split()) for line in lines]
        write_text(output, "".join(f"{line}\n" for line in lines))
        return output

    def _timed(self, step: str, work: Callable[[], object]) -> None:
        self.steps[step] += seconds_for(work)


def _translations(log: Path) -> list[str]:
    lines = log.read_text(encoding="utf-8").splitlines()
    rows = [line.removeprefix("H-").split("\t") for line in lines if line.startswith("H-")]
    return [text for _, _, text in sorted(rows, key=lambda row: int(row[0]))]
