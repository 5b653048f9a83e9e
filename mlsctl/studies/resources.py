"""What each run asks of Slurm: the file of `--resources`, as sbatch's options."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    NonNegativeInt,
    PositiveInt,
    field_validator,
)

from mlsctl.settings import Settings, listed, load_yaml

# Following and requeueing the jobs depend on these.
_RESERVED = {"array", "error", "job-name", "no-requeue", "nodes", "ntasks", "output", "signal"}
# With these, sbatch does not queue the script and answer at once with its job's number.
_UNFOLLOWABLE = {"parsable", "quiet", "test-only", "wait", "wrap"}
_SAME_NAME = {"partition", "account", "qos", "constraint", "time", "mem"}
_BOOLEANS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}
# These are no switches: they take a word for false and one for true.
_SPELLED_BOOLEANS = {"kill-on-invalid-dep": ("no", "yes"), "wait-all-nodes": ("0", "1")}
# sbatch reads SBATCH_ and an option's name from the environment, but for these.
_VARIABLES = {"array": "ARRAY_INX", "mem": "MEM_PER_NODE", "time": "TIMELIMIT"}


def _one_line(text: str) -> str:
    if not text.isprintable():
        raise ValueError("it should be one line")
    return text


def _free_option(name: str) -> str:
    if not re.fullmatch(r"[a-z][a-z-]*", name):
        raise ValueError("it should be an option's long name, such as mail-user")
    # sbatch also takes the start of an option's name.
    if any(option.startswith(name) for option in _RESERVED):
        raise ValueError("mlsctl sets this option itself")
    if any(option.startswith(name) for option in _UNFOLLOWABLE):
        raise ValueError("mlsctl could not follow the jobs")
    return "clusters" if "clusters".startswith(name) else name


def _shell_lines(lines: tuple[str, ...]) -> tuple[str, ...]:
    """sbatch would read an option there too, and could send the jobs where nobody looks."""
    if re.search(r"^\s*#SBATCH", "\n".join(lines), re.MULTILINE):
        raise ValueError("give sbatch's options under `sbatch`")
    return lines


def _sbatch_value(name: str, value: str | bool | None) -> str | bool:
    """True for a switch to give, and False for one to leave out."""
    meant = True if value is None else _BOOLEANS.get(str(value).lower(), value)
    is_spelled = isinstance(meant, bool) and name in _SPELLED_BOOLEANS
    return _SPELLED_BOOLEANS[name][bool(meant)] if is_spelled else meant


_Value = Annotated[str, AfterValidator(_one_line)]
_Option = Annotated[
    str | bool | None,
    AfterValidator(lambda value: _one_line(value) if isinstance(value, str) else value),
]


class Resources(Settings):
    """For one run. What is left out is the cluster's default."""

    partition: _Value | None = None
    account: _Value | None = None
    qos: _Value | None = None
    constraint: _Value | None = None
    time: _Value | None = None
    """The time limit of one job, as sbatch reads it: 90, 12:00:00 or 2-0."""
    mem: _Value | None = None
    """Memory, such as 32G."""
    cpus: PositiveInt | None = None
    gpus: NonNegativeInt | None = None
    """By default the run's `devices`, if the partition has GPUs and `device` is not cpu."""
    warning_seconds: Annotated[int, Field(ge=1, le=65_535)] = 120
    """How long before the time limit a run is told to save."""
    max_requeues: NonNegativeInt = 100
    """A run that has gone back into the queue this often is left interrupted."""
    setup: Annotated[tuple[str, ...], BeforeValidator(listed), AfterValidator(_shell_lines)] = ()
    """Shell lines to run first, such as `module load cuda`."""
    sbatch: dict[Annotated[str, AfterValidator(_free_option)], _Option] = Field(
        default_factory=dict
    )
    """Any other sbatch options, by their long names. One that takes no value is true or false."""
    folder: Path | None = None
    """Where job scripts and logs go. Every node must see it. By default, in mlsctl's cache."""

    @field_validator("sbatch")
    @classmethod
    def _with_booleans(cls, given: dict[str, Any]) -> dict[str, str | bool]:
        options = {name: _sbatch_value(name, value) for name, value in given.items()}
        if options.get("requeue") is False:
            raise ValueError("jobs are requeued when their time runs out; see max_requeues")
        if any(options.get(name) is True for name in ("clusters", "partition")):
            raise ValueError("clusters and partition take a name")
        return options

    @classmethod
    def load(cls, path: Path) -> Self:
        resources = cls.parse(load_yaml(path), str(path))
        folder = resources.folder and path.parent / resources.folder.expanduser()
        return resources.model_copy(update={"folder": folder})

    @property
    def names_gpus(self) -> bool:
        return self.gpus is not None or any(key.startswith(("gpus", "gres")) for key in self.sbatch)

    @property
    def chosen_partition(self) -> str | None:
        """By the file or else by sbatch's variable. None is the cluster's default."""
        return self._chosen("partition", self.partition or os.environ.get("SBATCH_PARTITION"))

    @property
    def chosen_clusters(self) -> str | None:
        """Likewise. None is the local one."""
        inherited = os.environ.get("SLURM_CLUSTERS") or os.environ.get("SBATCH_CLUSTERS")
        return self._chosen("clusters", inherited)

    def _chosen(self, option: str, otherwise: str | None) -> str | None:
        return str(self.sbatch[option]) if self.sbatch.get(option) else otherwise or None

    @contextmanager
    def sbatch_environment(self, job_name: str) -> Iterator[None]:
        """sbatch prefers its variables to a script's options, so they must not contradict those.

        The name and the cluster, by which the jobs are found again, are set here so that they win.
        """
        given = {name for name in _SAME_NAME if getattr(self, name)} | self.sbatch.keys()
        given |= {"gpus-per-node"} if self.gpus is not None else set()
        before = dict(os.environ)
        chosen = {"SBATCH_JOB_NAME": job_name, "SBATCH_CLUSTERS": self.chosen_clusters}
        try:
            os.environ.pop("SLURM_CLUSTERS", None)
            for name in given | _RESERVED | _UNFOLLOWABLE | {"clusters"}:
                variable = _VARIABLES.get(name, name.upper().replace("-", "_"))
                os.environ.pop(f"SBATCH_{variable}", None)
            os.environ.update({key: value for key, value in chosen.items() if value})
            yield
        finally:
            for key in chosen:
                os.environ.pop(key, None)
            os.environ.update(before)

    def for_submitit(self, warning_signal: str) -> dict[str, Any]:
        options = {name: value for name, value in self.sbatch.items() if value is not False}
        warning = f"B:{warning_signal}@{self.warning_seconds}"  # B: to the batch script itself.
        return self.model_dump(include=_SAME_NAME) | {
            "cpus_per_task": self.cpus,
            "gpus_per_node": self.gpus or None,
            "setup": list(self.setup),
            "additional_parameters": {"requeue": True, "signal": warning, **options},
        }
