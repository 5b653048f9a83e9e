"""`compare` and `score`: runs or files, as arms, to a tested table."""

import logging
import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import groupby, product
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

from mlsctl import progress
from mlsctl.analysis.arms import Arm, arm_of_files, check_same_settings
from mlsctl.analysis.comparison import Experiment, check_design
from mlsctl.analysis.observations import EnsembleObservation, RunObservation
from mlsctl.analysis.selection import ArmMembers, find_files, group_by, parse_arms, parse_where
from mlsctl.api.arguments import StrPath, as_runs, as_workspace, check_one_search, require_lists
from mlsctl.display import showing_progress_if_interactive
from mlsctl.errors import MlsctlError, suggest
from mlsctl.metrics.base import METRICS
from mlsctl.metrics.contrastive import GENDER_ACCURACY
from mlsctl.metrics.external import ExternalMetric, ScoreFiles, SystemOutput, external_metrics
from mlsctl.metrics.own import MetricChoice, choose_metrics
from mlsctl.metrics.significance import OneSeedTest
from mlsctl.reports.arms import LEADING_METRICS, ArmsTable
from mlsctl.reports.scores import ScoresTable
from mlsctl.runs.comparison import find_or_evaluate, require_finished
from mlsctl.runs.identity import format_value
from mlsctl.runs.store import Run, list_runs
from mlsctl.workspace import Workspace

if TYPE_CHECKING:
    from mlsctl.metrics.systems.scoring import ScoredFiles

log = logging.getLogger(__name__)

Runs = Run | str | Sequence[Run | str]

_WIDEST_NAME = 16


@showing_progress_if_interactive()
def compare(
    arms: Mapping[str, Runs] | Sequence[Run | str] = (),
    *,
    by: str | Sequence[str] = (),
    baseline: str | float | None = None,
    where: Mapping[str, Any] | Sequence[str] = (),
    splits: Sequence[str] = ("test",),
    ensembles: Sequence[str] = (),
    metrics: Sequence[MetricChoice] | None = None,
    options: Mapping[str, Any] | None = None,
    scores: ScoreFiles = (),
    lower_is_better: Sequence[str] = (),
    margin: float | None = None,
    decoding: Mapping[str, Any] | None = None,
    test: OneSeedTest = "randomisation",
    examples: int = 0,
    caption: str = "",
    device: str | None = None,
    batch_size: int | None = None,
    workspace: Workspace | StrPath | None = None,
) -> ArmsTable:
    """Test arms of runs against a baseline, over their seeds.

    `arms` maps each arm's name to its runs, or their names or patterns. As a list it is the
    command's arguments: each run is an arm, unless `by` names the settings that group them.
    `where` keeps the runs with these settings. The verdict is on the first of `metrics` and all
    the `splits` joined, and a difference below `margin` does not matter. `decoding` has settings
    such as `{"beam": 1}`; outputs that a run lacks are decoded and stored. `examples` is how many
    sentences to show in each direction.

    Each arm in `ensembles` gets a second row, NAME-ensemble, with its seeds as one system. A metric
    may be your own function, or `FILE.py:NAME`, with `options` as its keyword arguments. `scores`
    has an outside tool's files, as in `{"comet": "scores/{run}.{split}.txt"}`.
    """
    require_lists(arms=arms, splits=splits, where=where, ensembles=ensembles)
    require_lists(metrics=metrics or (), scores=scores, lower_is_better=lower_is_better)
    given = arms.values() if isinstance(arms, Mapping) else [arms]
    runs = [run for each in given for run in (each if isinstance(each, Sequence) else [each])]
    workspace = as_workspace(workspace, runs)
    check_one_search(decoding or {})
    keys = [
        key.strip() for each in ([by] if isinstance(by, str) else by) for key in each.split(",")
    ]
    splits = list(dict.fromkeys(splits)) or ["test"]
    groups = _select(workspace, arms, keys, where)
    require_finished(run for group in groups for run in group.members)
    ensembled = _ensembled(groups, ensembles)
    names = _short_names(groups, "-") | {name: name for name in ensembled.values()}
    baseline = _baseline(baseline, names)
    check_design(list(names), baseline, margin)
    external = external_metrics(scores, lower_is_better)
    added = [metric.name for metric in external]
    chosen = choose_metrics(metrics or (), options, added)
    for group in groups:
        check_same_settings(group.name, group.members)

    found = []
    with progress.task("Reading runs", sum(len(group.members) for group in groups)) as task:
        for group in groups:
            observations = []
            for run in sorted(group.members, key=lambda run: str(run.record.created)):
                observations += [
                    RunObservation(
                        find_or_evaluate(run, split, decoding, device=device, batch_size=batch_size)
                    )
                    for split in splits
                ]
                task.advance()
            found.append(arm := Arm.of(group.name, observations))
            if name := ensembled.get(group.name):
                found.append(Arm.of(name, _ensemble(arm, decoding, device, batch_size)))
    counted = [each for arm in found for each in arm.evaluated]
    for observation in counted:
        observation.add_metrics(chosen)
    for metric in external:
        _add_external(counted, metric, is_other_decoding=bool(decoding))
    lead = list(dict.fromkeys([*(chosen.names or LEADING_METRICS), *added]))
    is_plain = not any(group.is_named for group in groups)
    experiment = _experiment(found, splits, lead, is_plain and not metrics, baseline, margin, test)
    experiment.require_tests()
    return ArmsTable(
        experiment,
        caption=caption,
        heading=", ".join(keys) or ("Run" if is_plain else "Arm"),
        short_names=names,
        example_count=_count(examples),
        leading=len(lead),
        extra_json=_runs_json(experiment) if is_plain else {},
    )


