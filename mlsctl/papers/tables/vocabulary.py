"""Table 2: how each joint vocabulary divides into source, common and target tokens."""

from mlsctl.papers.tables.cells import Cell, ShareCell
from mlsctl.papers.tables.notes import data_notes
from mlsctl.papers.tables.paper_columns import PaperColumns, obstacles_in_data
from mlsctl.papers.tables.table import Block, Table, TableColumn
from mlsctl.reports.corpora import Corpus
from mlsctl.reports.selection import Selection


def token_classes(selection: Selection) -> Table:
    corpora = [corpus for corpus in selection.corpora if corpus.class_sizes]
    paper, columns = PaperColumns(2), []
    for corpus in corpora:
        columns.append(_column(corpus))
        if selection.published and (printed := paper.find(corpus.record.recipe, corpus.direction)):
            labels = [name.capitalize() for name in corpus.class_sizes]
            columns.append(paper.beside(printed, labels, corpus.title, obstacles_in_data(corpus)))
    blocks = [Block("", "Class", {"metric": "share"}, columns)] if columns else []
    notes = ["Shares and (counts) of the joint dictionary, without special tokens and fillers."]
    if not corpora:
        notes = ["There is no dataset with token classes. `mlsctl prepare` makes one."]
    notes += data_notes(corpora)
    if selection.published:
        blocks += paper.remaining_blocks("Class")
        notes += paper.notes()
    return Table(2, "Token classes of the shared vocabulary", blocks, notes, [], bool(corpora))


def _column(corpus: Corpus) -> TableColumn:
    sizes = corpus.class_sizes
    total = sum(sizes.values())
    cells: list[Cell] = [
        ShareCell(name.capitalize(), 100 * size / total, size) for name, size in sizes.items()
    ]
    heading = [corpus.title, ", ".join([corpus.direction, *corpus.caveats])]
    facts = corpus.to_json() | {"direction": corpus.direction} | sizes
    return TableColumn(heading, corpus.marked_title, facts, cells)
