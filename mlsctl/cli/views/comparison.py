"""What `compare` prints."""

from collections.abc import Sequence
from typing import Any

from mlsctl.cli.output import print_json, print_line, print_table
from mlsctl.cli.views.runs import print_counts
from mlsctl.cli.views.scores import print_comparisons, print_scores, print_signatures, scores_json
from mlsctl.runs.comparison import RunComparison, reported_evaluation
from mlsctl.runs.evaluation import Evaluation
from mlsctl.runs.identity import format_value
from mlsctl.runs.store import Run


def show_comparisons(
    baseline: Run, results: Sequence[RunComparison], split: str, as_json: bool
) -> None:
    evaluation = reported_evaluation(baseline, split)
    evaluations = {baseline.name: evaluation} | {r.run.name: r.evaluation for r in results}
    scores = {name: {m: each.score(m) for m in each.values} for name, each in evaluations.items()}
    for result in results:  # The cells are the scores that were tested.
        for first, second in result.scores:
            scores[baseline.name][first.metric] = first
            scores[result.run.name][second.metric] = second
    if as_json:
        runs = [_result_json(baseline, r, split) | scores_json(scores[r.run.name]) for r in results]
        base = _scores_json(baseline, evaluation) | scores_json(scores[baseline.name])
        print_json({"baseline": base, "runs": runs})
        return
    print_scores(scores, heading="Run", title=f"{baseline.record.data.name}, {split}")
    print_counts(evaluations, by_run=True)
    print_line()
    _print_differences(results)
    print_line()
    print_comparisons(baseline.name, {result.run.name: result.tests for result in results})
    print_line()
    print_signatures(*scores.values())


def _print_differences(results: Sequence[RunComparison]) -> None:
    rows = [
        ["" if index else result.run.name, key, *(format_value(key, value) for value in values)]
        for result in results
        for index, (key, values) in enumerate(result.differences.items())
    ]
    if rows:
        print_table(["Run", "Setting", "Baseline", "This run"], rows, title="What differs", left=4)
    else:
        print_line("The settings and data are the same.")


def _scores_json(run: Run, evaluation: Evaluation) -> dict[str, Any]:
    return {"name": run.name, "label": run.record.label, **evaluation.to_json()}


def _result_json(baseline: Run, result: RunComparison, split: str) -> dict[str, Any]:
    test_set = f"{baseline.record.data.name}/{split}"
    return _scores_json(result.run, result.evaluation) | {
        "differences": {
            key: {"baseline": before, "run": after}
            for key, (before, after) in result.differences.items()
        },
        "comparisons": [test.to_json(baseline.name, test_set) for test in result.tests],
    }