@showing_progress_if_interactive()
def score(
    hypotheses: Mapping[str, StrPath | Sequence[StrPath]] | Sequence[StrPath] = (),
    references: Sequence[StrPath] = (),
    *,
    source: StrPath | None = None,
    confidences: Sequence[StrPath] = (),
    lang: str | None = None,
    src_lang: str | None = None,
    columns: str | None = None,
    num_refs: int | None = None,
    bleu_tokenizer: str | None = None,
    tokenized: bool = False,
    remove_bpe: bool = False,
    lowercase: bool = False,
    encoding: str | None = None,
    diversity: bool = False,
    bert: str | None = None,
    pronouns: StrPath | None = None,
    paired: bool = False,
    baseline: str | None = None,
    metrics: Sequence[MetricChoice] | None = None,
    options: Mapping[str, Any] | None = None,
    scores: ScoreFiles = (),
    lower_is_better: Sequence[str] = (),
    contrastive: StrPath | None = None,
    margin: float | None = None,
    test: OneSeedTest = "randomisation",
    examples: int = 0,
    caption: str = "",
) -> ScoresTable:
    """Score files of translations, and test them against a baseline.

    `hypotheses` maps each arm's name to its files or patterns, with a file for each seed; `paired`
    pairs the arms' files in order. In a list, each file is a fixed system. `metrics` and
    `options` are as in `compare`. `scores` maps a name to an outside tool's files, which may be all
    that there is. The other arguments are the options of `mlsctl score`.
    """
    from mlsctl.metrics.systems.scoring import DiversityOptions, score_files, systems_of_scores

    require_lists(hypotheses=hypotheses, references=references, confidences=confidences)
    require_lists(metrics=metrics or (), scores=scores, lower_is_better=lower_is_better)
    external = external_metrics(scores, lower_is_better)
    added = [metric.name for metric in external] + [GENDER_ACCURACY.name] * bool(contrastive)
    chosen = choose_metrics(metrics or (), options, added)
    has_text = bool(hypotheses or references)
    if not (hypotheses and references) if has_text else not external:
        raise MlsctlError(
            "Scoring needs a file of translations and a file of references.",
            "Give both --hyp and --ref, or --scores alone.",
        )
    needs_text = source or confidences or contrastive or diversity or examples or chosen.own
    if not has_text and (len(external) > 1 or needs_text):
        raise MlsctlError(
            "Without --hyp and --ref, there is only one name's --scores to test.",
            "Add them, or leave out the other metrics and what needs the text.",
        )
    groups = parse_arms(hypotheses if has_text else external[0].patterns, find_files)
    check_design([group.name for group in groups], None, margin)
    sizes = {group.name: len(group.members) for group in groups}
    if paired and (len(set(sizes.values())) > 1 or min(sizes.values()) < 2):
        raise MlsctlError(
            "--paired needs as many files in each arm, and at least two: "
            + ", ".join(f"{name} has {size}" for name, size in sizes.items())
            + ".",
            "Give a file for each seed, as in --hyp 'NAME=PATTERN'.",
        )
    wants_panel = diversity or bert is not None or pronouns is not None
    panel = DiversityOptions(bert, Path(pronouns) if pronouns else None)
    paths = [path for group in groups for path in group.members]
    if has_text:
        files = score_files(
            paths,
            list(map(Path, references)),
            source=Path(source) if source else None,
            confidences=list(map(Path, confidences)),
            lang=lang,
            src_lang=src_lang,
            columns=columns,
            num_refs=num_refs,
            bleu_tokenizer=bleu_tokenizer,
            tokenized=tokenized,
            remove_bpe=remove_bpe,
            lowercase=lowercase,
            encoding=encoding,
            diversity=panel if wants_panel else None,
            contrastive=Path(contrastive) if contrastive else None,
            own_metrics=chosen.own,
            external=external,
        )
    else:
        files = systems_of_scores(paths, external[0])
    scored = _scored_groups(groups, files)
    names = _short_names(scored, os.sep)
    baseline = _baseline(baseline, names)
    check_design(list(names), baseline, margin)
    arms = [
        arm_of_files(group.name, [files.systems[at] for at in group.members], files, paired=paired)
        for group in scored
    ]
    lead = list(dict.fromkeys([*(chosen.names or LEADING_METRICS * has_text), *added]))
    wants_all = max(sizes.values()) == 1 and not metrics
    experiment = _experiment(arms, [files.test_set], lead, wants_all, baseline, margin, test)
    experiment.warn_of_untested()
    return ScoresTable(
        experiment,
        subject=f"{files.sentences:,} sentence{'s' * (files.sentences != 1)}"
        + f" in '{files.lang}'" * has_text,
        caption=caption,
        heading="System",
        short_names=names,
        example_count=_count(examples),
        leading=len(lead),
        extra_json=_files_json(experiment, files),
        files=files,
    )


