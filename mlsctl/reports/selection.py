"""What a report is about: some of a workspace's runs, their stored scores, and their datasets."""

import logging
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from mlsctl.analysis.comparison import check_disjoint, sentence_pairs
from mlsctl.analysis.observations import Observation, RunObservation
from mlsctl.analysis.selection import parse_where
from mlsctl.data.dataset import Dataset, list_datasets
from mlsctl.decoding.settings import DecodingSettings
from mlsctl.errors import MlsctlError, suggest
from mlsctl.metrics.own import ChosenMetrics, MetricChoice, choose_metrics
from mlsctl.reports.corpora import ReportedDataset
from mlsctl.runs.diagnosis.settings import DiagnosisSettings
from mlsctl.runs.evaluation import Evaluation
from mlsctl.runs.records import DataRecord
from mlsctl.runs.store import Run, run_names
from mlsctl.workspace import Workspace

log = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False)
class Selection:
    workspace: Workspace
    runs: Sequence[Run]
    """Oldest first."""
    corpora: Sequence[ReportedDataset]
    """Those of the runs, and prepared datasets that have no runs."""
    done: frozenset[str]
    """The identity of each run of the workspace, selected or not, that needs no command."""
    metrics: ChosenMetrics = field(default_factory=lambda: ChosenMetrics([], []))
    """The one that was asked for, if any."""
    splits: Sequence[str] = ()
    """What to score instead of each table's own test set."""
    published: bool = False
    """Whether tables show published numbers."""
    decodings: Mapping[str, DecodingSettings] = field(default_factory=dict)
    """By run: the decoding to show, where that is not the one that training made."""
    diagnoses: Mapping[str, DiagnosisSettings] = field(default_factory=dict)
    """By run: the part of its diagnosis to show, where that is not all of it."""
    looks: Sequence[int] = ()
    """The numbers of seeds at which a study planned to test. Every test keeps to them."""
    margin: float | None = None
    """A study's, on `metric`."""
    _read: dict[tuple[str, str], RunObservation | str] = field(default_factory=dict, repr=False)
    _intact: dict[tuple[str, str], bool] = field(default_factory=dict, repr=False)

    @property
    def metric(self) -> str | None:
        return next(iter(self.metrics.names), None)

    def corpus_of(self, run: Run) -> ReportedDataset:
        return next(each for each in self.corpora if each.record.sha256 == run.record.data.sha256)

    def observe(self, run: Run, split: str) -> RunObservation | str:
        """Its stored output on a test set, or the word that says why it has none."""
        if (run.name, split) not in self._read:
            found = self._read[run.name, split] = self._observe(run, split)
            if isinstance(found, RunObservation) and found.evaluation.has_statistics:
                found.add_metrics(self.metrics)
        return self._read[run.name, split]

    def observations(self, runs: Iterable[Run], splits: Sequence[str]) -> list[RunObservation]:
        found = (self.observe(run, split) for run in runs for split in splits)
        return [each for each in found if isinstance(each, RunObservation)]

    def disjoint_tests(self, runs: Sequence[Run]) -> list[str]:
        """The test sets that they were scored on, but for any that repeats an earlier one."""
        names = [split for split in scored_splits(runs) if split not in ("train", "valid")]
        if len(names) < 2:
            return names
        kept: dict[str, list[tuple[str | None, str]]] = {}
        for name in names:
            more = kept | {name: sentence_pairs(self.observations(runs, [name]))}
            try:
                check_disjoint(more)
                kept = more
            except MlsctlError as error:
                log.warning("Claims leave out '%s': %s", name, error.cause)
        return list(kept)

    def check_statistics(self, observations: Iterable[Observation]) -> None:
        """One that has lost its counts for each sentence is left with no metric to test."""
        for each in observations:
            if (key := (each.name, each.test_set)) not in self._intact:
                try:
                    self._intact[key] = bool(each.score(each.metrics[0]))
                except (MlsctlError, OSError) as error:
                    log.warning("The run %s cannot be tested: %s", each.name, error)
                    self._intact[key] = False
            each.metrics = each.metrics if self._intact[key] else []

    def _observe(self, run: Run, split: str) -> RunObservation | str:
        try:
            if (status := run.status) != "finished":
                return status
            evaluation = self._evaluation(run, split)
            return RunObservation(evaluation) if evaluation else "n/a"
        except (MlsctlError, OSError) as error:
            log.warning("Leaving out a score of the run %s: %s", run.name, error)
            return "damaged"

    def _evaluation(self, run: Run, split: str) -> Evaluation | None:
        if decoding := self.decodings.get(run.name):
            return run.find_evaluation(split, decoding)
        if (reported := run.reported(split)) or split not in scored_splits([run]):
            return reported
        return run.find_evaluation(split, run.own_decoding())


