"""What the numbers came from: data, settings, runs, versions and hardware."""

import logging
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

from mlsctl.data.layout import SPLITS
from mlsctl.errors import MlsctlError
from mlsctl.reports.page.section import Section, fill
from mlsctl.reports.selection import Selection
from mlsctl.reports.tables import Grid
from mlsctl.runs.identity import VARIED_IN_A_GROUP, format_value, group_id
from mlsctl.runs.store import Run

log = logging.getLogger(__name__)

_HASH_SHOWN = 12


def provenance(selection: Selection) -> Section | None:
    if not selection.corpora:
        return None
    alike = defaultdict(list)
    for run in selection.runs:
        alike[group_id(run.settings, run.record.data.sha256)].append(run)
    groups = [(_title(selection, runs), _settings(runs[0]), _runs(runs)) for runs in alike.values()]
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
    return Grid.of(header, rows, left=4)


def _title(selection: Selection, runs: Sequence[Run]) -> str:
    more = f" and {len(runs) - 1} more" if runs[1:] else ""
    return f"{runs[0].name}{more}, on {selection.corpus_of(runs[0]).marked_title}"


def _settings(run: Run) -> list[tuple[str, str]]:
    values = run.settings.model_dump(exclude={*VARIED_IN_A_GROUP, *run.settings.unused_keys})
    return [(key, format_value(key, values[key])) for key in sorted(values)]


def _variant(run: Run) -> str:
    settings = run.settings
    betas = f" {format_value('betas', settings.betas)}" if settings.betas else ""
    return settings.label + betas + f", α={settings.alpha:g}" * bool(settings.alpha)


def _runs(runs: Sequence[Run]) -> Grid:
    rows = []
    for run in sorted(runs, key=lambda run: (_variant(run), run.settings.seed)):
        outcome = run.outcome
        rows.append(
            [
                run.name,
                _variant(run),
                run.status,
                (outcome.weights_sha256 or "-")[:_HASH_SHOWN],
                str(run.settings.seed),
                *map(_number, (outcome.parameters, outcome.updates)),
            ]
        )
    header = ["Run", "Variant", "Status", "Weights' SHA-256", "Seed", "Parameters", "Updates"]
    return Grid.of(header, rows, left=4)


def _machines(run: Run) -> Iterator[str]:
    try:
        lines = {
            f"{attempt['hardware']}, {attempt['runtime']['precision']}; "
            + ", ".join(f"{name} {version}" for name, version in attempt["versions"].items())
            for attempt in run.attempts()
        }
    except (MlsctlError, OSError) as error:
        log.warning("Leaving out the versions and hardware of %s: %s", run.name, error)
    else:
        yield from sorted(lines)


def _number(value: object) -> str:
    return f"{value:,}" if isinstance(value, int) else "-"
