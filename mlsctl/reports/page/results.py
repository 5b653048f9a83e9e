"""The sections that show what `mlsctl report` prints and draws."""

from base64 import b64encode
from collections import Counter
from dataclasses import replace

from mlsctl.reports.figures.registry import FIGURES, render_figure
from mlsctl.reports.page.section import Section, fill
from mlsctl.reports.report import Report
from mlsctl.reports.selection import Selection


def claims(report: Report) -> Section | None:
    papers = report.claims
    tallies = [Counter(claim.verdict for claim in paper.claims) for paper in papers]
    body = fill("claims.html", papers=zip(papers, tallies, strict=True))
    return Section("Claims", body) if papers else None


def tables(report: Report) -> Section | None:
    sheets = replace(report, claims=()).parts()
    return Section("Tables", fill("tables.html", sheets=sheets)) if sheets else None


def figures(selection: Selection) -> Section:
    """Each is an image of its own, so that the ids inside two SVG files cannot clash."""
    drawn = [
        (name, chart, b64encode(image).decode())
        for name, chart in FIGURES.items()
        if (image := render_figure(selection, name, "svg"))
    ]
    return Section("Figures", fill("figures.html", figures=drawn))