def select(
    workspace: Workspace,
    runs: Iterable[Run] | None = None,
    *,
    data: Sequence[str] = (),
    where: Sequence[str] = (),
    metric: MetricChoice | None = None,
    options: Mapping[str, Any] | None = None,
    split: str | Sequence[str] | None = None,
    published: bool = False,
    decodings: Mapping[str, DecodingSettings] | None = None,
    diagnoses: Mapping[str, DiagnosisSettings] | None = None,
) -> Selection:
    """All the workspace's runs, or `runs`, without those that `data` and `where` rule out."""
    metrics = choose_metrics([] if metric is None else [metric], options)
    matches, statuses = parse_where(where), _readable_runs(workspace)
    datasets, current = list_datasets(workspace, all_versions=True), list_datasets(workspace)
    known = [*(run.record.data for run, _ in statuses), *map(DataRecord.of, datasets)]
    wanted = _hashes_of(data, known)
    names = None if runs is None else {run.name for run in runs}
    chosen = [
        run
        for run, _ in statuses
        if (names is None or run.name in names)
        and run.record.data.sha256 in wanted
        and matches(run)
    ]
    if where and not chosen:
        raise MlsctlError(f"No run matches --where {' '.join(where)}.", "`mlsctl runs` lists them.")
    splits = list(dict.fromkeys([split] if isinstance(split, str) else split or ()))
    for name in splits:
        if (scored := scored_splits(chosen)) and name not in scored:
            raise MlsctlError(f"No run was scored on '{name}'.", suggest(name, scored))
    records = [run.record.data for run in chosen]
    if data or (names is None and not where):
        shown = [*current, *(dataset for dataset in datasets if dataset.ref in data)]
        records += [DataRecord.of(dataset) for dataset in shown if dataset.sha256 in wanted]
    return Selection(
        workspace=workspace,
        runs=chosen,
        corpora=_corpora(records, datasets, {dataset.ref for dataset in current}),
        done=frozenset(
            run.record.id for run, state in statuses if state in ("finished", "running")
        ),
        metrics=metrics,
        splits=splits,
        published=published,
        decodings=decodings or {},
        diagnoses=diagnoses or {},
    )


def scored_splits(runs: Iterable[Run]) -> list[str]:
    """Those that training scored, and those that the final weights were given later."""
    found: dict[str, None] = {}
    for run in runs:
        keys = (each.key.rpartition("-final-")[0] for each in run.evaluations())
        found |= dict.fromkeys([*run.outcome.reported, *filter(None, keys)])
    return sorted(found, key=lambda split: split != "test")


def _readable_runs(workspace: Workspace) -> list[tuple[Run, str]]:
    """Oldest first, each with its status. One that cannot be read is left out, with a warning."""
    found = []
    for name in run_names(workspace):
        try:
            run = Run(workspace, name)
            _ = run.settings
            found.append((run, run.status))
        except (MlsctlError, OSError) as error:
            log.warning("Leaving out the run %s: %s", name, error)
    return sorted(found, key=lambda each: each[0].record.created)


def _hashes_of(names: Sequence[str], known: Sequence[DataRecord]) -> set[str]:
    """A bare name means all its versions, and no name means every dataset."""
    for name in names:
        if not any(name in (record.name, record.ref) for record in known):
            choices = {record.ref if "@" in name else record.name for record in known}
            remedy = suggest(name, choices) or "Make it with `mlsctl prepare`."
            raise MlsctlError(f"There is no dataset '{name}'.", remedy)
    return {each.sha256 for each in known if not names or {each.name, each.ref} & set(names)}


def _corpora(
    records: Sequence[DataRecord], datasets: Sequence[Dataset], current: set[str]
) -> list[ReportedDataset]:
    """The same data under two names is one corpus."""
    distinct: dict[str, DataRecord] = {}
    for record in records:
        distinct.setdefault(record.sha256, record)
    versions = Counter(record.name for record in distinct.values())
    present = {dataset.ref: dataset for dataset in datasets}
    corpora = []
    for record in distinct.values():
        is_superseded = record.ref in present and record.ref not in current
        title = record.ref if is_superseded or versions[record.name] > 1 else record.name
        corpora.append(ReportedDataset(record, title, present.get(record.ref)))
    return corpora
