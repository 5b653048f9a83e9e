"""From layers of written settings to typed ones. Order: preset, recipe, file, flags."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, TypeVar

from mlsctl.decoding.settings import DecodingSettings
from mlsctl.engines.settings import Runtime, TrainingSettings, check_limits
from mlsctl.errors import MlsctlError, suggest
from mlsctl.settings import Settings, load_preset, merge, preset_names

GROUPS = (TrainingSettings, Runtime, DecodingSettings)
Group = TypeVar("Group", bound=Settings)


@dataclass(frozen=True)
class Configuration:
    settings: TrainingSettings
    runtime: Runtime
    decoding: DecodingSettings
    is_length_given: bool = False
    """Whether anything but a shipped preset says how long to train."""


def configure(preset: str, *layers: Mapping[str, Any]) -> Configuration:
    """Users see one flat list of keys; each goes to the group that declares it."""
    stack = [load_preset(preset), *layers]
    values = merge(*stack)
    given = merge(*layers) if preset in preset_names() else values
    known = {key for group in GROUPS for key in group.model_fields}
    if unknown := sorted(values.keys() - known):
        raise MlsctlError(f"Unknown setting '{unknown[0]}'.", suggest(unknown[0], known))

    def parse(group: type[Group]) -> Group:
        own = [{key: each[key] for key in group.model_fields if key in each} for each in stack]
        parsed = group.parse_layers(own)
        check_limits(parsed)
        return parsed

    return Configuration(
        parse(TrainingSettings),
        parse(Runtime),
        parse(DecodingSettings),
        is_length_given=any(given.get(key) is not None for key in ("epochs", "max_updates")),
    )
