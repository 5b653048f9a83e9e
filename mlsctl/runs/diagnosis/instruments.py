"""The pronoun list and the BERT model that a run is measured with. Both are remembered."""

from dataclasses import dataclass
from pathlib import Path

from mlsctl.files import file_sha256, fingerprint
from mlsctl.metrics.diversity.bert import BertClassifier, default_model
from mlsctl.metrics.diversity.pronouns import Pronouns, load_pronouns
from mlsctl.runs.diagnosis.records import Sweep
from mlsctl.runs.diagnosis.settings import DiagnosisSettings

_KEY_LENGTH = 8


@dataclass(frozen=True)
class Instruments:
    pronouns: Pronouns | None
    bert: dict[str, str] | None
    """As `Sweep.bert`. Results that are stored for it are shown even without a classifier."""
    classifier: BertClassifier | None = None

    @classmethod
    def choose(
        cls, settings: DiagnosisSettings, lang: str, earlier: Sweep | None, device: str | None
    ) -> "Instruments":
        """What the settings name, or else what the earlier sweep used."""
        pronouns: Pronouns | None
        if settings.pronouns is None and earlier and earlier.pronouns:
            pronouns = Pronouns.parse(earlier.pronouns)
        else:
            pronouns = load_pronouns(lang, settings.pronouns)
        if settings.bert is None:
            return cls(pronouns, earlier.bert if earlier else None)
        model = settings.bert or default_model(lang)
        return cls(pronouns, _describe(model), BertClassifier(model, _torch_device(device)))

    @property
    def pronoun_lists(self) -> dict[str, list[str]] | None:
        return self.pronouns.model_dump(mode="json") if self.pronouns else None

    @property
    def pronouns_key(self) -> str:
        return fingerprint(self.pronoun_lists)[:_KEY_LENGTH]


def _describe(model: str) -> dict[str, str]:
    """A folder is known by what it holds, since it may be moved or trained again."""
    folder = Path(model)
    if not folder.is_dir():
        return {"model": model, "key": fingerprint(model)[:_KEY_LENGTH]}
    files = {path.name: file_sha256(path) for path in folder.iterdir() if path.is_file()}
    return {"model": folder.resolve().name, "key": fingerprint(files)[:_KEY_LENGTH]}


def _torch_device(name: str | None) -> str | None:
    if name is None:
        return None
    from mlsctl.models.devices import choose_device

    return str(choose_device(name))