def _ensembled(groups: Sequence[ArmMembers[Run]], wanted: Sequence[str]) -> dict[str, str]:
    """For each arm that is to be ensembled, the name of that row."""
    arms = {group.name: group.members for group in groups}
    names = {str(name): f"{name}-ensemble" for name in wanted}
    for name, row in names.items():
        if name not in arms:
            raise MlsctlError(f"--ensemble {name}: there is no such arm.", suggest(name, arms))
        if row in arms:
            raise MlsctlError(
                f"'{row}' is the name of an arm and of an ensemble.", "Rename the arm."
            )
        first, *others = arms[name]
        for run in others:
            if (run.record.data, run.settings.vocab) != (first.record.data, first.settings.vocab):
                from mlsctl.runs.translator import check_can_ensemble  # It loads torch.

                check_can_ensemble(first, run)
        if len({run.settings.seed for run in arms[name]}) < 2:
            cause = f"The arm '{name}' has one seed, and an ensemble needs two or more."
            raise MlsctlError(cause, "Give its runs as NAME=PATTERN.")
    return names


def _ensemble(
    arm: Arm, changes: Mapping[str, Any] | None, device: str | None, batch_size: int | None
) -> Iterator[EnsembleObservation]:
    runs = arm.runs
    decoding = runs[0].decoding(**changes) if changes else runs[0].own_decoding()
    for split in arm.observations:
        yield EnsembleObservation(runs, split, decoding, device=device, batch_size=batch_size)


