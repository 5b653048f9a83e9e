"""The papers whose claims are judged."""

from collections.abc import Callable

from mlsctl.reports.claims import diversity, smoothing
from mlsctl.reports.claims.verdicts import PaperClaims
from mlsctl.reports.selection import Selection

PAPERS: tuple[Callable[[Selection], PaperClaims], ...] = (smoothing.judge, diversity.judge)


def judge_claims(selection: Selection) -> list[PaperClaims]:
    return [judge(selection) for judge in PAPERS]
