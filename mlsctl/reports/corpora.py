"""A dataset as reports see it, whether they know it from a run's record or from the workspace."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from mlsctl.data.dataset import Dataset
from mlsctl.data.dictionary import TEXT_CLASSES
from mlsctl.errors import MlsctlError
from mlsctl.runs.plan import configure_run
from mlsctl.runs.records import DataRecord
from mlsctl.settings import preset_names
from mlsctl.training.settings import Configuration, TrainingSettings, configure

CAVEATS = {
    "synthetic": "generated text, so its numbers say nothing about real languages",
    "sample": "not the full corpus; its files match neither the recipe's checksums nor its counts",
}


@dataclass(frozen=True, eq=False)
class ReportedDataset:
    record: DataRecord
    title: str
    """What `--data` takes: the name, with the version where the name alone would mislead."""
    dataset: Dataset | None
    """None if the runs were copied here without it."""
    _defaults: dict[str, Configuration] = field(default_factory=dict, repr=False)

    @property
    def is_multilingual(self) -> bool:
        return len(self.record.src_languages) > 1

    @property
    def direction(self) -> str:
        return f"{','.join(self.record.src_languages)}-{self.record.tgt}".upper()

    @property
    def caveats(self) -> list[str]:
        """The keys of `CAVEATS` that go with its name wherever that is shown."""
        applies = {"synthetic": self.record.is_synthetic, "sample": self.record.is_sample}
        return [caveat for caveat in CAVEATS if applies[caveat]]

    @property
    def marked_title(self) -> str:
        return f"{self.title} ({', '.join(self.caveats)})" if self.caveats else self.title

    @property
    def class_sizes(self) -> dict[str, int]:
        """Source, common and target tokens. Empty for data that came without its classes."""
        sizes = {kind.label: self.record.vocabulary.get(kind.label, 0) for kind in TEXT_CLASSES}
        return sizes if any(sizes.values()) else {}

    def defaults(self, preset: str) -> Configuration:
        """What `mlsctl train --preset PRESET` means on this dataset."""
        if preset not in self._defaults:
            self._defaults[preset] = self.resolve(preset, {})
        return self._defaults[preset]

    def resolve(self, preset: str, overrides: Mapping[str, Any]) -> Configuration:
        """What `mlsctl train` would make of these."""
        if self.dataset and self.dataset.pairs.get("train"):
            with suppress(MlsctlError):  # A faulty recipe or dataset is for `train` to report.
                return configure_run(self.dataset, preset, overrides)
        return configure(preset)

    def preset_for(self, settings: TrainingSettings, recorded: str | None) -> str:
        """The recorded preset if it is a shipped one, and else the shipped one most like it.

        A user's preset is a file that may be gone, so no command can rely on it.
        """
        if recorded and (recorded in self._defaults or recorded in preset_names()):
            return recorded
        values = settings.model_dump()

        def distance(preset: str) -> int:
            defaults = self.defaults(preset).settings.model_dump()
            return sum(value != defaults[key] for key, value in values.items())

        return min(preset_names(), key=distance)

    def to_json(self) -> dict[str, Any]:
        record = self.record
        return {
            "data": record.name,
            "version": record.version,
            "recipe": record.recipe,
            "sample": record.is_sample,
            "synthetic": record.is_synthetic,
        }


def data_notes(corpora: Iterable[ReportedDataset]) -> list[str]:
    present = {caveat for corpus in corpora for caveat in corpus.caveats}
    return [f"{key.capitalize()}: {text}." for key, text in CAVEATS.items() if key in present]
