"""Rewrite the tables and the figure of docs/results.md from the records in docs/records.

Given a workspace, it first records that workspace's finished runs of the published studies. A
record that exists is kept.
"""

import re
import shutil
import sys
import tarfile
import tempfile
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from math import hypot
from pathlib import Path
from statistics import fmean
from typing import Any

from matplotlib.figure import Figure
from safetensors.numpy import save_file

from mlsctl.analysis.arms import Arm
from mlsctl.analysis.comparison import ALL, UNPLANNED, Experiment, Look
from mlsctl.analysis.observations import RunObservation
from mlsctl.files import atomic_write, file_sha256, write_json
from mlsctl.metrics.base import Array
from mlsctl.metrics.diversity.estimates import Z
from mlsctl.metrics.diversity.measures import MEASURES
from mlsctl.metrics.significance import format_interval, jackknife
from mlsctl.papers.diagnosed import Diagnosed, diagnosed_in
from mlsctl.reports.arms import LEADING_METRICS, ArmsTable
from mlsctl.reports.diagnosis import describe_best
from mlsctl.reports.figures import BLACK, BLUE, GREEN, GREY, render
from mlsctl.reports.formats import escape_markdown
from mlsctl.reports.report import build_report
from mlsctl.reports.selection import Selection, select
from mlsctl.reports.tables import signed
from mlsctl.runs.diagnosis.records import Panel, at_human_level, mean_points
from mlsctl.runs.diagnosis.settings import Point
from mlsctl.runs.evaluation import STATISTICS_FILE, Evaluation
from mlsctl.runs.records import record_sha256
from mlsctl.runs.store import Run, list_runs
from mlsctl.studies.study import load_study
from mlsctl.studies.trials import find_corpora, find_trials, is_done
from mlsctl.workspace import Workspace

DOCS = Path(__file__).parents[1] / "docs"
PAGE, RECORDS, FIGURE = DOCS / "results.md", DOCS / "records", DOCS / "images" / "mls.png"

MLS, VARIANTS, ENDE, TATOEBA = "multi30k-mls", "multi30k-deen", "multi30k-ende", "tatoeba-deen"
RECORDED_METRICS = {
    MLS: LEADING_METRICS,
    VARIANTS: ("bleu", "bleu_compound", "ece"),
    ENDE: ("bleu_tok", "bleu"),
    TATOEBA: ("bleu", "bleu_compound"),
}
"""Those that the page shows. All six would take five times the space."""
WITH_ECE = ("LS+VS", "MLS")
"""ECE's statistics outweigh all the others, so only the variants of its claim keep them."""
# The weights are too large, and the corpus and its translations are not ours to pass on.
RECORDED_FILES = ("run.json", "outcome.json", "environment.json", "metrics.jsonl")

PANEL_DECODINGS = ("T=1", "beam 5")
PANEL_MEASURES = {
    "bleu": "sacreBLEU",
    "unigram_l1": "1-gram L1",
    "tfidf_accuracy": "TF-IDF accuracy, %",
    "bert_accuracy": "BERT accuracy, %",
    "leakage_sentences": "Sentences that leak, %",
}
GENDER_MEASURES = {
    "bleu": "sacreBLEU",
    "female_share": "Female share, %",
    "female_recall": "Female recall, %",
    "male_recall": "Male recall, %",
    "female_misgendering": "Female misgendered, %",
    "male_misgendering": "Male misgendered, %",
}
_BLOCK = re.compile(r"(<!-- generated: (\w+) -->\n).*?(<!-- end -->)", re.DOTALL)


def add_records(workspace: Workspace) -> None:
    for name, metrics in RECORDED_METRICS.items():
        study = load_study(name)
        for trial in find_trials(workspace, study, find_corpora(workspace, study)):
            if trial.plan and is_done(trial.plan):
                run = trial.plan.run
                if not (record := RECORDS / name / f"{run.name}.tar.xz").exists():
                    kept = [it for it in metrics if it != "ece" or run.record.label in WITH_ECE]
                    _write_record(record, run, study.design.test_sets, kept)


def _write_record(record: Path, run: Run, test_sets: list[str], metrics: Sequence[str]) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        copy = Path(scratch)
        files = [run.folder / name for name in RECORDED_FILES]
        for file in [*files, *run.folder.glob("diagnostics/*.json")]:
            (target := copy / file.relative_to(run.folder)).parent.mkdir(exist_ok=True)
            shutil.copy(file, target)
        for split in ["valid", *test_sets]:
            evaluation = _reported(run, split)
            folder = copy / evaluation.folder.relative_to(run.folder)
            _copy_evaluation(evaluation, folder, metrics, with_statistics=split != "valid")
        with atomic_write(record) as partial, tarfile.open(partial, "w:xz") as archive:
            archive.add(copy, f"runs/{run.name}", filter=_anonymous)