def _add_external(
    observations: Sequence[RunObservation], metric: ExternalMetric, *, is_other_decoding: bool
) -> None:
    """A file's name has to say all that tells these outputs from the runs' usual ones."""
    needed = ["decoding"] * is_other_decoding
    needed += ["split"] * any(each.test_set != "test" for each in observations)
    for pattern, key in product(metric.patterns, needed):
        if "{run}" in pattern and f"{{{key}}}" not in pattern:
            raise MlsctlError(
                f"--scores {metric.name}: {pattern} could hold the scores of another {key}.",
                f"Put {{{key}}} in the pattern.",
            )
    outputs = []
    for each in observations:
        evaluation, path = each.evaluation, each.evaluation.text_file
        run = each.run.name + f"-ensemble{len(each.runs)}" * (len(each.runs) > 1)
        fields = {"run": run, "split": each.test_set, "hyp": str(path)}
        fields["decoding"] = evaluation.record["decoding_label"]
        outputs.append(SystemOutput(f"{run} on {each.test_set}", path, evaluation.texts(), fields))
    for each, score in zip(observations, metric.scores_of(outputs, in_order=False), strict=True):
        each.add_scores({metric.name: score})


def _scored_groups(
    groups: Sequence[ArmMembers[Path]], files: "ScoredFiles"
) -> list[ArmMembers[int]]:
    """Each arm's places in `files.systems`. The systems of one file are arms of their own."""
    by_file = (
        list(places)
        for _, places in groupby(range(len(files.systems)), lambda at: files.systems[at].file)
    )
    scored = []
    for group in groups:
        found = [next(by_file) for _ in group.members]
        if all(len(places) == 1 for places in found):
            scored.append(ArmMembers(group.name, [at for [at] in found], group.is_named))
        elif group.is_named:
            raise MlsctlError(
                f"A file of the arm '{group.name}' holds several systems, which are not seeds.",
                "Give it without NAME=.",
            )
        else:
            scored += [ArmMembers(files.systems[at].name, [at], is_named=False) for at in found[0]]
    return scored


def _select(
    workspace: Workspace,
    arms: Mapping[str, Runs] | Sequence[Run | str],
    keys: Sequence[str],
    where: Mapping[str, Any] | Sequence[str],
) -> list[ArmMembers[Run]]:
    if isinstance(where, Mapping):
        where = [f"{key}={format_value(key, value)}" for key, value in where.items()]
    matches = parse_where(where)
    given = parse_arms(arms, lambda run: as_runs([run], workspace))
    if keys and any(group.is_named for group in given):
        raise MlsctlError("--by and NAME=PATTERN each say what the arms are.", "Keep one.")
    groups = []
    for group in given:
        if kept := list(filter(matches, group.members)):
            groups.append(group._replace(members=kept))
        elif group.is_named:
            cause = f"No run of the arm '{group.name}' has {' and '.join(where)}."
            raise MlsctlError(cause, "`mlsctl runs` lists them.")
    if keys:
        runs = [run for group in groups for run in group.members]
        groups = group_by(runs if given else filter(matches, list_runs(workspace)), keys)
        if len(groups) == 1:
            cause = f"Every run has {', '.join(keys)} = {groups[0].name}, so there is one arm."
            raise MlsctlError(cause, "Give --by a setting in which they differ.")
    if not groups and where:
        raise MlsctlError(f"No run has {' and '.join(where)}.", "`mlsctl runs` lists them.")
    if len(groups) < 2 and not any(group.is_named for group in groups):
        raise MlsctlError(
            "A comparison needs two runs or more.",
            "Name them, or arms of them as NAME=PATTERN, or give --by. `mlsctl runs` lists them.",
        )
    return groups


def _experiment(
    arms: Sequence[Arm],
    test_sets: Sequence[str],
    metrics: Sequence[str],
    wants_all: bool,
    baseline: str | None,
    margin: float | None,
    test: OneSeedTest,
) -> Experiment:
    """With `wants_all`, the other built-in metrics follow."""
    present = {m for arm in arms for each in arm.on(test_sets[0]) for m in each.metrics}
    if missing := [metric for metric in metrics if metric not in present]:
        cause = f"Nothing here has a score for {missing[0]}."
        raise MlsctlError(cause, f"Choose from: {', '.join(sorted(present))}.")
    others = [metric for metric in METRICS if metric in present] if wants_all else []
    chosen = list(dict.fromkeys([*metrics, *others]))
    experiment = Experiment(arms, test_sets, chosen, baseline, margin, test=test)
    experiment.require_one_signature()
    return experiment


