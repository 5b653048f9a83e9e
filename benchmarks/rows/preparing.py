"""From raw text to binarised files with every dictionary, as whole commands."""

from functools import partial

from benchmarks.bench import RECIPE, Bench
from benchmarks.by_hand import ByHand
from benchmarks.processes import run_mlsctl
from benchmarks.results import Result
from benchmarks.timing import alternate, seconds_for
from mlsctl.data.layout import SIDES, VOCABS
from mlsctl.errors import MlsctlError

ROUNDS = 3
TARGET = 2.0


def measure(bench: Bench) -> list[Result]:
    pairs = bench.dataset.pairs["train"]  # Any download is made here, before the clock.
    contenders = {"mlsctl": partial(_mlsctl, bench), "by hand": partial(_by_hand, bench)}
    seconds = alternate(contenders, bench.rounds or ROUNDS, warm_up=False)
    return [
        Result(
            title="`prepare`",
            unit="s",
            kind="time",
            ours=seconds["mlsctl"],
            peer="by hand",
            theirs=seconds["by hand"],
            target=TARGET,
            note=f"{pairs:,} pairs, beside sacremoses, subword-nmt and fairseq-preprocess with "
            "a process for each language and each kind of dictionary. The codes, dictionaries "
            "and binarised files are identical.",
        )
    ]


def _mlsctl(bench: Bench) -> float:
    with bench.scratch() as workspace:
        arguments = ["prepare", RECIPE, *bench.from_arguments]
        return seconds_for(partial(run_mlsctl, arguments, workspace, bench.threads))


def _by_hand(bench: Bench) -> float:
    with bench.scratch() as folder:
        by_hand = ByHand(bench, folder)
        by_hand.unpack()
        seconds = seconds_for(partial(by_hand.prepare, VOCABS))
        _check_identical(bench, by_hand)
    return seconds


def _check_identical(bench: Bench, by_hand: ByHand) -> None:
    layout = bench.dataset.layout
    files = {
        layout.folder / f"codes.{layout.lang(side)}": by_hand.codes(layout.lang(side))
        for side in SIDES
    }
    for vocab in VOCABS:
        ours = bench.dataset.bin_folder(vocab).iterdir()
        files |= {path: by_hand.data_bin(vocab) / path.name for path in ours}
    for path, theirs in files.items():
        if path.read_bytes() != theirs.read_bytes():
            raise MlsctlError(f"{path} differs from the file that was made by hand.")
