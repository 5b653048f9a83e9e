"""The fault campaign: SIGKILL at random moments, each time followed by the same command.

    python -m benchmarks.faults [--seed N] [--trials N] [--keep DIR] [COMMAND ...]

It exits with 1 unless every trial ends with an unbroken command's files and results. It needs
Linux, and reaches nothing but a server of its own on loopback.
"""

import argparse
import importlib
import os
import random
import shutil
import signal
import sys
import tempfile
from collections import Counter
from pathlib import Path

from benchmarks.faults.commands import adopt_orphans
from benchmarks.faults.scenarios import Scenario, scenarios, serving
from benchmarks.faults.trials import Trial, Unbroken, run_trial

COMMANDS = [
    "prepare",
    "train",
    "train-on-two",
    "train-end",
    "evaluate",
    "diagnose",
    "reproduce",
    "reproduce-end",
]
_FRESH_TRIAL = 2
# Commands are forked from this process, so these are imported once and not at each of them.
_IMPORTED_ONCE = [
    "mlsctl.data.prepare",
    "mlsctl.data.transfer",
    "mlsctl.reports.page.html",
    "mlsctl.runs.diagnosis.diagnose",
    "mlsctl.runs.train",
    "filelock",
    "sacremoses",
    "sklearn.feature_extraction.text",
    "sklearn.linear_model",
]


class Campaign:
    def __init__(self, folder: Path, plan: dict[str, Scenario], keep: Path | None) -> None:
        self._folder, self._plan, self._keep = folder, plan, keep
        self._unbroken: dict[str, Unbroken] = {}
        self._empty_home = folder / "empty"
        (self._empty_home / "tmp").mkdir(parents=True)

    def trials(self, name: str, seed: int, count: int | None) -> list[Trial]:
        trials = []
        for number in range(1, (count or self._plan[name].trials) + 1):
            label = f"{name}-{seed}-{number}"
            home = self._folder / label
            chance, fresh = random.Random(label), number == _FRESH_TRIAL
            trials.append(trial := run_trial(self._reference(name), home, chance, fresh=fresh))
            print(f"{label}: {len(trial.landings)} kills", *trial.problems, sep="\n  ", flush=True)
            if trial.problems and self._keep:
                shutil.copytree(home, self._keep / label)
                shutil.copytree(self._reference(name).home, self._keep / f"{label}-unbroken")
            shutil.rmtree(home)
        return trials

    def _reference(self, name: str) -> Unbroken:
        if name not in self._unbroken:
            scenario = self._plan[name]
            start = self._reference(scenario.after).home if scenario.after else self._empty_home
            self._unbroken[name] = Unbroken(scenario, start, self._folder / name)
        return self._unbroken[name]


def print_summary(results: dict[str, list[Trial]]) -> None:
    rows = results | {"all": [trial for trials in results.values() for trial in trials]}
    print("\n| Command | Trials | Kills | At a change | Top process only | Mid-write | Failed |")
    print("|---|--:|--:|--:|--:|--:|--:|")
    for name, trials in rows.items():
        landings = [landing for trial in trials for landing in trial.landings]
        counts = [
            len(trials),
            len(landings),
            sum(landing.kill.delay is None for landing in landings),
            sum(not landing.kill.whole_group for landing in landings),
            sum(landing.mid_write for landing in landings),
            sum(bool(trial.problems) for trial in trials),
        ]
        print("|", " | ".join(map(str, [name, *counts])), "|")
    print("\nWhat the killed command had last turned to:")
    for name, trials in rows.items():
        kinds = Counter(landing.last_change for trial in trials for landing in trial.landings)
        print(f"  {name}:", ", ".join(f"{kind} {count}" for kind, count in kinds.most_common()))
    print(f"\n{sum(os.times()[:4]) / 60:.1f} CPU-minutes")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("commands", nargs="*", metavar="COMMAND", help=", ".join(COMMANDS))
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--trials", type=int, help="for each command")
    parser.add_argument("--keep", type=Path, metavar="DIR", help="copy failed trials here")
    options = parser.parse_args()
    if unknown := set(options.commands) - set(COMMANDS):
        parser.error(f"there is no campaign for {min(unknown)}")
    os.environ.update(OMP_NUM_THREADS="1", MKL_NUM_THREADS="1")  # A fork loses a pool's threads.
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    for module in _IMPORTED_ONCE:
        importlib.import_module(module)
    adopt_orphans()
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # So that it ends its command too.
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name).resolve()
        (inputs := folder / "inputs").mkdir()
        with serving(inputs) as address:
            campaign = Campaign(folder, scenarios(inputs, address), options.keep)
            results = {
                command: campaign.trials(command, options.seed, options.trials)
                for command in options.commands or COMMANDS
            }
    print_summary(results)
    sys.exit(any(trial.problems for trials in results.values() for trial in trials))


if __name__ == "__main__":
    main()
