"""What `rerun` prints: the two runs, the verdict, and what differed in their making."""

import shlex

from mlsctl.cli.output import print_line, print_table, print_wrapped
from mlsctl.runs.repetition import Repetition
from mlsctl.runs.summary import summarise

_HASH_SHOWN = 12
_METRICS = ("bleu", "bleu_compound")


def print_repetition(repetition: Repetition) -> None:
    rows = [
        [
            run["name"],
            run["weights_sha256"][:_HASH_SHOWN],
            *(f"{run[metric]:.2f}" if metric in run else "-" for metric in _METRICS),
        ]
        for run in map(summarise, (repetition.original, repetition.repeat))
    ]
    print_table(["Run", "Weights", *_METRICS], rows, left=2)
    print_line()
    print_wrapped(_verdict(repetition))
    for change in repetition.differences:
        print_line(f"  {change}")
    removal = shlex.join(["mlsctl", "remove", repetition.repeat.name])
    print_line(f"\nTo delete the repeat: {removal}", "dim")


def _verdict(repetition: Repetition) -> str:
    if repetition.identical:
        return "The weights are identical" + (", although:" if repetition.differences else ".")
    if not (sittings := repetition.original.sittings()):
        return "The weights differ. The original has no record of its versions and hardware."
    if repetition.differences:
        return "The weights differ. These were not the same throughout:"
    verdict = "The weights differ, although the recorded versions, hardware and threads do not."
    runtime = sittings[-1]["runtime"]
    if runtime["device"] != "cpu" and not runtime.get("deterministic"):
        return f"{verdict} A GPU repeats only runs trained with --set deterministic=true."
    return f"{verdict} Two processors of one kind can still round differently."
