"""Check a GPU's results against the CPU's, and time training on it. Nothing is downloaded.

The exit status is 1 if a check fails. A speed that misses its target is only reported.
"""

import argparse
import logging
from collections.abc import Sequence
from dataclasses import asdict, replace
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from benchmarks.arithmetic import MATRIX_SIDE
from benchmarks.bench import new_plan
from benchmarks.command import Parser, exit_with
from benchmarks.gpu.checks import Check, Checker
from benchmarks.gpu.corpus import generate_dataset
from benchmarks.gpu.eager import EagerTrainer
from benchmarks.machine import describe_machine
from benchmarks.results import Result, markdown_table, results_markdown, verdict, write_report
from benchmarks.rows.training import Race
from mlsctl.errors import MlsctlError
from mlsctl.models.devices import choose_device, default_threads, set_threads
from mlsctl.training.fairseq import engine as fairseq

log = logging.getLogger(__name__)

TARGET_RATIO, TARGET_RATE = 4.0, 500_000


def parse_arguments(words: Sequence[str] | None) -> argparse.Namespace:
    parser = Parser("benchmarks.gpu", __doc__)
    add, add_count = parser.add_argument, parser.add_count
    add("--device", default="cuda", help="cuda or cuda:N; cpu tries the same code without a GPU")
    add("--preset", default="base", help="a Transformer's (%(default)s)")
    add_count("--vocabulary", "entries in the joint dictionary", 32_000)
    add_count("--pairs", "generated training pairs", 100_000)
    add_count("--rounds", "turns for each side", 5)
    add_count("--updates", "training updates in a round", 20)
    return parser.parse_args(words)


def time_training(race: Race) -> Result:
    """Beside fairseq if it runs on the plan's device."""
    try:
        with fairseq.started(race.plan, race.plan.dataset, race.plan.run.folder) as theirs:
            return race.against("fairseq", theirs)
    except MlsctlError as error:
        log.info("%s A plain eager loop is the baseline.", error.cause)
    return race.against("eager loop", EagerTrainer(race.plan))


def measure(arguments: argparse.Namespace, folder: Path) -> tuple[list[Check], Result]:
    preset, device = arguments.preset, arguments.device
    dataset = generate_dataset(folder, arguments.pairs, arguments.vocabulary)
    checks = []
    for check in Checker(folder, dataset, preset, device).checks():
        log.info("%s: %s, at most %s", *check.cells())
        checks.append(check)
    plan = new_plan(folder / "timed", dataset, preset, smoothing="mls", device=device)
    result = time_training(Race(plan, arguments.rounds, arguments.updates))
    return checks, replace(result, title=f"training `{preset}`", target=TARGET_RATIO)


def main(words: Sequence[str] | None = None) -> int:
    arguments = parse_arguments(words)
    device = choose_device(arguments.device)
    if device.type not in MATRIX_SIDE:
        raise MlsctlError(f"This cannot time a device of type {device.type}.", "Use cuda or cpu.")
    set_threads()
    arguments.work.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(dir=arguments.work) as folder:
        checks, result = measure(arguments, Path(folder))
    rate = median(result.ours)
    parts = [
        markdown_table(["check", "difference", "at most"], (check.cells() for check in checks)),
        results_markdown([result]),
        f"The targets are for `base` on an H100: {TARGET_RATIO:g}x the baseline, and "
        f"{TARGET_RATE:,} target tokens/s ({rate:,.0f} here: {verdict(rate >= TARGET_RATE)}).",
    ]
    record = {"checks": [asdict(check) for check in checks], "results": [result.to_json()]}
    machine = describe_machine(device, default_threads())
    print(write_report(arguments.work / "gpu", machine, "\n\n".join(parts), record))
    return 0 if all(check.is_met for check in checks) else 1


if __name__ == "__main__":
    exit_with(main)
