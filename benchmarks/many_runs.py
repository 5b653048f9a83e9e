"""Whether listing and reporting stay quick in a workspace of many runs.

    python benchmarks/many_runs.py [--runs 1000] [--keep DIR]

The runs are made without training: real records and scores of made-up translations of 60
sentences. They are the five rows of Table 3, with three seeds, at many learning rates.

`compare` tables 10 arms of 10 seeds, each with the statistics of 3,500 sentences: those of the 60,
drawn with replacement. It does not read their text.
"""

import argparse
import os
import subprocess
import sys
import time
from dataclasses import replace
from itertools import count, islice
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from unittest import mock

import numpy as np

from mlsctl.data.prepare import prepare
from mlsctl.metrics.base import Score
from mlsctl.runs.store import run_names
from mlsctl.workspace import Workspace

sys.path.insert(0, str(Path(__file__).parents[1]))
from tests.reports import fabrication
from tests.reports.fabrication import LS, LS_VS, MLS, TRANSFORMER, VS, Lab

FEW_RUNS = 5
REPEATS = 3
ARMS, SEEDS, SENTENCES = 10, 10, 3500


def fill(workspace: Workspace, runs: int) -> None:
    if workspace.root.exists():
        return
    prepare(workspace, "demo", overrides={"generate": {"train": 400}, "merges": 200})
    grid = (
        (variant, 0.2 + 0.02 * ((row + group) % 7), 0.001 + 1e-5 * group, seed)
        for group in count()
        for seed in (1, 2, 3)
        for row, variant in enumerate((TRANSFORMER, VS, LS, LS_VS, MLS))
    )
    with mock.patch("os.fsync"):  # Syncing would be most of the time taken.
        for variant, errors, lr, seed in islice(grid, runs):
            Lab(workspace).run(variant, errors, lr=lr, seed=seed)


def fill_arms(workspace: Workspace) -> None:
    if workspace.root.exists():
        return
    prepare(workspace, "demo", overrides={"generate": {"train": 400}, "merges": 200})
    lines = np.random.default_rng(0).integers(fabrication.SENTENCES, size=SENTENCES)
    outputs = fabrication.outputs

    def longer(split: str, errors: float, luck: int) -> tuple[object, dict[str, Score]]:
        translations, scores = outputs(split, errors, luck)
        return translations, {
            m: replace(s, statistics=s.statistics[lines]) for m, s in scores.items()
        }

    with mock.patch("os.fsync"), mock.patch.object(fabrication, "outputs", longer):
        for arm in range(ARMS):
            Lab(workspace).seeds(LS_VS, 0.3 + 0.001 * arm, SEEDS, dropout=arm / 20)


def seconds(workspace: Workspace, command: str) -> float:
    places = {"MLSCTL_WORKSPACE": workspace.root, "MLSCTL_CACHE": workspace.root.parent / "cache"}
    started = time.perf_counter()
    subprocess.run(
        [sys.executable, "-m", "mlsctl", *command.split()],
        env=os.environ | {name: str(path) for name, path in places.items()},
        capture_output=True,
        check=True,
    )
    return time.perf_counter() - started


def measure(folder: Path, runs: int) -> bool:
    few, many, arms = (Workspace(folder / f"{name}-runs") for name in (FEW_RUNS, runs, "arms-of"))
    fill(few, FEW_RUNS)
    fill(many, runs)
    fill_arms(arms)
    targets = [
        ("--help", few, 0.5),
        ("runs", few, 0.5),
        ("runs", many, 2.0),
        ("report --table 3", many, 5.0),
        ("compare --by dropout", arms, 5.0),
    ]
    print(f"{'mlsctl':<22}{'runs':>6}{'seconds':>9}{'limit':>7}   (median of {REPEATS})")
    is_quick = True
    for command, workspace, limit in targets:
        taken = median(seconds(workspace, command) for _ in range(REPEATS))
        print(f"{command:<22}{len(run_names(workspace)):>6}{taken:>9.2f}{limit:>7.1f}")
        is_quick &= taken < limit
    return is_quick


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--runs", type=int, default=1000)
    parser.add_argument("--keep", type=Path, help="Make the workspaces here, or reuse them.")
    arguments = parser.parse_args()
    with TemporaryDirectory() as scratch:
        is_quick = measure(arguments.keep or Path(scratch), arguments.runs)
    sys.exit(0 if is_quick else "A command took longer than its limit.")


if __name__ == "__main__":
    main()
