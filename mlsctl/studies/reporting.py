"""What a study reports: tables, claims and a page, from its own runs and no others."""

from dataclasses import dataclass
from pathlib import Path

from mlsctl.papers.published import load_paper
from mlsctl.reports.report import Report, build_report
from mlsctl.reports.selection import select
from mlsctl.studies.reproduce import Results
from mlsctl.studies.trials import DiagnosedPlan
from mlsctl.workspace import Workspace


@dataclass(frozen=True)
class StudyReport:
    report: Report
    page: Path


def report_study(workspace: Workspace, results: Results) -> StudyReport | None:
    """Write the study's page. With nothing to show, an earlier page is left as it is."""
    from mlsctl.reports.page.html import write_html

    if not results.datasets or (results.trials and not results.runs):
        return None
    wanted, recipes = results.study.report, {dataset.recipe for dataset in results.datasets}
    columns = (column for table in load_paper().tables.values() for column in table.columns)
    selection = select(
        workspace,
        results.runs,
        data=[dataset.ref for dataset in results.datasets],
        metric=wanted.metric,
        published=any(column.recipe in recipes for column in columns),
        decodings={plan.run.name: plan.decoding for plan in results.plans},
        diagnoses={
            plan.run.name: plan.diagnosis
            for plan in results.plans
            if isinstance(plan, DiagnosedPlan)
        },
    )
    report = build_report(selection, wanted.tables, claims=wanted.claims)
    papers = [paper for paper in report.claims if paper.tested().claims]
    page = write_html(
        selection, workspace.studies / results.study.name / "report.html", claims=wanted.claims
    )
    return StudyReport(Report(report.tables, papers), page)
