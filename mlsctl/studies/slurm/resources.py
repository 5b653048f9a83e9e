"""What each run asks of the cluster."""

import re
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import AfterValidator, BeforeValidator, Field, NonNegativeInt, PositiveInt

from mlsctl.settings import Settings, listed
from mlsctl.yaml_text import load_yaml

# Following and requeueing the jobs depend on these.
_RESERVED = {"array", "error", "job-name", "no-requeue", "nodes", "ntasks", "output", "signal"}


def _one_line(text: str) -> str:
    if not text.isprintable():
        raise ValueError("it should be one line")
    return text


def _free_option(name: str) -> str:
    if not re.fullmatch(r"[a-z][a-z-]*", name):
        raise ValueError("it should be an option's long name, such as mail-user")
    if name in _RESERVED:
        raise ValueError("mlsctl sets this option itself")
    return name


_Value = Annotated[str, AfterValidator(_one_line)]


class Resources(Settings):
    """For one run. What is left out is the cluster's default."""

    partition: _Value | None = None
    account: _Value | None = None
    qos: _Value | None = None
    constraint: _Value | None = None
    time: _Value | None = None
    """The limit of one sitting, as sbatch reads it: 90, 12:00:00 or 2-0."""
    mem: _Value | None = None
    """Memory, such as 32G."""
    cpus: PositiveInt | None = None
    gpus: NonNegativeInt | None = None
    """By default the run's `devices`, if the partition has GPUs and `device` is not cpu."""
    warning_seconds: Annotated[int, Field(ge=1, le=65_535)] = 120
    """How long before the time limit a run is told to save."""
    max_requeues: NonNegativeInt = 100
    """A run that has gone back into the queue this often is left interrupted."""
    setup: Annotated[tuple[str, ...], BeforeValidator(listed)] = ()
    """Shell lines to run first, such as `module load cuda`."""
    sbatch: dict[Annotated[str, AfterValidator(_free_option)], _Value | None] = Field(
        default_factory=dict
    )
    """Any other sbatch options, by their long names. One that takes no value is left empty."""
    folder: Path | None = None
    """Where job scripts and logs go. Every node must see it. By default, in mlsctl's cache."""

    @classmethod
    def load(cls, path: Path) -> Self:
        resources = cls.parse(load_yaml(path), str(path))
        folder = resources.folder and path.parent / resources.folder.expanduser()
        return resources.model_copy(update={"folder": folder})

    @property
    def names_gpus(self) -> bool:
        return self.gpus is not None or any(key.startswith(("gpus", "gres")) for key in self.sbatch)

    def for_submitit(self, warning_signal: str) -> dict[str, Any]:
        same_name = {"partition", "account", "qos", "constraint", "time", "mem"}
        options = {name: True if value is None else value for name, value in self.sbatch.items()}
        warning = f"B:{warning_signal}@{self.warning_seconds}"  # B: to the batch script itself.
        return self.model_dump(include=same_name) | {
            "cpus_per_task": self.cpus,
            "gpus_per_node": self.gpus or None,
            "setup": list(self.setup),
            "additional_parameters": {"requeue": True, "signal": warning, **options},
        }
