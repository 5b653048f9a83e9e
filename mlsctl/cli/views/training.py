"""What `train` prints: the plan of a dry run, or the finished run."""

import shlex

from rich.filesize import decimal

from mlsctl.cli.output import print_fields, print_json, print_line
from mlsctl.cli.views.runs import (
    describe_model,
    print_evaluations,
    print_settings,
    reported_evaluations,
)
from mlsctl.progress import duration
from mlsctl.runs.plan import Plan
from mlsctl.runs.store import Run
from mlsctl.runs.summary import describe


def show_trained(run: Run, as_json: bool) -> None:
    if as_json:
        print_json(describe(run))
        return
    print_line(f"{run.name} ({run.record.label})", "bold")
    print_line(describe_model(run))
    print_line()
    print_evaluations(reported_evaluations(run), "Split")
    if init := run.record.init:
        split = (
            [] if init.data_sha256 == run.record.data.sha256 else ["--split", run.record.data.name]
        )
        print_line(f"\nNext: {shlex.join(['mlsctl', 'compare', init.name, run.name, *split])}")


def show_plan(plan: Plan, as_json: bool) -> None:
    from mlsctl.runs.cost import estimate_run
    from mlsctl.runs.environment import settle_runtime
    from mlsctl.runs.train import warn_of_cost

    plan = settle_runtime(plan)
    estimate = estimate_run(plan.settings, plan.runtime, plan.dataset)
    warn_of_cost(plan, estimate)
    status = plan.run.status if plan.run.exists else "new"
    # By hand, fairseq-train would not start from the parent run's weights.
    is_fairseq = plan.settings.engine == "fairseq" and not plan.parent
    preparation, command = _fairseq_commands(plan) if is_fairseq else (None, None)
    if as_json:
        print_json(
            {
                "name": plan.run.name,
                "status": status,
                "label": plan.settings.label,
                "data": plan.dataset.name,
                "data_version": plan.dataset.version,
                "preset": plan.preset,
                "settings": plan.settings.model_dump(),
                "runtime": plan.runtime.model_dump(),
                "decoding": plan.decoding.model_dump(),
                "parameters": estimate.parameters,
                "updates": plan.updates,
                "estimated_seconds": estimate.seconds,
                "estimated_disk_bytes": estimate.disk_bytes,
                "preparation": preparation,
                "command": command,
            }
        )
        return
    cost = f"about {duration(estimate.seconds)} on {plan.runtime.device}"
    facts = {
        "Variant": plan.settings.label,
        "Status": status,
        "Data": plan.dataset.ref,
        **({"Fine-tunes": plan.parent.record.name} if plan.parent else {"Preset": plan.preset}),
        "Model": f"{estimate.parameters:,} parameters",
        "Length": f"{plan.updates:,} updates",
        "Cost": f"{cost}, and up to {decimal(estimate.disk_bytes)} of disk",
    }
    print_fields(facts.items(), title=plan.run.name)
    print_line()
    print_settings(plan.settings)
    for words in filter(None, (preparation, command)):
        print_line()
        print_line(shlex.join(words))


def _fairseq_commands(plan: Plan) -> tuple[list[str] | None, list[str]]:
    from mlsctl.training.fairseq.engine import command, preparation

    arguments = plan, plan.dataset, plan.run.name
    return preparation(*arguments), command(*arguments)