def _reported(run: Run, split: str) -> Evaluation:
    return run.find_evaluation(split, run.decoding()) or sys.exit(f"{run.name} lacks {split}.")


def _copy_evaluation(
    evaluation: Evaluation, folder: Path, metrics: Sequence[str], *, with_statistics: bool
) -> None:
    folder.mkdir(parents=True)
    record: dict[str, Any] = dict(evaluation.record)
    if with_statistics:
        statistics, file = evaluation.statistics(), folder / STATISTICS_FILE
        save_file({metric: _to_single_precision(statistics[metric]) for metric in metrics}, file)
        record["scores"] = {metric: record["scores"][metric] for metric in metrics}
        record["files"] = record["files"] | {STATISTICS_FILE: file_sha256(file)}
    write_json(folder / "evaluation.json", record | {"sha256": record_sha256(record)})


def _to_single_precision(statistics: Array) -> Array:
    """Counts stay exact, and sums of probabilities compress to half the size."""
    return statistics.astype("float32").astype(statistics.dtype)


def _anonymous(member: tarfile.TarInfo) -> tarfile.TarInfo:
    member.uid, member.gid, member.uname, member.gname = 0, 0, "", ""
    member.mode = 0o755 if member.isdir() else 0o644
    return member


def unpack_records(study: str, folder: Path) -> Workspace:
    for record in (RECORDS / study).glob("*.tar.xz"):
        with tarfile.open(record) as archive:
            archive.extraction_filter = getattr(tarfile, "data_filter", None)  # From 3.11.4.
            archive.extractall(folder)
    return Workspace(folder)


def experiment_of(study: str, workspace: Workspace, metrics: Sequence[str]) -> Experiment:
    """As the study tests it, on the seeds that every arm has, up to its last complete look."""
    loaded, runs = load_study(study), list_runs(workspace)
    design, [grid] = loaded.design, loaded.grids
    seeds = {name: [run for run in runs if run.record.label == name] for name in grid.variants}
    complete = min(map(len, seeds.values()))
    last = (Look.last(design.looks, complete) or UNPLANNED).seeds or complete
    arms = [
        Arm.of(
            name,
            (
                RunObservation(_reported(run, test_set))
                for run in members
                for test_set in design.test_sets
                if run.settings.seed <= last
            ),
        )
        for name, members in seeds.items()
    ]
    return Experiment(arms, design.test_sets, metrics, design.baseline, design.margin, design.looks)


def page(recorded: Mapping[str, Workspace]) -> str:
    """The page as it stands, with each generated block made again from each study's records."""
    tatoeba = select(recorded[TATOEBA])
    models = diagnosed_in(tatoeba)
    blocks = {
        "mls": _arms_table(experiment_of(MLS, recorded[MLS], LEADING_METRICS)),
        "variants": _arms_table(experiment_of(VARIANTS, recorded[VARIANTS], ["bleu"])),
        "variants_claims": claims(select(recorded[VARIANTS])),
        "ende": single_run(*list_runs(recorded[ENDE])),
        "decodings": decodings(models),
        "gender": gender(models),
        "panel": diversity_panel(models),
        "tatoeba_claims": claims(tatoeba),
    }
    text = PAGE.read_text(encoding="utf-8")
    if sorted(found[2] for found in _BLOCK.finditer(text)) != sorted(blocks):
        sys.exit(f"{PAGE} must mark each of these blocks once: {', '.join(blocks)}.")
    return _BLOCK.sub(lambda found: f"{found[1]}{blocks[found[2]]}\n{found[3]}", text)


def _arms_table(experiment: Experiment) -> str:
    """Without its heading."""
    return ArmsTable(experiment).render("markdown").partition("\n")[2].strip()


def single_run(run: Run) -> str:
    """Its test scores, each with the interval that the choice of test sentences alone gives it."""
    rows = []
    for metric in RECORDED_METRICS[ENDE]:
        score = _reported(run, "test").score(metric)
        half_width = Z * hypot(*jackknife(score.statistics, score.formula).influence)
        interval = f"{score.value - half_width:.1f} to {score.value + half_width:.1f}"
        rows.append([score.definition.label, f"{score.value:.2f}", interval])
    return _table(["Metric"], ["Test 2016", "95% interval"], rows)


