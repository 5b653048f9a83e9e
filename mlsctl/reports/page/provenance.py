"""What the numbers came from: data, settings, runs, versions and hardware."""

import logging
from collections import Counter
from collections.abc import Iterator, Sequence

from mlsctl.data.layout import SPLITS
from mlsctl.errors import MlsctlError
from mlsctl.reports.groups import Group, describe_setup
from mlsctl.reports.page.section import Section, fill
from mlsctl.reports.results import Result
from mlsctl.reports.selection import Selection
from mlsctl.reports.tables import Entry, Grid
from mlsctl.runs.identity import format_value

log = logging.getLogger(__name__)

_HASH_SHOWN = 12


def provenance(selection: Selection) -> Section | None:
    if not selection.corpora:
        return None
    groups = [
        (f"{group.corpus.marked_title}; {describe_setup([group])}", _settings(group), _runs(group))
        for group in selection.groups
        if group.results
    ]
    machines = Counter(line for result in selection.results for line in _machines(result))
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
    for result in sorted(group.results, key=lambda result: (result.system.full_label, result.seed)):
        outcome = result.outcome
        rows.append(
            [
                result.name,
                result.system.full_label,
                result.status,
                (outcome.weights_sha256 or "-")[:_HASH_SHOWN],
                str(result.seed),
                *map(_number, (outcome.parameters, outcome.updates)),
            ]
        )
    header = ["Run", "Variant", "Status", "Weights' SHA-256", "Seed", "Parameters", "Updates"]
    return _grid(header, rows, left=4)


def _machines(result: Result) -> Iterator[str]:
    try:
        lines = {
            f"{sitting['hardware']}, {sitting['runtime']['precision']}; "
            + ", ".join(f"{name} {version}" for name, version in sitting["versions"].items())
            for sitting in result.run.attempts()
        }
    except (MlsctlError, OSError) as error:
        log.warning("Leaving out the versions and hardware of %s: %s", result.name, error)
    else:
        yield from sorted(lines)


def _number(value: object) -> str:
    return f"{value:,}" if isinstance(value, int) else "-"


def _grid(header: Sequence[str], rows: Sequence[Sequence[str]], left: int) -> Grid:
    return Grid("", [[name] for name in header], [list(map(Entry, row)) for row in rows], left)
