"""A trial: a command is killed several times, then left to end, and must equal an unbroken one."""

import random
import shutil
from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import Path

from benchmarks.faults.commands import Change, Ending, Kill, run
from benchmarks.faults.contents import contents, differences, kind_of, without_timings
from benchmarks.faults.scenarios import Scenario
from mlsctl.runs.store import list_runs
from mlsctl.workspace import Workspace

KILLS_A_TRIAL = 4
# A longer pause between two changes is mostly a worker's imports, which are not worth a kill.
_LONGEST_PAUSE = 1.0


@dataclass(frozen=True)
class Landing:
    """A kill that ended its command."""

    kill: Kill
    last_change: str
    """The kind of file that the command had last turned to."""
    mid_write: bool
    """Whether it left something half written."""


@dataclass
class Trial:
    landings: list[Landing] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)


class Unbroken:
    """What a scenario's command does when it is left alone."""

    def __init__(self, scenario: Scenario, start: Path, home: Path) -> None:
        self.arguments, self.start, self.home = [*scenario.arguments, "--json"], start, home
        shutil.copytree(start, home)
        self.ending = run(home, self.arguments)
        if self.ending.code:
            raise RuntimeError(f"mlsctl {' '.join(self.arguments)} failed:\n{self.ending.err}")
        self.contents = contents(home)


def run_trial(unbroken: Unbroken, home: Path, chance: random.Random, *, fresh: bool) -> Trial:
    """With `fresh`, a new interpreter finishes the work, so its hash seed is another too."""
    shutil.copytree(unbroken.start, home)
    trial = Trial()
    for kill in [*_draw_kills(unbroken.ending.changes, chance), None]:
        ending = run(home, unbroken.arguments, kill, fresh=fresh and not kill)
        trial.problems += [f"`{command}` outlived its command" for command in ending.orphans]
        if not (kill and ending.was_killed):
            break
        mid_write = any(home.rglob("*.partial"))
        trial.landings.append(Landing(kill, kind_of(ending.changes[-1].path), mid_write))
        trial.problems += _wrong_statuses(home)
    trial.problems += _wrong_results(ending, unbroken.ending)
    trial.problems += differences(contents(home), unbroken.contents)
    return trial


def _draw_kills(changes: list[Change], chance: random.Random) -> list[Kill]:
    """Half of the moments are spread evenly over the changes, and half over the working time.

    A command that is run again takes up about where it was, so each counts from the one before.
    """
    pauses = [min(b.when - a.when, _LONGEST_PAUSE) for a, b in pairwise(changes)]
    moments: list[tuple[int, float | None]] = []
    for _ in range(KILLS_A_TRIAL):
        if chance.random() < 0.5:
            moments.append((chance.randrange(len(changes)), None))
        else:
            (change,) = chance.choices(range(len(pauses)), pauses)
            moments.append((change, chance.random() * pauses[change]))
    moments.sort(key=lambda moment: moment[0])
    return [
        Kill(change - passed, delay, whole_group=chance.random() < 0.5)
        for (passed, _), (change, delay) in pairwise([(0, None), *moments])
    ]


def _wrong_statuses(home: Path) -> list[str]:
    statuses = {run.name: run.status for run in list_runs(Workspace(home / "experiments"))}
    return [
        f"the killed run {name} shows as {status}"
        for name, status in statuses.items()
        if status not in ("interrupted", "finished")
    ]


def _wrong_results(ending: Ending, expected: Ending) -> list[str]:
    if ending.code:
        return [f"it ended with status {ending.code}:\n{ending.err}"]
    found, wanted = (without_timings(each.out, "reused") for each in (ending, expected))
    warnings = (line for line in ending.err.splitlines() if line.startswith("Warning"))
    return [
        *(["what it printed differs"] if found != wanted else []),
        *(f"it said: {line}" for line in warnings if line not in expected.err),
    ]
