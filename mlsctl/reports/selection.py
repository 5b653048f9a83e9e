"""What a report is about: some of a workspace's runs, in groups, and its datasets."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from mlsctl.data.dataset import Dataset, list_datasets
from mlsctl.decoding.settings import DecodingSettings
from mlsctl.errors import MlsctlError, suggest
from mlsctl.metrics.base import METRICS
from mlsctl.reports.corpora import Corpus
from mlsctl.reports.filters import parse_where
from mlsctl.reports.groups import Group, describe_setup, side_by_side
from mlsctl.reports.results import Result, read_results
from mlsctl.runs.diagnosis.settings import DiagnosisSettings
from mlsctl.runs.identity import group_id
from mlsctl.runs.records import DataRecord
from mlsctl.runs.store import Run
from mlsctl.workspace import Workspace

DEFAULT_METRIC = "bleu_compound"


@dataclass(frozen=True, eq=False)
class Selection:
    workspace: Workspace
    groups: list[Group]
    corpora: list[Corpus]
    """Those of the groups, and prepared datasets that have no runs."""
    done: frozenset[str]
    """The identity of each run of the workspace, selected or not, that needs no command."""
    metric: str = DEFAULT_METRIC
    split: str | None = None
    """What to score instead of each table's own split."""
    published: bool = False
    """Whether tables show the paper's numbers."""
    diagnoses: Mapping[str, DiagnosisSettings] = field(default_factory=dict)
    """By run: the part of its diagnosis to show, where that is not all of it."""

    @property
    def results(self) -> list[Result]:
        return [result for group in self.groups for result in group.results]

    def setup_of(self, group: Group) -> str:
        """Its settings in a few words, unless they are those of every run here."""
        is_only = self._has_one_setup and not group.is_imported
        return "" if is_only else describe_setup([group])

    @cached_property
    def _has_one_setup(self) -> bool:
        return len(side_by_side(self.groups)) == 1


def select(
    workspace: Workspace,
    runs: Iterable[Run] | None = None,
    *,
    data: Sequence[str] = (),
    where: Sequence[str] = (),
    metric: str | None = None,
    split: str | None = None,
    published: bool = False,
    decodings: Mapping[str, DecodingSettings] | None = None,
    diagnoses: Mapping[str, DiagnosisSettings] | None = None,
) -> Selection:
    """All the workspace's runs, or `runs`, less those that `data` and `where` rule out.

    A run named in `decodings` is shown with that decoding's scores, in place of its reported ones.
    """
    if metric is not None and metric not in METRICS:
        raise MlsctlError(f"Unknown metric '{metric}'.", suggest(metric, METRICS))
    matches = parse_where(where)
    everything = read_results(workspace, decodings or {})
    datasets, current = list_datasets(workspace, all_versions=True), list_datasets(workspace)
    known = [*(result.run.record.data for result in everything), *map(DataRecord.of, datasets)]
    wanted = _hashes_of(data, known)
    names = None if runs is None else {run.name for run in runs}
    results = [
        result
        for result in everything
        if (names is None or result.name in names)
        and result.run.record.data.sha256 in wanted
        and matches(result)
    ]
    if where and not results:
        raise MlsctlError(f"No run matches --where {' '.join(where)}.", "`mlsctl runs` lists them.")
    _check_split(split, results)
    records = [result.run.record.data for result in results]
    if data or (names is None and not where):
        shown = [*current, *(dataset for dataset in datasets if dataset.ref in data)]
        records += [DataRecord.of(dataset) for dataset in shown if dataset.sha256 in wanted]
    corpora = _corpora(records, datasets, {dataset.ref for dataset in current})
    return Selection(
        workspace=workspace,
        groups=_groups(results, corpora),
        corpora=list(corpora.values()),
        done=frozenset(
            result.run.record.id
            for result in everything
            if result.status in ("finished", "running")
        ),
        metric=metric or DEFAULT_METRIC,
        split=split,
        published=published,
        diagnoses=diagnoses or {},
    )


def _hashes_of(names: Sequence[str], known: Sequence[DataRecord]) -> set[str]:
    """A bare name means all its versions, and no name means every dataset."""
    for name in names:
        if not any(name in (record.name, record.ref) for record in known):
            choices = {record.ref if "@" in name else record.name for record in known}
            remedy = suggest(name, choices) or "Make it with `mlsctl prepare`."
            raise MlsctlError(f"There is no dataset '{name}'.", remedy)
    return {each.sha256 for each in known if not names or {each.name, each.ref} & set(names)}


def _check_split(split: str | None, results: Sequence[Result]) -> None:
    scored = {name for result in results for name in result.readings}
    if split and scored and split not in scored:
        raise MlsctlError(f"No run was scored on '{split}'.", suggest(split, scored))


def _corpora(
    records: Sequence[DataRecord], datasets: Sequence[Dataset], current: set[str]
) -> dict[str, Corpus]:
    """By hash: the same data under two names is one corpus."""
    distinct: dict[str, DataRecord] = {}
    for record in records:
        distinct.setdefault(record.sha256, record)
    versions = Counter(record.name for record in distinct.values())
    present = {dataset.ref: dataset for dataset in datasets}
    corpora = {}
    for sha256, record in distinct.items():
        is_superseded = record.ref in present and record.ref not in current
        title = record.ref if is_superseded or versions[record.name] > 1 else record.name
        corpora[sha256] = Corpus(record, title, present.get(record.ref))
    return corpora


def _groups(results: Sequence[Result], corpora: dict[str, Corpus]) -> list[Group]:
    """With no run at all, each dataset gets an empty group, so that tables say what to train."""
    if not results:
        prepared = [(corpus, corpus.dataset) for corpus in corpora.values() if corpus.dataset]
        return [Group.without_runs(corpus, dataset.preset) for corpus, dataset in prepared]
    members = defaultdict(list)
    for result in results:
        sha256 = result.run.record.data.sha256
        members[sha256, group_id(result.settings, sha256), result.is_imported].append(result)
    return [Group.of(corpora[sha256], each) for (sha256, *_), each in members.items()]
