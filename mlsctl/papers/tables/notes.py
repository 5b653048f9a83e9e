"""What must be said under a table for its numbers to be read rightly."""

from collections.abc import Iterable, Iterator, Sequence

from mlsctl.metrics.significance import TEST_LABELS
from mlsctl.papers.tables.cells import INCOMPLETE_MARK, LIMIT_MARK, ONE_SEED_MARK, ScoreCell
from mlsctl.reports.columns import Column
from mlsctl.reports.corpora import CAVEATS, Corpus

Filled = Sequence[tuple[Column, ScoreCell]]

_WHY_UNSCORED = {
    "running": "is still running",
    "interrupted": "was interrupted",
    "failed": "failed",
    "damaged": "has damaged scores",
    "n/a": "has no score with this column's test set, decoding and signature",
}


def no_runs(number: int) -> str:
    return f"There are no runs for this table. `mlsctl reproduce mls-table{number}` makes them."


def score_notes(filled: Filled) -> list[str]:
    columns = list(dict.fromkeys(column for column, _ in filled))
    notes = [
        *_reading_notes([cell for _, cell in filled]),
        *_unscored_notes([cell for _, cell in filled]),
        *_limit_notes(filled),
        *data_notes(column.group.corpus for column in columns),
        *_signatures(columns),
    ]
    return list(dict.fromkeys(notes))


def data_notes(corpora: Iterable[Corpus]) -> list[str]:
    present = {caveat for corpus in corpora for caveat in corpus.caveats}
    return [f"{key.capitalize()}: {text}." for key, text in CAVEATS.items() if key in present]


def _reading_notes(cells: Sequence[ScoreCell]) -> Iterator[str]:
    if any(len(cell.seeds.scored) > 1 for cell in cells):
        yield "A cell is the mean ± standard deviation over (n) seeds; a bare number is one seed."
    comparisons = [cell.test.comparison for cell in cells if cell.test]
    for test in dict.fromkeys(comparison.test for comparison in comparisons):
        yield f"* p < 0.05, ** p < 0.01: differs from LS+VS, by {TEST_LABELS[test]}."
    if one_seed := [comparison for comparison in comparisons if not comparison.counts_seed_noise]:
        mark = f"{ONE_SEED_MARK} " if any(comparison.stars for comparison in one_seed) else ""
        yield f"{mark}With one seed a side, the test ignores seed noise: other seeds may disagree."


def _unscored_notes(cells: Sequence[ScoreCell]) -> Iterator[str]:
    if any(cell.seeds.scored and cell.seeds.unscored for cell in cells):
        yield f"{INCOMPLETE_MARK} Some of its seeds have no score."
    for cell in cells:
        for result, state in cell.seeds.unscored:
            error = result.outcome.error
            reason = f": {error}" if state == "failed" and error else "."
            yield f"{result.name} {_WHY_UNSCORED.get(state, 'is unfinished')}{reason}"
        for result in cell.seeds.repeats:
            yield (
                f"{result.name} is left out: an older run has the same settings and seed. "
                "`--where name=NAME` chooses between them."
            )
        if not cell.is_possible:
            yield f"{cell.label} cannot be trained with the data and settings where it reads n/a."


def _limit_notes(filled: Filled) -> Iterator[str]:
    """A direction's outputs are counted with those of its whole test set."""
    counts = dict.fromkeys(
        f"{count:,} of {cell.seeds.scored[0].result.system.full_label} on {column.test_set}"
        for column, cell in filled
        if (count := cell.seeds.reached_limit) and not column.part
    )
    if counts:
        yield limit_note(counts)


def limit_note(counts: Iterable[str]) -> str:
    lead = "Outputs that reached the length limit and may be cut short, summed over seeds"
    return f"{LIMIT_MARK} {lead}: {'; '.join(counts)}."


def _signatures(columns: Sequence[Column]) -> Iterator[str]:
    users: dict[tuple[str, str], dict[str, None]] = {}
    for column in columns:
        if column.conditions and not column.part:
            key = column.metric, column.conditions.signature
            users.setdefault(key, {})[column.title] = None
    for (metric, signature), titles in users.items():
        is_only = sum(other == metric for other, _ in users) == 1
        yield f"Signature of {metric}{'' if is_only else ' on ' + ', '.join(titles)}: {signature}"
