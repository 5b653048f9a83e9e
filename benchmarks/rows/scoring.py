"""Two systems' files to a tested table, as whole commands, beside sacreBLEU on the same metrics."""

import json
import math
import random
from functools import partial
from pathlib import Path
from typing import Any

from benchmarks.bench import Bench
from benchmarks.processes import run, worker_command
from benchmarks.results import Result
from benchmarks.timing import alternate
from mlsctl.errors import MlsctlError
from mlsctl.files import write_text

ROUNDS = 1
_CHANGED_WORDS = {"ref.en": 0.0, "a.en": 0.3, "b.en": 0.28}


def measure(bench: Bench) -> list[Result]:
    sentences = list(bench.dataset.sentences("valid", "target", "plain"))
    reports: dict[str, list[dict[str, Any]]] = {"mlsctl": [], "sacrebleu": []}

    def seconds(tool: str, files: list[Path]) -> float:
        report = json.loads(run(worker_command("score", tool, *files), threads=1))
        reports[tool].append(report)
        return report["seconds"]

    with bench.scratch() as folder:
        files = _write_files(folder, sentences, bench.score_lines)
        contenders = {tool: partial(seconds, tool, files) for tool in reports}
        times = alternate(contenders, bench.rounds or ROUNDS, warm_up=False)
    ours, theirs = reports.values()
    for metric, values in theirs[0]["values"].items():
        if not all(map(math.isclose, values, ours[0]["values"][metric])):
            raise MlsctlError(f"{metric} differs from sacreBLEU's.")
    row = partial(Result, title="`score`", peer="sacreBLEU")
    return [
        row(
            unit="CPU s",
            kind="time",
            ours=times["mlsctl"],
            theirs=times["sacrebleu"],
            target=1.0,
            note=f"{bench.score_lines:,} lines of two systems, and the five metrics of text, "
            "with equal values. Only mlsctl's figures include the significance tests.",
        ),
        row(
            unit="peak MB",
            kind="cost",
            ours=[report["megabytes"] for report in ours],
            theirs=[report["megabytes"] for report in theirs],
        ),
    ]


def _write_files(folder: Path, sentences: list[str], count: int) -> list[Path]:
    """Two captions make a line as long as one of news. A system changes some of its words."""
    generator, words = random.Random(1), " ".join(sentences).split()
    lines = [" ".join(generator.sample(sentences, 2)).split() for _ in range(count)]
    for name, share in _CHANGED_WORDS.items():
        changed = (
            " ".join(generator.choice(words) if generator.random() < share else w for w in line)
            for line in lines
        )
        write_text(folder / name, "".join(f"{line}\n" for line in changed))
    return [folder / name for name in _CHANGED_WORDS]
