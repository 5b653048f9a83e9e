"""From layers of written settings to typed ones. Order: preset, recipe, file, flags."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from mlsctl.decoding.settings import DecodingSettings
from mlsctl.engines.settings import Runtime, TrainingSettings
from mlsctl.errors import MlsctlError, suggest
from mlsctl.files import shipped
from mlsctl.settings import Layer, Settings, merge
from mlsctl.yaml_text import load_yaml

GROUPS = (TrainingSettings, Runtime, DecodingSettings)
Group = TypeVar("Group", bound=Settings)


@dataclass(frozen=True)
class Configuration:
    settings: TrainingSettings
    runtime: Runtime
    decoding: DecodingSettings


def preset_names() -> list[str]:
    return sorted(path.stem for path in shipped("presets").glob("*.yaml"))


def load_preset(name: str) -> Layer:
    """A shipped preset by its name, or a user's by the path of its YAML file."""
    if name in preset_names():
        return load_yaml(shipped("presets") / f"{name}.yaml")
    if name.endswith((".yaml", ".yml")):
        return load_yaml(Path(name))
    raise MlsctlError(f"There is no preset '{name}'.", suggest(name, preset_names()))


def configure(preset: str, *layers: Mapping[str, Any]) -> Configuration:
    """Users see one flat list of keys; each goes to the group that declares it."""
    values = merge(load_preset(preset), *layers)
    known = {key for group in GROUPS for key in group.model_fields}
    if unknown := sorted(values.keys() - known):
        raise MlsctlError(f"Unknown setting '{unknown[0]}'.", suggest(unknown[0], known))

    def parse(group: type[Group]) -> Group:
        return group.parse({key: values[key] for key in group.model_fields if key in values})

    return Configuration(parse(TrainingSettings), parse(Runtime), parse(DecodingSettings))
