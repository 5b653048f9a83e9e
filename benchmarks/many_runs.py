"""Whether listing and reporting stay quick in a workspace of many runs.

    python benchmarks/many_runs.py [--runs 1000] [--keep DIR]

The runs are made without training: real records and scores of made-up translations of 60
sentences. They are the five rows of Table 3, with three seeds, at many learning rates.
"""

import argparse
import os
import subprocess
import sys
import time
from itertools import count, islice
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from unittest import mock

from mlsctl.data.prepare import prepare
from mlsctl.workspace import Workspace

sys.path.insert(0, str(Path(__file__).parents[1]))
from tests.reports.fabrication import LS, LS_VS, MLS, TRANSFORMER, VS, Lab

FEW_RUNS = 5
REPEATS = 3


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
    workspaces = {size: Workspace(folder / f"{size}-runs") for size in (FEW_RUNS, runs)}
    for size, workspace in workspaces.items():
        fill(workspace, size)
    seconds(workspaces[runs], "report --table 3")  # Caches the significance tests.
    targets = [
        ("--help", FEW_RUNS, 0.5),
        ("runs", FEW_RUNS, 0.5),
        ("runs", runs, 2.0),
        ("report --table 3", runs, 5.0),
    ]
    print(f"{'mlsctl':<18}{'runs':>6}{'seconds':>9}{'limit':>7}   (median of {REPEATS})")
    is_quick = True
    for command, size, limit in targets:
        taken = median(seconds(workspaces[size], command) for _ in range(REPEATS))
        print(f"{command:<18}{size:>6}{taken:>9.2f}{limit:>7.1f}")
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
