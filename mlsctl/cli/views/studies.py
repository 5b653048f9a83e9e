"""What `reproduce` and `demo` print: a study's outline, or its report."""

from typing import Any

from mlsctl.cli.output import print_line
from mlsctl.cli.views.report import print_report
from mlsctl.errors import MlsctlError
from mlsctl.reports.report import Report
from mlsctl.runs.plan import Plan
from mlsctl.runs.summary import summarise
from mlsctl.studies.members import Member
from mlsctl.studies.reporting import StudyReport
from mlsctl.studies.reproduce import Attempt, Results


def member_json(member: Member) -> dict[str, Any]:
    """A run has no name until its dataset is prepared."""
    settings = member.configuration.settings
    return {
        "name": member.plan.run.name if member.plan else None,
        "label": settings.label,
        "data": member.corpus.name,
        "preset": member.preset,
        **settings.model_dump(include={"smoothing", "alpha", "betas", "vocab", "seed"}),
    }


def results_json(results: Results, reported: StudyReport | None) -> dict[str, Any]:
    return {
        "study": results.study.name,
        "runs": list(map(_attempt_json, results.attempts)),
        "data_errors": results.faults,
        **(reported.report if reported else Report([], [])).to_json(),
        "page": str(reported.page) if reported else None,
    }


def print_study_report(reported: StudyReport | None) -> None:
    if reported:
        print_report(reported.report.parts)
        print_line()
        print_line(f"All of it as one page: {reported.page}")


def refuse_unfinished(results: Results) -> None:
    """The command's last word, if some of the study is missing."""
    if results.is_complete:
        return
    missing = results.unfinished
    faults = dict.fromkeys([*results.faults, *map(_fault, missing)])
    lead = f"{len(missing)} of {len(results.attempts)} runs did not finish."
    lines = [lead if missing else "A dataset is missing.", *(f"  {fault}" for fault in faults)]
    raise MlsctlError("\n".join(lines), "The same command tries them again.")


def _fault(attempt: Attempt) -> str:
    plan, why = attempt.member.plan, attempt.ending.error or "It was stopped."
    return f"{plan.run.name}: {why}" if plan else why


def _summary(plan: Plan) -> dict[str, Any]:
    """With the scores of the study's decoding, which may not be the run's own."""
    summary = summarise(plan.run) | {"overlap": plan.run.overlap("test")}
    if scored := plan.run.find_evaluation("test", plan.decoding):
        summary |= {**scored.values, "reached_limit": scored.count_at_limit}
    return summary


def _attempt_json(attempt: Attempt) -> dict[str, Any]:
    plan, ending = attempt.member.plan, attempt.ending
    summary = _summary(plan) if plan and ending.status == "finished" else {}
    fate = {"status": ending.status, "error": ending.error, "reused": attempt.reused}
    return member_json(attempt.member) | summary | fate