def _count(examples: int) -> int:
    if examples < 0:
        raise MlsctlError(f"The number of examples cannot be {examples}.")
    return examples


def _short_names(groups: Sequence[ArmMembers[Any]], separator: str) -> dict[str, str]:
    """Long names of runs or files lose the parts at each end that all of them share."""
    parts = {group.name: group.name.split(separator) for group in groups if not group.is_named}
    names = {group.name: group.name for group in groups}
    if max(map(len, parts), default=0) > _WIDEST_NAME:
        for end in (0, -1):
            while len({each[end] for each in parts.values()}) == 1:
                if min(map(len, parts.values())) == 1:
                    break
                for each in parts.values():
                    each.pop(end)
        names |= {name: separator.join(each) for name, each in parts.items()}
    return names if len(set(names.values())) == len(names) else {name: name for name in names}


def _baseline(given: str | float | None, names: Mapping[str, str]) -> str | None:
    """By its name, or as the table shows it. A number may be written in any way: 0 for 0.0."""
    if given is None or str(given) in names:
        return None if given is None else str(given)
    for name, short in names.items():
        with suppress(ValueError):
            if short == str(given) or float(name) == float(given):
                return name
    return str(given)


def _runs_json(experiment: Experiment) -> dict[str, Any]:
    """`baseline` and `runs`, for arms of one run each, on the last test set."""
    split, baseline = experiment.test_sets[-1], experiment.baseline_arm

    def observed(arm: Arm) -> RunObservation:
        [observation] = arm.on(split)
        return cast(RunObservation, observation)

    def described(arm: Arm) -> dict[str, Any]:
        run, evaluation = observed(arm).run, observed(arm).evaluation
        tested = {  # They may have been scored again.
            metric: score
            for metric in experiment.metrics
            for score in experiment.result(arm, metric, split).scores.values()
        }
        found = evaluation.with_scores(tested).to_json()
        return {"name": run.name, "label": run.record.label, **found}

    first = observed(baseline)
    test_set = f"{first.run.record.data.name}/{split}"
    runs = [
        described(arm)
        | {
            "differences": {
                key: {"baseline": theirs, "run": ours}
                for key, (theirs, ours) in observed(arm).changes_from(first).items()
            },
            "comparisons": _comparisons(experiment, arm, split, test_set),
        }
        for arm in experiment.arms
        if arm is not baseline
    ]
    return {"baseline": described(baseline), "runs": runs}


def _files_json(experiment: Experiment, files: "ScoredFiles") -> dict[str, Any]:
    """`systems` has every file. The tests of an arm of several are not any one file's."""
    [test_set] = experiment.test_sets
    arms = [arm for arm in experiment.arms for _ in arm.on(test_set)]
    systems = []
    for arm, system in zip(arms, files.systems, strict=True):
        tests = [] if arm.is_trained else _comparisons(experiment, arm, test_set, test_set)
        optional = {"untested": experiment.untested(arm), "diversity": system.diversity}
        described: dict[str, Any] = {"name": system.name, "comparisons": tests}
        described |= {metric: score.value for metric, score in system.scores.items()}
        described["signatures"] = {metric: s.signature for metric, s in system.scores.items()}
        systems.append(described | {key: value for key, value in optional.items() if value})
    described = {"lang": files.lang, "sentences": files.sentences, "references": files.references}
    return described | {"systems": systems} | ({"human": files.human} if files.human else {})


def _comparisons(experiment: Experiment, arm: Arm, test_set: str, name: str) -> list[Any]:
    metrics = (m for m in dict.fromkeys([*METRICS, *experiment.metrics]) if m in experiment.metrics)
    effects = (experiment.effect(arm, metric, test_set) for metric in metrics)
    return [effect.to_json() | {"test_set": name} for effect in effects if effect]
