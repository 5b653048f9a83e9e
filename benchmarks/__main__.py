"""Time mlsctl beside fairseq and CTranslate2 on this machine's CPU, with Multi30k.

It needs Linux, `mlsctl setup fairseq`, and a machine that is doing nothing else.
"""

import argparse
import logging
from collections.abc import Callable
from functools import partial
from pathlib import Path

import torch

from benchmarks.bench import Bench
from benchmarks.command import Parser, exit_with
from benchmarks.machine import describe_machine
from benchmarks.results import Result, results_markdown, write_report
from benchmarks.rows import decoding, loss, preparing, scoring, study, training
from mlsctl.models.devices import default_threads, set_threads
from mlsctl.training.fairseq.install import find_python

log = logging.getLogger(__name__)

ROWS: dict[str, Callable[[Bench], list[Result]]] = {
    **{preset: partial(training.measure, preset=preset) for preset in training.TARGETS},
    "loss": loss.measure,
    "decoding": decoding.measure,
    "prepare": preparing.measure,
    "score": scoring.measure,
    "study": study.measure,
}


def parse_arguments() -> argparse.Namespace:
    parser = Parser("benchmarks", __doc__)
    add, add_count = parser.add_argument, parser.add_count
    add("rows", nargs="*", metavar="ROW", help=f"any of {', '.join(ROWS)}; by default all")
    add("--from", dest="source", type=Path, metavar="DIR", help="has Multi30k's downloads")
    add_count("--rounds", "turns for each side; by default 5, or fewer for long rows")
    add_count("--updates", "training updates in a round; by default a few seconds' worth")
    add_count("--sentences", "test sentences to decode", 1000)
    add_count("--score-lines", "lines of each system to score", 30_000)
    add_count("--study-updates", "updates in each run of the study", 40)
    arguments = parser.parse_args()
    if unknown := [row for row in arguments.rows if row not in ROWS]:
        parser.error(f"there is no row '{unknown[0]}'; choose from {', '.join(ROWS)}")
    return arguments


def main() -> None:
    arguments = parse_arguments()
    find_python()
    bench = Bench(
        folder=arguments.work.resolve(),
        source_folder=arguments.source,
        threads=default_threads(),
        rounds=arguments.rounds,
        updates=arguments.updates,
        sentences=arguments.sentences,
        score_lines=arguments.score_lines,
        study_updates=arguments.study_updates,
    )
    set_threads(bench.threads)
    machine, stem = describe_machine(torch.device("cpu"), bench.threads), bench.folder / "results"
    results: list[Result] = []
    for row in arguments.rows or ROWS:
        log.info("Measuring %s.", row)
        results += ROWS[row](bench)
        # After every row, so that one that fails does not lose the others.
        record = {"results": [result.to_json() for result in results]}
        text = write_report(stem, machine, results_markdown(results), record)
    print(text)
    log.info("Written to %s.md and .json", stem)


if __name__ == "__main__":
    exit_with(main)
