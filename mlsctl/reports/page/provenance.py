"""What the numbers came from: data, settings, runs, versions and hardware."""

import logging
from collections import Counter
from collections.abc import Iterator, Sequence

from mlsctl.data.layout import SPLITS
from mlsctl.errors import MlsctlError
from mlsctl.papers.variants import Group, System, describe_setup, groups_of
from mlsctl.reports.page.section import Section, fill
from mlsctl.reports.selection import Selection
from mlsctl.reports.tables import Entry, Grid
from mlsctl.runs.identity import format_value
from mlsctl.runs.store import Run

log = logging.getLogger(__name__)

_HASH_SHOWN = 12


def provenance(selection: Selection) -> Section | None:
    if not selection.corpora:
        return None
    groups = [
        (f"{group.corpus.marked_title}; {describe_setup([group])}", _settings(group), _runs(group))
        for group in groups_of(selection)
        if group.runs
    ]
    machines = Counter(line for run in selection.runs for line in _machines(run))
    body = fill("provenance.html", data=_data(selection), groups=groups, machines=machines)
    return Section("Provenance", body)


def _data(selection: Selection) -> Grid:
    rows = [
        [
            corpus.marked_title,
            corpus.direction,
            corpus.record.recipe or "own files",
            corpus.record.sha256[:_HASH_SHOWN],
            *(_number(corpus.record.pairs.get(split)) for split in SPLITS),
        ]
        for corpus in selection.corpora
    ]
    header = ["Dataset", "Direction", "Recipe", "SHA-256", *(f"Pairs, {split}" for split in SPLITS)]
    return _grid(header, rows, left=4)


def _settings(group: Group) -> list[tuple[str, str]]:
    shown = group.shared_settings.keys() - set(group.settings.unused_keys)
    return [(key, format_value(key, group.shared_settings[key])) for key in sorted(shown)]


def _runs(group: Group) -> Grid:
    rows = []
    for run in sorted(
        group.runs, key=lambda run: (System.of(run.settings).full_label, run.settings.seed)
    ):
        outcome = run.outcome
        rows.append(
            [
                run.name,
                System.of(run.settings).full_label,
                run.status,
                (outcome.weights_sha256 or "-")[:_HASH_SHOWN],
                str(run.settings.seed),
                *map(_number, (outcome.parameters, outcome.updates)),
            ]
        )
    header = ["Run", "Variant", "Status", "Weights' SHA-256", "Seed", "Parameters", "Updates"]
    return _grid(header, rows, left=4)


def _machines(run: Run) -> Iterator[str]:
    try:
        lines = {
            f"{sitting['hardware']}, {sitting['runtime']['precision']}; "
            + ", ".join(f"{name} {version}" for name, version in sitting["versions"].items())
            for sitting in run.attempts()
        }
    except (MlsctlError, OSError) as error:
        log.warning("Leaving out the versions and hardware of %s: %s", run.name, error)
    else:
        yield from sorted(lines)


def _number(value: object) -> str:
    return f"{value:,}" if isinstance(value, int) else "-"


def _grid(header: Sequence[str], rows: Sequence[Sequence[str]], left: int) -> Grid:
    return Grid("", [[name] for name in header], [list(map(Entry, row)) for row in rows], left)
