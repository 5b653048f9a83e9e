"""Projection and loss: time beside their three matrix products, and memory beside fairseq's."""

from functools import partial
from statistics import median

import torch

from benchmarks.arithmetic import matrix_rate
from benchmarks.bench import Bench
from benchmarks.processes import started, worker_command
from benchmarks.results import Result
from benchmarks.timing import alternate

ROUNDS = 5
TOKENS, VOCABULARY, WIDTH = 2048, 32_000, 512
MOST_TIME, MOST_MEMORY = 1.05, 0.25


def measure(bench: Bench) -> list[Result]:
    command, sizes = partial(worker_command, "loss"), (TOKENS, VOCABULARY, WIDTH)
    with (
        started(command("mlsctl", *sizes), bench.threads) as ours,
        started(command("fairseq", *sizes, in_fairseq=True), bench.threads) as theirs,
    ):
        our_memory, their_memory = ours("megabytes"), theirs("megabytes")  # Also the warm-up.
        contenders = {
            "mlsctl": partial(ours, "step"),
            "products": partial(ours, "products"),
            "fairseq": partial(theirs, "step"),
            "GFLOP/s": partial(matrix_rate, torch.device("cpu")),
        }
        seconds = alternate(contenders, bench.rounds or ROUNDS, warm_up=False)
    row = partial(Result, title="projection and loss", kind="cost")
    their_ratio = median(seconds["fairseq"]) / median(seconds["products"])
    return [
        row(
            unit="s",
            ours=seconds["mlsctl"],
            peer="three products",
            theirs=seconds["products"],
            target=MOST_TIME,
            gflops=6 * TOKENS * VOCABULARY * WIDTH / median(seconds["mlsctl"]) / 1e9,
            machine_gflops=median(seconds["GFLOP/s"]),
            note=f"{TOKENS:,} tokens, a vocabulary of {VOCABULARY:,}, width {WIDTH}, with both "
            f"gradients. The products are `torch.mm`'s; fairseq takes {their_ratio:.2f}x them.",
        ),
        row(unit="s", ours=seconds["mlsctl"], peer="fairseq", theirs=seconds["fairseq"]),
        row(
            unit="peak MB",
            ours=[our_memory],
            peer="fairseq",
            theirs=[their_memory],
            target=MOST_MEMORY,
        ),
    ]
