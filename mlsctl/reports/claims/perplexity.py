"""Whether MLS starts out with a lower perplexity, judged after the first epoch.

The smoothed losses of two variants measure different things, so only the NLL is compared.
"""

from collections.abc import Iterator, Sequence
from statistics import fmean

from mlsctl.metrics.significance import Comparison, Sample, compare_samples
from mlsctl.reports.claims.verdicts import Finding
from mlsctl.reports.groups import Group
from mlsctl.reports.selection import Selection
from mlsctl.reports.systems import DEFAULT_ALPHA, LS_VS, MLS, System
from mlsctl.training.history import perplexity


def early_perplexity(selection: Selection) -> Iterator[Finding]:
    for group in selection.groups:
        sides = {
            alpha: (_first_epoch(group, LS_VS.at(alpha)), _first_epoch(group, MLS.at(alpha)))
            for alpha in group.alphas([MLS])
        }
        tested = [alpha for alpha, both in sides.items() if all(both)]
        for alpha in [DEFAULT_ALPHA] if DEFAULT_ALPHA in tested else tested:
            baseline, system = sides[alpha]
            effect = fmean(system) - fmean(baseline)
            noise = _welch(baseline, system)
            yield Finding(
                data=group.title_on("valid"),
                contrast=f"{MLS.label} - {LS_VS.label}, α={alpha:g}",
                metric="perplexity",
                effect=effect,
                interval=noise.interval if noise else None,
                counts_seed_noise=noise is not None,
                setup=selection.setup_of(group),
                overlap=group.overlap("valid"),
            )


def _first_epoch(group: Group, system: System) -> list[float]:
    firsts = [result.validations()[:1] for result in group.finished(system)]
    return [perplexity(row.nll) for rows in firsts for row in rows]


def _welch(baseline: Sequence[float], system: Sequence[float]) -> Comparison | None:
    """A log holds no per-sentence losses, so only seeds can give an interval."""
    if min(len(baseline), len(system)) < 2:
        return None
    return compare_samples([*map(Sample, baseline)], [*map(Sample, system)], metric="perplexity")
