"""Runs and their evaluations on the terminal."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from rich.filesize import decimal

from mlsctl.cli.output import print_fields, print_line, print_table, print_wrapped
from mlsctl.errors import MlsctlError
from mlsctl.progress import duration
from mlsctl.runs.evaluation import Evaluation
from mlsctl.runs.identity import format_value
from mlsctl.runs.store import Run
from mlsctl.studies.pending import pending_studies
from mlsctl.workspace import Workspace

if TYPE_CHECKING:
    from mlsctl.training.settings import TrainingSettings

LISTED_METRICS = ("bleu", "bleu_compound")
_EPOCHS_SHOWN = 10
_SETTINGS_SHOWN = 6


def print_runs(summaries: Sequence[dict[str, Any]]) -> None:
    differences = _differences(summaries)
    keys = list(dict.fromkeys(key for each in differences for key in each))
    shown, others = keys[:_SETTINGS_SHOWN], keys[_SETTINGS_SHOWN:]
    rows = [
        [
            *(run[key] for key in ("name", "label", "status")),
            *(values.get(key, "-") for key in shown),
            *(_number(run.get(metric)) for metric in LISTED_METRICS),
            _count(run.get("reached_limit")),
            decimal(run["disk_bytes"]),
        ]
        for run, values in zip(summaries, differences, strict=True)
    ]
    header = ["Run", "Variant", "Status", *shown, *LISTED_METRICS, "At limit", "Disk"]
    print_table(header, rows, left=3)
    if others:
        print_line()
        print_wrapped(f"They also differ in {', '.join(others)}. Name fewer runs, or add --json.")


def _differences(summaries: Sequence[dict[str, Any]]) -> list[dict[str, str]]:
    """What tells the runs apart, beyond their variants' names."""
    refs = [f"{run['data']}@{run['data_version']}" for run in summaries]
    datasets = [run["data"] for run in summaries]
    if len(set(datasets)) < len(set(refs)):
        datasets = refs
    named = {"smoothing", "vocab", "loss"}
    if len({run["alpha"] for run in summaries if run["smoothing"] != "none"}) < 2:
        named.add("alpha")
    is_mixed = len(set(datasets)) > 1
    return [
        ({"data": dataset} if is_mixed else {})
        | {
            key: format_value(key, value)
            for key, value in run["differs"].items()
            if key not in named and value is not None
        }
        for run, dataset in zip(summaries, datasets, strict=True)
    ]


def print_pending(workspace: Workspace) -> None:
    """How far each unfinished study is, and the runs that it has yet to start."""
    for study in pending_studies(workspace):
        counts = Counter(study.statuses.values())
        parts = [f"{counts.pop('finished', 0)} of {len(study.statuses)} runs finished"]
        parts += [f"{count} {status}" for status, count in counts.items()]
        print_line(f"\nStudy {study.name}: {', '.join(parts)}", "bold")
        for name, status in study.statuses.items():
            if status != "finished":
                print_line(f"  {name}  {status}{_epochs_done(Run(workspace, name))}")


def _epochs_done(run: Run) -> str:
    with suppress(MlsctlError, OSError):
        if run.exists:
            return f", {len(run.history.validations())} of {run.settings.epochs} epochs done"
    return ""


def print_run(run: Run) -> None:
    print_fields(_facts(run), title=run.name)
    print_line()
    print_settings(run.settings)
    if run.history.validations():
        print_line()
        _print_validations(run)
    if run.evaluations():
        print_line()
        _print_all_evaluations(run)
    print_line(f"\nFolder: {run.folder}")


def print_settings(settings: "TrainingSettings") -> None:
    """As `--set` takes them, wrapped between settings."""
    values = settings.model_dump(exclude=set(settings.unused_keys))
    written = (f"{key}={format_value(key, value)}" for key, value in values.items())
    print_line("Settings", "bold")
    print_wrapped(" ".join(written))


def print_evaluation(run: Run, evaluation: Evaluation) -> None:
    print_evaluations({evaluation.key: evaluation}, "Evaluation", title=run.name)
    print_line(f"Translations: {evaluation.text_file}")


def reported_evaluations(run: Run) -> dict[str, Evaluation]:
    return {split: each for split in run.outcome.reported if (each := run.reported(split))}


def print_evaluations_of_runs(evaluations: Sequence[Evaluation]) -> None:
    """One table. What all its rows have in common stands in the title."""
    facts = {
        "Run": [each.run.name for each in evaluations],
        "Checkpoint": [each.record["checkpoint"] for each in evaluations],
        "Decoding": [each.record["decoding_label"] for each in evaluations],
        "Test set": [each.record["split"] for each in evaluations],
    }
    varied = {heading: values for heading, values in facts.items() if len(set(values)) > 1}
    title = ", ".join(values[0] for heading, values in facts.items() if heading not in varied)
    widths = [max(map(len, values)) for values in varied.values()]
    heading, *names = (
        "  ".join(map(str.ljust, row, widths)).rstrip()
        for row in (varied, *zip(*varied.values(), strict=True))
    )
    print_evaluations(dict(zip(names, evaluations, strict=True)), heading, title=title)


