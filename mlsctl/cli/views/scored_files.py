"""The result of `mlsctl score`."""

from collections.abc import Sequence
from pathlib import PurePath
from typing import Any

from mlsctl.cli.output import print_line
from mlsctl.cli.views.diversity import print_buckets, print_panel, print_pronouns
from mlsctl.cli.views.scores import print_comparisons, print_scores, print_signatures, scores_json
from mlsctl.metrics.systems.scoring import ScoredFiles, ScoredSystem


def scored_files_json(result: ScoredFiles) -> dict[str, Any]:
    baseline, test_set = result.systems[0].name, result.references[0]
    systems = [
        {"name": system.name}
        | scores_json(system.scores)
        | {"comparisons": [each.to_json(baseline, test_set) for each in system.comparisons]}
        | ({"untested": system.untested} if system.untested else {})
        | ({"diversity": system.diversity} if system.diversity else {})
        for system in result.systems
    ]
    return {
        "lang": result.lang,
        "sentences": result.sentences,
        "references": result.references,
        "systems": systems,
    } | ({"human": result.human} if result.human else {})


def print_scored_files(result: ScoredFiles) -> None:
    systems = dict(zip(_short_names(result.systems), result.systems, strict=True))
    first, *later = systems
    title = f"{result.sentences:,} sentence{'s' * (result.sentences != 1)} in '{result.lang}'"
    print_scores({name: system.scores for name, system in systems.items()}, title=title)
    if tested := {name: systems[name].comparisons for name in later if systems[name].comparisons}:
        print_line()
        print_comparisons(first, tested)
    for name in later:
        for metric, difference in systems[name].untested.items():
            print_line(f"{name} is not tested on {metric}: {difference}.")
    for name, system in systems.items():
        _print_diversity(name, system.diversity, result.human)
    print_line()
    print_signatures(*(system.scores for system in result.systems))


def _print_diversity(name: str, panel: dict[str, Any], human: dict[str, Any]) -> None:
    if panel:
        print_line()
        print_panel(panel, human, title=f"{name} beside the reference")
    if "pronouns" in panel:
        print_line()
        print_pronouns(panel["pronouns"])
    if "buckets" in panel:
        print_line()
        print_buckets(panel["buckets"])


def _short_names(systems: Sequence[ScoredSystem]) -> list[str]:
    """Paths less the folders that all of them share, and numbered if a file is given twice."""
    paths = [PurePath(system.name) for system in systems]
    shared = [folder for folder in paths[0].parents if all(folder in p.parents for p in paths)]
    names = [str(path.relative_to(shared[0]) if shared else path) for path in paths]
    if len(set(names)) == len(names):
        return names
    return [f"{number}: {name}" for number, name in enumerate(names, 1)]
