"""Significance tests between runs. Each is kept in the user's cache, by the hash of its inputs."""

import logging
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict

from mlsctl import __version__
from mlsctl.errors import MlsctlError
from mlsctl.files import fingerprint, read_json, write_json
from mlsctl.metrics.significance import Comparison, compare
from mlsctl.reports.columns import Column, Scored
from mlsctl.workspace import cache_folder

log = logging.getLogger(__name__)


def compare_scored(
    column: Column, baseline: Sequence[Scored], system: Sequence[Scored]
) -> Comparison | None:
    """None if a side has no score, or if its statistics are damaged."""
    if not baseline or not system:
        return None
    sides = (baseline, system)
    hashes = [[run.reading.statistics_sha256 for run in side] for side in sides]
    key = fingerprint([__version__, column.metric, column.part, column.conditions, hashes])
    path = cache_folder() / "comparisons" / f"{key}.json"
    with suppress(MlsctlError, OSError, KeyError, TypeError):
        kept = read_json(path)
        kept.update(interval=tuple(kept["interval"]), seeds=tuple(kept["seeds"]))
        return Comparison(**kept)
    try:
        first, second = (
            [run.reading.score(column.metric, column.part) for run in side] for side in sides
        )
        comparison = compare(first, second)
    except MlsctlError as error:
        log.warning("%s is not tested against its baseline: %s", system[0].result.name, error)
        return None
    with suppress(OSError):  # Without room or permission, the next report computes it again.
        write_json(path, asdict(comparison))
    return comparison