def print_evaluations(
    evaluations: dict[str, Evaluation], heading: str, title: str = "", notes: Sequence[str] = ()
) -> None:
    """A row for each, and for each direction of a multilingual one; then the signatures."""
    from mlsctl.cli.views.scores import Scores, print_scores, print_signatures

    rows: dict[str, Scores] = {}
    for name, evaluation in evaluations.items():
        if not evaluation.has_statistics:
            rows[name] = evaluation.recorded_scores()
            continue
        for part in (None, *evaluation.parts):
            scores = {metric: evaluation.score(metric, part) for metric in evaluation.values}
            rows[f"{name} {part or ''}".strip()] = scores
    print_scores(rows, heading, title)
    _print_counts(evaluations)
    for note in notes:
        print_line(note, "dim")
    print_line()
    print_signatures(*rows.values())


def _print_counts(evaluations: Mapping[str, Evaluation]) -> None:
    """What a reader of these scores has to know: outputs cut short, and pairs seen in training."""
    at_limit, overlap = {}, {}
    has_one_dataset = len({each.run.record.data.sha256 for each in evaluations.values()}) == 1
    for name, evaluation in evaluations.items():
        run, split = evaluation.run, evaluation.record["split"]
        pairs = evaluation.pairs
        at_limit[" ".join(name.removesuffix(" *").split())] = evaluation.count_at_limit, pairs
        place = split if has_one_dataset else f"{split} for {run.record.data.ref}"
        overlap[place] = run.overlap(split), pairs
    print_counted("Outputs that reached the length limit", at_limit)
    print_counted("Pairs that are also in the training text", overlap)


def print_counted(title: str, counts: Mapping[str, tuple[int | None, int]]) -> None:
    """Each name's count out of its total. Those with none are left out."""
    some = [
        f"{name} unknown" if count is None else f"{name} {count:,} of {total:,}"
        for name, (count, total) in counts.items()
        if count != 0
    ]
    if some and len(some) < len(counts):
        some.append("otherwise 0")
    print_wrapped(f"{title}: {'; '.join(some) or 0}.")


def _print_all_evaluations(run: Run) -> None:
    from mlsctl.runs.diagnosis.records import Diagnostics

    reported, evaluations = set(run.outcome.reported.values()), run.evaluations()
    folded = Diagnostics(run).evaluation_keys() - reported
    shown = {e.key + " *" * (e.key in reported): e for e in evaluations if e.key not in folded}
    notes = ["* Used in reports."] if reported else []
    if more := len(evaluations) - len(shown):
        notes.append(f"And {more} more from `mlsctl diagnose`, which --json lists.")
    print_evaluations(shown, "Evaluation", notes=notes)


def _facts(run: Run) -> Iterator[tuple[str, str]]:
    record, outcome = run.record, run.outcome
    yield "Variant", record.label
    yield "Status", run.status + (f": {outcome.error}" if outcome.error else "")
    yield "Data", record.data.ref + (" (a sample)" if record.data.is_sample else "")
    origins = {
        "Preset": record.preset,
        "Fine-tuned from": record.init and f"{record.init.name} (on {record.init.data})",
        "Continues": record.continues,
        "Imported from": record.imported_from,
        "From the bundle": run.from_bundle and run.from_bundle["file"],
    }
    yield from ((name, value) for name, value in origins.items() if value)
    if outcome.weights_sha256:
        yield "Model", describe_model(run)
        yield "Weights", outcome.weights_sha256
    for attempt in run.attempts():
        runtime, versions = attempt["runtime"], attempt["versions"]
        how = f"{runtime['threads']} thread(s), {runtime['precision']}, torch {versions['torch']}"
        yield "Trained on", f"{runtime['devices']} x {attempt['hardware']}, {how}"


def describe_model(run: Run) -> str:
    outcome = run.outcome
    parts = [f"{outcome.parameters:,} parameters"]
    if outcome.training_seconds:
        parts.append(f"{outcome.epochs} epoch(s) in {duration(outcome.training_seconds)}")
        parts.append(f"{outcome.tokens_per_second:,.0f} tokens/s")
    return ", ".join(parts)


def _print_validations(run: Run) -> None:
    from mlsctl.training.history import perplexity

    averaged, all_rows = run.outcome.averaged_epochs, run.history.validations()
    has_bleu = any(row.bleu is not None for row in all_rows)
    logged = run.history.logged_by_epoch()
    rows = [
        [
            f"{row.epoch}{' (averaged)' * (row.epoch in averaged)}",
            f"{row.update:,}",
            f"{row.loss:.3f}",
            f"{perplexity(row.nll):.2f}",
            *[_number(row.bleu)] * has_bleu,
            *(
                f"{means[row.epoch]:.4g}" if row.epoch in means else "-"
                for means in logged.values()
            ),
        ]
        for row in all_rows
        if row.epoch in averaged or row in all_rows[-_EPOCHS_SHOWN:]
    ]
    header = ["Epoch", "Update", "Loss", "Perplexity", *["bleu"] * has_bleu]
    header += [f"{name} (training)" for name in logged]
    print_table(header, rows, title="Validation")


def _count(value: int | None) -> str:
    return "-" if value is None else f"{value:,}"


def _number(value: float | None) -> str:
    return "-" if value is None else f"{value:.2f}"
