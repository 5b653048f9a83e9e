"""The table of an experiment: each arm's scores, its difference from the baseline, and why."""

import json
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from functools import cached_property
from statistics import fmean
from typing import Any

from mlsctl.analysis.arms import Arm, setting_changes
from mlsctl.analysis.comparison import ALL, ONE_SEED_MARK, Effect, Experiment, Result
from mlsctl.analysis.examples import Example, find_examples
from mlsctl.errors import MlsctlError, suggest
from mlsctl.metrics.base import label_of, signature_fields
from mlsctl.metrics.resampling import LEVEL
from mlsctl.metrics.significance import TEST_LABELS, format_interval, format_p, holm
from mlsctl.reports.commands import SEEDS_FOR_A_VERDICT, commands_for_more_seeds
from mlsctl.reports.corpora import ReportedDataset, data_notes
from mlsctl.reports.formats import FORMATS, html_fragment
from mlsctl.reports.tables import (
    MISSING,
    Entry,
    Grid,
    Quotation,
    Span,
    Table,
    flat_interval,
    signed,
)
from mlsctl.runs.identity import format_value

LEADING_METRICS = ("bleu", "chrf")


@dataclass(frozen=True, eq=False, repr=False)
class ArmsTable:
    """`str()` is the table. `experiment` has the numbers, and `to_json()` all of them as data."""

    experiment: Experiment
    subject: str = ""
    """What was scored. By default the runs' dataset, test sets and decoding."""
    caption: str = ""
    heading: str = "Arm"
    """Of the column of names."""
    short_names: Mapping[str, str] = field(default_factory=dict)
    """What to show for an arm's name. JSON and CSV keep the whole."""
    example_count: int = 0
    leading: int = len(LEADING_METRICS)
    """So many of the metrics get the whole table. The others get a line for each arm."""
    extra_json: Mapping[str, Any] = field(default_factory=dict)
    caveats: Sequence[str] = ()
    """Further notes, which every format shows."""
    study_command: str = ""
    """What runs the study that these arms are from. More seeds are then asked of that."""

    def __str__(self) -> str:
        return self.render("text").rstrip("\n")

    __repr__ = __str__

    def _repr_html_(self) -> str:
        return html_fragment(self.table())

    def render(self, form: str) -> str:
        """As text, markdown, latex, csv, json or html."""
        if form == "json":
            return json.dumps(self.to_json(), indent=2, ensure_ascii=False, allow_nan=False) + "\n"
        if form == "html":
            from mlsctl.reports.page.html import TITLE, render_html  # It loads matplotlib.
            from mlsctl.reports.report import Report

            return render_html(None, self.caption or TITLE, Report(experiments=[self])) + "\n"
        if form not in FORMATS:
            raise MlsctlError(
                f"There is no format '{form}'.", suggest(form, [*FORMATS, "json", "html"])
            )
        return FORMATS[form]([self.table(for_paper=form == "latex")])

    @cached_property
    def examples(self) -> list[Example]:
        arms = self._others if self.example_count else []
        return [
            each for arm in arms for each in find_examples(self.experiment, arm, self.example_count)
        ]

    def table(self, *, for_paper: bool = False) -> Table:
        """A paper's has the leading metrics side by side, with only the difference and p."""
        lead = self.experiment.metrics[: self.leading]
        shown = lead if for_paper else self.experiment.metrics
        grids = self._paper_grids(lead) if for_paper else self._grids(lead)
        title = f"{_listed(map(self._title, lead))} on {self.subject_or_default}"
        if len(self.experiment.arms) == 1 and len(shown) > len(lead):
            title = f"Scores on {self.subject_or_default}"
        caption = self.caption
        if self._is_lowercased:
            title += ", lower-cased"
            caption = caption and f"{caption.rstrip('. ')}. Scores are lower-cased."
        counts = list(self._counts())
        notes, remarks = list(self._legend(shown, for_paper)), list(self._remarks())
        has_equivalent = any(each.verdict == "equivalent" for each in self.main_effects)
        if self.experiment.margin and (has_equivalent or not for_paper):
            notes.append(self._equivalence_note(self.experiment.margin))
        if not for_paper:
            notes, remarks = notes + remarks, []
        notes += [note for note, matters in counts if matters or not for_paper]
        notes += [*self.caveats, *self._data_notes]
        return Table(
            title,
            list(grids),
            notes=[*notes, *self._signatures(shown)],
            commands=self._commands,
            records=self._records(),
            caption=caption,
            quotations=list(map(self._quotation, self.examples)),
            remarks=remarks,
        )

    def to_json(self) -> dict[str, Any]:
        experiment = self.experiment
        return {
            "baseline": {"name": experiment.baseline_arm.name},
            "test_sets": experiment.columns,
            "metrics": list(experiment.metrics),
            "margin": experiment.margin,
            "arms": list(map(self._arm_json, experiment.arms)),
            "comparisons": list(map(self._effect_json, experiment.effects())),
            "examples": [example.to_json() for example in self.examples],
            "commands": self._commands,
            "caveats": list(self.caveats),
            **self.extra_json,
        }

    # Rows and columns

    @property
    def _others(self) -> list[Arm]:
        return [arm for arm in self.experiment.arms if arm is not self.experiment.baseline_arm]

    def name_of(self, arm: Arm | str) -> str:
        name = arm if isinstance(arm, str) else arm.name
        return self.short_names.get(name, name)

    def _title(self, metric: str) -> str:
        return self.experiment.definition(metric).label

    def _grids(self, lead: Sequence[str]) -> Iterator[Grid]:
        experiment, arms = self.experiment, self.experiment.arms
        last, is_joined = experiment.columns[-1], len(experiment.columns) > 1
        if len(arms) == 1 and not is_joined:
            header = [_label(metric) for metric in experiment.metrics]
            yield self._grid("", header, lambda arm: self._scores(arm, experiment.metrics))
            return
        tests = ["Diff.", "Interval" if experiment.looks else "95% interval", "p"]
        apart = experiment.test_sets if self._others else experiment.columns
        for metric in lead:
            header = [*tests, *["Verdict"] * (metric == lead[0])]

            def scores(arm: Arm, metric: str = metric) -> list[Entry]:
                return [self._score(arm, metric, name) for name in apart]

            def tested(arm: Arm, metric: str = metric, size: int = len(header)) -> list[Entry]:
                return [self._score(arm, metric, last), *self._test(arm, metric)[:size]]

            if is_joined:
                yield self._grid(_label(metric), apart, scores)
            if self._others:
                yield self._grid("", [ALL if is_joined else _label(metric), *header], tested)
        rows = [
            [
                Entry("" if at else _label(metric)),
                Entry(self.name_of(arm)),
                self._score(arm, metric, last),
                *self._test(arm, metric)[:3],
            ]
            for metric in experiment.metrics[len(lead) :]
            for at, arm in enumerate(arms)
        ]
        if rows:
            header = ["Metric", self.heading, ALL if is_joined else "Score", *tests]
            yield Grid("", [[name] for name in header], rows, left=2, is_detail=True)
        yield from self._settings_grid()

    def _paper_grids(self, lead: Sequence[str]) -> Iterator[Grid]:
        experiment = self.experiment
        is_joined = len(experiment.columns) > 1
        tests = ["Δ", "p"] if self._others else []
        for metrics in ([m] for m in lead) if is_joined or len(lead) > 2 else [lead]:
            header = [
                name
                for metric in metrics
                for name in (
                    *(experiment.columns if is_joined else [self._title(metric)]),
                    *tests,
                )
            ]

            def cells(arm: Arm, metrics: Sequence[str] = metrics) -> Iterator[Entry]:
                for metric in metrics:
                    yield from self._scores(arm, [metric], with_seeds=self._seeds is None)
                    yield from self._test(arm, metric)[0:3:2] if tests else ()

            title = self._title(metrics[0]) if len(metrics) < len(lead) else ""
            yield self._grid(title, header, cells)

    def _grid(
        self,
        title: str,
        header: Sequence[str],
        cells: Callable[[Arm], Iterable[Entry]],
    ) -> Grid:
        rows = [[Entry(self.name_of(arm)), *cells(arm)] for arm in self.experiment.arms]
        return Grid(title, [[name] for name in (self.heading, *header)], rows)

    def _scores(self, arm: Arm, metrics: Sequence[str], with_seeds: bool = True) -> list[Entry]:
        columns = self.experiment.columns
        return [self._score(arm, m, name, with_seeds) for m in metrics for name in columns]

    def _score(self, arm: Arm, metric: str, test_set: str, with_seeds: bool = True) -> Entry:
        result = self.experiment.result(arm, metric, test_set)
        if result.mean is None:
            return Entry(MISSING)
        decimals = self.experiment.decimals(metric)
        text = f"{result.mean:.{decimals}f}"
        if result.deviation is not None:
            text += f" ± {result.deviation:.{decimals}f}" + f" ({len(result.scores)})" * with_seeds
        effect = self.experiment.effect(arm, metric, test_set)
        return Entry(text, effect.mark if effect else "")

    def _test(self, arm: Arm, metric: str) -> list[Entry]:
        """The difference, interval, p and verdict on all the test sets."""
        effect = self.experiment.effect(arm, metric, self.experiment.columns[-1])
        if effect is None:
            is_baseline = arm is self.experiment.baseline_arm
            texts = ["", "", "", "baseline"] if is_baseline else [MISSING] * 4
        else:
            found, decimals = effect.comparison, self.experiment.decimals(metric)
            p_value = format_p(found.p_value, found.level)
            texts = [signed(found.difference, decimals), format_interval(found.interval, decimals)]
            texts += [p_value, effect.verdict]
        return list(map(Entry, texts))

    def _settings_grid(self) -> Iterator[Grid]:
        rows = [
            [Entry("" if at else self.name_of(arm)), Entry(key)]
            + [Entry(format_value(key, value)) for value in values]
            for arm in self._others
            for at, (key, values) in enumerate(
                setting_changes(self.experiment.baseline_arm, arm).items()
            )
        ]
        if rows:
            header = [[self.heading], ["Setting"], ["Baseline's"], ["Its own"]]
            yield Grid("What differs", header, rows, left=4, is_detail=True)

    def _quotation(self, example: Example) -> Quotation:
        arm, baseline = self.name_of(example.arm), self.name_of(example.baseline)
        place = f"{example.test_set}, line" if len(self.experiment.test_sets) > 1 else "Line"
        lines = [("Source", [Span(example.source)])] if example.source else []
        lines += [
            ("Reference", [Span(example.reference)]),
            (baseline, [Span(*span) for span in example.baseline_output.spans]),
            (arm, [Span(*span) for span in example.arm_output.spans]),
        ]
        return Quotation(
            f"Where {arm} is {'better' if example.difference > 0 else 'worse'} than {baseline}",
            f"{place} {example.line}: {example.difference:+.1f} chrF",
            lines,
        )

    # Title and notes

    @cached_property
    def _results(self) -> dict[tuple[Arm, str, str], Result]:
        experiment = self.experiment
        return {
            (arm, metric, test_set): experiment.result(arm, metric, test_set)
            for arm in experiment.arms
            for metric in experiment.metrics
            for test_set in experiment.columns
        }

    @cached_property
    def _seeds(self) -> int | None:
        """How many every score has, if that is one number."""
        counts = {len(result.scores) for result in self._results.values() if result.scores}
        return counts.pop() if len(counts) == 1 else None

    @property
    def _data_notes(self) -> list[str]:
        """A table that is pasted elsewhere must still say that its corpus was only a sample."""
        records = (each.run.record.data for arm in self.experiment.arms for each in arm.evaluated)
        return data_notes(ReportedDataset(record, record.name, None) for record in records)

    @property
    def _is_lowercased(self) -> bool:
        scores = (score for each in self._results.values() for score in each.scores.values())
        return any(signature_fields(score.signature).get("case") == "lc" for score in scores)

    @property
    def subject_or_default(self) -> str:
        if self.subject:
            return self.subject
        runs = [each for arm in self.experiment.arms for each in arm.evaluated]
        datasets = _listed(each.run.record.data.name for each in runs)
        decodings = {each.evaluation.decoding.without_limit().label for each in runs}
        subject = f"{datasets} {_listed(self.experiment.test_sets)}".strip()
        return subject + (f", decoded by {decodings.pop()}" if len(decodings) == 1 else "")

    def _legend(self, metrics: Sequence[str], for_paper: bool) -> Iterator[str]:
        experiment = self.experiment
        baseline = self.name_of(experiment.baseline_arm)
        if self._seeds != 1:
            seeds = self._seeds if for_paper and self._seeds else "(n)"
            yield f"Mean ± standard deviation over {seeds} seeds."
        for arm in (arm for arm in experiment.arms if arm.is_ensemble):
            yield f"{self.name_of(arm)} is an ensemble of {arm.labels['ensemble']} seeds."
        if len(experiment.columns) > 1:
            yield f"The test sets are joined in '{ALL}', which has the difference and p."
        definitions = map(experiment.definition, metrics)
        if lower := [each.label for each in definitions if not each.higher_is_better]:
            yield f"Lower is better for {_listed(lower)}."
        effects = [each for each in experiment.effects() if each.comparison.metric in metrics]
        tests = _grouped(
            ((each.rests_on_one_seed, each.comparison.test), self.name_of(each.arm))
            for each in effects
        )
        stars = (
            "* p below the look's level, ** also below 0.01,"
            if experiment.looks
            else "* p < 0.05, ** p < 0.01"
        )
        for (is_one_seed, test), arms in tests.items():
            which = f" ({', '.join(arms)})" if len(tests) > 1 else ""
            lead = f"{ONE_SEED_MARK} p < 0.05" if is_one_seed else stars
            note = f"{lead} against {baseline}, by {TEST_LABELS[test]}{which}."
            if is_one_seed:
                note += " With one seed, that is about these two models: other seeds may disagree."
            elif not any(arm.is_trained for arm in experiment.arms):
                note += " Each file is a fixed system, so this ignores the noise between seeds."
            yield note
        for arm in self._others if experiment.looks else ():
            if effect := experiment.main_effect(arm):
                look, level = experiment.look(arm), effect.comparison.level
                yield (
                    f"{self.name_of(arm)} is tested on its first {look.seeds} seeds, of looks "
                    f"planned at {_listed(map(str, experiment.looks))}: the level is {level:.3g}, "
                    f"and the interval {100 * (1 - level):.2f}%.{self._baseline_at_look(effect)}"
                )

    def _baseline_at_look(self, effect: Effect) -> str:
        """The baseline goes on for other arms, so its row may not give this one's difference."""
        baseline, found = self.experiment.baseline_arm, effect.comparison
        values = self._results[baseline, found.metric, effect.test_set].values
        tested = values[: found.seeds[0]]
        mean = f"{fmean(tested):.{self.experiment.decimals(found.metric)}f}"
        note = f" On those seeds {self.name_of(baseline)} has {mean}."
        return note if len(tested) < len(values) else ""

    def _equivalence_note(self, margin: float) -> str:
        """The table's own interval is wider, and may cross the margin of an equivalent arm."""
        metric = self.experiment.metrics[0]
        decimals = self.experiment.decimals(metric)
        intervals = [
            f"{self.name_of(each.arm)} in "
            + format_interval(each.comparison.equivalence_interval, decimals, margin)
            + f" at {100 - 200 * each.comparison.level:.3g}%"
            for each in self.main_effects
            if each.verdict == "equivalent"
        ]
        rule = (
            f"An arm is equivalent if two one-sided tests put its difference in "
            f"{self._title(metric)} within ±{margin:g}."
        )
        return f"{rule} They put {_listed(intervals)}." if intervals else rule

    def _remarks(self) -> Iterator[str]:
        experiment = self.experiment
        advice = _grouped(
            (size.text, self.name_of(effect.arm))
            for effect in self._effects_of_seeds
            if (size := effect.sample_size)
        )
        for text, arms in advice.items():
            yield f"{', '.join(arms)}: {text}"
        sizes = (effect.sample_size for effect in self._effects_of_seeds)
        if not experiment.looks and any(size and size.seeds for size in sizes):
            yield "Adding seeds until p < 0.05 finds false effects. Plan them with a study's looks."
        if self._commands and not self.study_command:
            yield "To test over seeds, give `mlsctl compare` arms as NAME=PATTERN, or --by KEY."
        lost = [
            f"{self.name_of(effect.arm)} (p = {format_p(self._holm[effect.arm])})"
            for effect in self.main_effects
            if effect.stars and self._holm[effect.arm] >= LEVEL
        ]
        if lost:
            yield f"Not significant after Holm's correction for several arms: {_listed(lost)}."
        for arm in experiment.arms:
            for metric, obstacle in experiment.untested(arm).items():
                yield f"{self.name_of(arm)} is not tested on {metric}: {obstacle}"
            for name in dict.fromkeys(each.name for each in arm.repeats):
                yield f"{name} is left out: an older run has the same settings and seed."
        baseline = experiment.baseline_arm
        if same := [a for a in self._others if a.evaluated and not setting_changes(baseline, a)]:
            yield f"{_listed(map(self.name_of, same))}: the settings and data are the baseline's."

    @cached_property
    def main_effects(self) -> list[Effect]:
        return list(filter(None, map(self.experiment.main_effect, self._others)))

    @property
    def _effects_of_seeds(self) -> list[Effect]:
        """Those that more seeds could decide. An ensemble stays one system."""
        ensembles = {arm.name for arm in self.experiment.arms if arm.is_ensemble}
        return [each for each in self.main_effects if not ensembles & {each.arm, each.baseline}]

    @cached_property
    def _holm(self) -> dict[str, float]:
        p_values = {each.arm: each.comparison.p_value for each in self.main_effects}
        return dict(zip(p_values, holm(list(p_values.values())), strict=True))

    def _counted(self, arm: Arm) -> dict[str, tuple[int | None, int]]:
        """Each count with its total. Outputs are summed over seeds, which share their overlap."""
        runs = arm.evaluated
        metric = self.experiment.metrics[0]
        sizes = {
            name: len(score.statistics)
            for name in self.experiment.test_sets
            for score in self._results[arm, metric, name].scores.values()
        }
        overlaps = {each.test_set: each.overlap for each in runs}
        outputs = sum(sizes.get(each.test_set, 0) for each in runs)
        counts = {
            "reached_limit": (_sum(each.evaluation.count_at_limit for each in runs), outputs),
            "overlap": (_sum(overlaps.values()), sum(sizes.values())),
        }
        return counts if runs else {}

    def _counts(self) -> Iterator[tuple[str, bool]]:
        """Each note, and whether some count in it is known to be above 0."""
        counted = {arm: counts for arm in self.experiment.arms if (counts := self._counted(arm))}
        titles = {
            "reached_limit": "Outputs that reached the length limit",
            "overlap": "Pairs that are also in the training text",
        }
        for key, title in titles.items() if counted else ():
            texts = {
                arm: "unknown" if count is None else f"{count:,} of {total:,}" if count else "0"
                for arm, counts in counted.items()
                for count, total in [counts[key]]
            }
            some = [f"{self.name_of(arm)} {text}" for arm, text in texts.items() if text != "0"]
            some += ["otherwise 0"] * (len(some) < len(texts))
            first, *others = texts.values()
            listed = first if set(others) <= {first} else "; ".join(some)
            listed += " in each arm" * (listed == first and " of " in first and bool(others))
            yield f"{title}: {listed}.", any(counts[key][0] for counts in counted.values())

    def _signatures(self, metrics: Sequence[str]) -> Iterable[str]:
        return dict.fromkeys(
            f"{_label(metric)}: {score.signature}"
            for metric in metrics
            for (_, each, test_set), result in self._results.items()
            if each == metric and test_set in self.experiment.test_sets
            for score in result.scores.values()
        )

    @cached_property
    def _commands(self) -> list[str]:
        """Only for arms of one seed. Adding seeds after a test would find false effects."""
        if not any(effect.rests_on_one_seed for effect in self._effects_of_seeds):
            return []
        if self.study_command:
            return [f"{self.study_command} --seeds {SEEDS_FOR_A_VERDICT}"]
        arms = [arm for arm in self.experiment.arms if not arm.is_ensemble]
        return commands_for_more_seeds(arms, self.experiment.test_sets)

    # Numbers

    def _arm_json(self, arm: Arm) -> dict[str, Any]:
        experiment = self.experiment
        observations = [each for name in experiment.test_sets for each in arm.on(name)]
        effect = experiment.main_effect(arm)
        size = effect.sample_size if effect else None
        return {
            "name": arm.name,
            "members": list(dict.fromkeys(each.name for each in observations)),
            "seeds": arm.seeds(experiment.test_sets),
            "scores": [
                {"metric": metric, "test_set": name, "mean": result.mean}
                | {"deviation": result.deviation, "values": result.values}
                | {"signature": next(iter(result.scores.values())).signature}
                for (each, metric, name), result in self._results.items()
                if each is arm and result.scores
            ],
            "differences": {
                key: {"baseline": theirs, "arm": ours}
                for key, (theirs, ours) in setting_changes(
                    self.experiment.baseline_arm, arm
                ).items()
            },
            **{key: count for key, (count, _) in self._counted(arm).items()},
            "verdict": effect.verdict if effect else None,
            "sample_size": asdict(size) if size else None,
            "untested": experiment.untested(arm),
        }

    def _effect_json(self, effect: Effect) -> dict[str, Any]:
        is_main = any(effect is each for each in self.main_effects)
        return effect.to_json() | {"p_holm": self._holm[effect.arm] if is_main else None}

    def _records(self) -> list[dict[str, Any]]:
        records = []
        for (arm, metric, test_set), result in self._results.items():
            record: dict[str, Any] = {"arm": arm.name, "metric": metric, "test_set": test_set}
            record |= {"value": result.mean, "deviation": result.deviation}
            if effect := self.experiment.effect(arm, metric, test_set):
                record |= flat_interval(self._effect_json(effect))
            records.append(record | {"seeds": len(result.scores)})
        return records


def _label(metric: str) -> str:
    """The others' names are too wide, so they go by the keys that --metric takes."""
    return label_of(metric) if metric in LEADING_METRICS else metric


def _grouped(pairs: Iterable[tuple[Any, str]]) -> dict[Any, list[str]]:
    groups = defaultdict(list)
    for key, name in dict.fromkeys(pairs):
        groups[key].append(name)
    return groups


def _sum(counts: Iterable[int | None]) -> int | None:
    known = list(counts)
    return None if None in known else sum(filter(None, known))


def _listed(words: Iterable[str]) -> str:
    *others, last = [*dict.fromkeys(words)] or [""]
    return f"{', '.join(others)} and {last}" if others else last
