"""Rewrite the tables and figures of docs/results.md from the records in docs/records.

Run folders given as arguments are first added to the records. A record that exists is kept.
"""

import re
import sys
import tarfile
import tempfile
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from statistics import fmean
from typing import Any

from PIL import Image

from mlsctl.files import atomic_write
from mlsctl.metrics.diversity.measures import MEASURES
from mlsctl.metrics.significance import format_interval
from mlsctl.papers.diagnosed import diagnosed_in
from mlsctl.papers.figures.registry import write_figure
from mlsctl.papers.variants import groups_of
from mlsctl.reports.formats import to_markdown
from mlsctl.reports.report import build_report
from mlsctl.reports.selection import Selection, select
from mlsctl.reports.tables import signed
from mlsctl.runs.diagnosis.records import Panel
from mlsctl.workspace import Workspace

DOCS = Path(__file__).parents[1] / "docs"
PAGE, RECORDS, IMAGES = DOCS / "results.md", DOCS / "records", DOCS / "images"

# All that the page needs. The weights are too large, and the corpus is not ours to pass on.
RECORDED = (
    "run.json",
    "outcome.json",
    "environment.json",
    "metrics.jsonl",
    "diagnostics/sweep-valid.json",
    "evaluations/valid-final-beam5/evaluation.json",
    "evaluations/test-final-beam5/evaluation.json",
    "evaluations/test-final-beam5/statistics.safetensors",
)
FIGURE_WIDTHS = {"diversity": 1500, "reliability": 510, "perplexity": 510}
PANEL_DECODINGS = ("T=1", "beam 5")
PANEL_MEASURES = {
    "bleu": "sacreBLEU",
    "unigram_l1": "1-gram L1",
    "fivegram_l1": "5-gram L1",
    "length_l1": "Length L1",
    "punctuation_rate": "Punctuation, %",
    "female_share": "Female pronouns, %",
    "tfidf_accuracy": "TF-IDF accuracy, %",
    "leakage_sentences": "Sentences that leak, %",
}
_BLOCK = re.compile(r"(<!-- generated: (\w+) -->\n).*?(<!-- end -->)", re.DOTALL)


def add_record(run: Path) -> None:
    record = RECORDS / f"{run.name}.tar.xz"
    if missing := [name for name in RECORDED if not (run / name).is_file()]:
        sys.exit(f"{run} is not a finished, diagnosed run: it has no {missing[0]}.")
    if not record.exists():
        with atomic_write(record) as scratch, tarfile.open(scratch, "w:xz") as archive:
            for name in RECORDED:
                archive.add(run / name, f"runs/{run.name}/{name}", filter=_without_owner)


def _without_owner(member: tarfile.TarInfo) -> tarfile.TarInfo:
    member.uid, member.gid, member.uname, member.gname = 0, 0, "", ""
    return member


def unpack_records(folder: Path) -> Workspace:
    for record in RECORDS.glob("*.tar.xz"):
        with tarfile.open(record) as archive:
            archive.extraction_filter = getattr(tarfile, "data_filter", None)  # From 3.11.4.
            archive.extractall(folder)
    return Workspace(folder)


def page(workspace: Workspace) -> str:
    """The page as it stands, with each generated block made again."""
    selection = select(workspace)
    if len(groups_of(selection)) != 1:
        sys.exit(f"The runs in {RECORDS} must all have the same data and settings.")
    blocks = {
        "bleu": scores(selection),
        "ece": scores(select(workspace, metric="ece")),
        "panel": diversity_panel(selection),
        "claims": claims(selection),
    }
    text = PAGE.read_text(encoding="utf-8")
    if sorted(found[2] for found in _BLOCK.finditer(text)) != sorted(blocks):
        sys.exit(f"{PAGE} must mark each of these blocks once: {', '.join(blocks)}.")
    return _BLOCK.sub(lambda found: f"{found[1]}{blocks[found[2]]}\n{found[3]}", text)


def scores(selection: Selection) -> str:
    """Table 3 without its heading."""
    return to_markdown(build_report(selection, [3]).parts()).partition("\n")[2].strip()


def diversity_panel(selection: Selection) -> str:
    models = diagnosed_in(selection)
    rows = [
        [model.system.label, point.label, *_means([run.sweep.at(point) for run in model.runs])]
        for decoding in PANEL_DECODINGS
        for model in models
        for point in model.points
        if point.label == decoding
    ]
    human = [run.sweep.human for model in models for run in model.runs]
    rows.append(["references", "", *_means(human)])
    return _table(["Model", "Decoding"], list(PANEL_MEASURES.values()), rows)


def _means(panels: Sequence[Panel]) -> Iterator[str]:
    for key in PANEL_MEASURES:
        values = [panel[key] for panel in panels if panel.get(key) is not None]
        shown = MEASURES[key].format if key in MEASURES else "{:.1f}".format
        yield shown(fmean(values)) if values else "-"


def claims(selection: Selection) -> str:
    rows = [
        [claim["statement"], claim["verdict"], _effects(claim["findings"])]
        for claim in build_report(selection, claims=True).to_json()["claims"]
        if claim["findings"]
    ]
    return _table(["Claim", "Verdict"], ["Effect and 95% interval, or effects by verdict"], rows)


def _effects(findings: Sequence[dict[str, Any]]) -> str:
    if len(findings) == 1 and findings[0]["interval"]:
        return f"{signed(findings[0]['effect'])} {format_interval(findings[0]['interval'])}"
    verdicts = Counter(finding["verdict"] for finding in findings)
    return ", ".join(f"{count} {verdict}" for verdict, count in sorted(verdicts.items()))


def _table(words: list[str], numbers: list[str], rows: Iterable[Sequence[str]]) -> str:
    rule = ["---"] * len(words) + ["---:"] * len(numbers)
    return "\n".join(f"| {' | '.join(row)} |" for row in (words + numbers, rule, *rows))


def write_figures(workspace: Workspace) -> None:
    """Smaller than for print, and in a palette, to keep the repository light."""
    for name, width in FIGURE_WIDTHS.items():
        path = write_figure(select(workspace), name, IMAGES / f"{name}.png")
        with Image.open(path) as image:
            small = image.convert("RGB")
        small.thumbnail((width, small.height), Image.Resampling.LANCZOS)
        small.quantize().save(path, optimize=True)


if __name__ == "__main__":
    for folder in sys.argv[1:]:
        add_record(Path(folder))
    with tempfile.TemporaryDirectory() as scratch:
        recorded = unpack_records(Path(scratch))
        PAGE.write_text(page(recorded), encoding="utf-8")
        write_figures(recorded)