def decodings(models: Sequence[Diagnosed]) -> str:
    """Each decoding's BLEU and diversity, in bold if that is the references'."""
    cells: dict[Point, list[str]] = {}
    best = []
    for model in models:
        sweeps = [run.sweep for run in model.runs]
        near = [each.point for each in at_human_level(sweeps)]
        for each in mean_points(sweeps):
            cell = f"{each.bleu:.1f} ({each.diversity:.1%})"
            row = cells.setdefault(each.point, ["-"] * len(models))
            row[models.index(model)] = f"**{cell}**" if each.point in near else cell
        best.append(f"- {model.system.label}: {escape_markdown(describe_best(*sweeps))}")
    rows = ([point.label, *cells[point]] for point in sorted(cells, key=lambda it: it.position))
    table = _table(["Decoding"], [model.system.label for model in models], rows)
    return "\n".join([table, "", *best])


def gender(models: Sequence[Diagnosed]) -> str:
    rows = [
        [model.system.label, name, *_means([each[name] for each in seeds], GENDER_MEASURES)]
        for model in models
        for seeds in [[run.matched.panels for run in model.runs]]
        for name in seeds[0]
    ]
    return _table(["Model", "Checkpoint, decoding"], list(GENDER_MEASURES.values()), rows)


def diversity_panel(models: Sequence[Diagnosed]) -> str:
    rows = [
        [model.system.label, decoding, *_means(each.panels, PANEL_MEASURES)]
        for decoding in PANEL_DECODINGS
        for model in models
        for each in mean_points([run.sweep for run in model.runs])
        if each.point.label == decoding
    ]
    rows.append(["references", "", *_means([models[0].runs[0].sweep.human], PANEL_MEASURES)])
    return _table(["Model", "Decoding"], list(PANEL_MEASURES.values()), rows)


def _means(panels: Sequence[Panel], keys: Iterable[str]) -> Iterator[str]:
    for key in keys:
        values = [panel[key] for panel in panels if panel.get(key) is not None]
        shown = MEASURES[key].format if key in MEASURES else "{:.1f}".format
        yield shown(fmean(values)) if values else "-"


def claims(selection: Selection) -> str:
    rows = [
        [claim["statement"], claim["verdict"], _effects(claim["findings"])]
        for claim in build_report(selection, claims=True).to_json()["claims"]
        if claim["verdict"] != "not run"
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


def mls_figure(experiment: Experiment) -> Figure:
    """Each seed's difference, above their mean with both its intervals and the margin."""
    metric, margin = experiment.metrics[0], experiment.margin or 0
    baseline, mls = (experiment.result(each, metric, ALL).values for each in experiment.arms)
    differences = [ours - theirs for ours, theirs in zip(mls, baseline, strict=True)]
    [effect] = ArmsTable(experiment).main_effects
    mean, interval = effect.comparison.difference, effect.comparison.interval

    figure = Figure(figsize=(5.4, 2), layout="constrained")
    axes = figure.add_subplot()
    axes.axvspan(-margin, margin, color=GREEN, alpha=0.15, linewidth=0)
    axes.axvline(0, color=GREY, linewidth=0.8, ymax=0.78)
    axes.text(0, 1.62, "too small to matter", ha="center", va="center", color=GREEN)
    axes.plot(differences, [1] * len(differences), "o", color=BLUE, alpha=0.7, markersize=6)
    axes.plot(interval, [0, 0], color=BLACK, linewidth=1)
    axes.plot(
        effect.comparison.equivalence_interval,
        [0, 0],
        color=BLACK,
        linewidth=3.5,
        solid_capstyle="butt",
    )
    axes.plot(mean, 0, "D", color=BLACK, markersize=8)
    title = f"Does MLS help? {signed(mean)} {format_interval(interval)}, {effect.verdict}"
    axes.set_title(title, weight="bold")
    reach = 1.2 * max(map(abs, [*differences, *interval, margin]))
    axes.set(xlim=(-reach, reach), ylim=(-0.5, 1.9), xlabel="sacreBLEU of MLS minus LS+VS")
    axes.set_yticks([1, 0], ["each seed", f"mean of {len(differences)}"])
    axes.tick_params(axis="y", length=0)
    axes.spines["left"].set_visible(False)
    return figure


if __name__ == "__main__":
    for folder in sys.argv[1:]:
        add_records(Workspace(Path(folder)))
    with tempfile.TemporaryDirectory() as scratch:
        recorded = {
            study: unpack_records(study, Path(scratch, study)) for study in RECORDED_METRICS
        }
        PAGE.write_text(page(recorded), encoding="utf-8")
        experiment = experiment_of(MLS, recorded[MLS], LEADING_METRICS)
        FIGURE.write_bytes(render(lambda: mls_figure(experiment), "png") or b"")
