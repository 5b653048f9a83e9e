"""The `mlsctl train` commands that fill a column's gaps, with its own settings."""

from collections.abc import Iterable

from mlsctl.errors import MlsctlError
from mlsctl.papers.variants import Condition, Group, System
from mlsctl.reports.commands import train_command
from mlsctl.runs.identity import run_id
from mlsctl.training.settings import TrainingSettings


def can_train(group: Group, system: System) -> bool:
    """False, for instance, of a separate vocabulary in a group that ties all embeddings."""
    return _settings(group, system, group.settings.seed) is not None


def train_commands(condition: Condition, system: System, seeds: Iterable[int]) -> list[str]:
    """One for each seed, unless that run is finished or running."""
    group = condition.group
    if group.is_imported:
        return []
    evaluation = next((each.evaluation for each in condition.observations), None)
    wanted = filter(None, (_settings(group, system, seed) for seed in seeds))
    return [
        train_command(group.corpus, group.preset, settings, evaluation)
        for settings in wanted
        if run_id(settings, group.corpus.record.sha256) not in group.selection.done
    ]


def _settings(group: Group, system: System, seed: int) -> TrainingSettings | None:
    vocabulary = group.corpus.record.vocabulary
    target, _, source = system.betas or (0, 0, 0)
    if (target and not vocabulary.get("target")) or (source and not vocabulary.get("source")):
        return None
    if group.settings.init and system.vocab != group.settings.vocab:
        return None
    try:
        return TrainingSettings.parse(group.shared_settings | system._asdict() | {"seed": seed})
    except MlsctlError:
        return None
