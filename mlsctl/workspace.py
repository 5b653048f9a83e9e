"""Where work and downloads are kept, and what things there may be called."""

import os
import re
from dataclasses import dataclass
from pathlib import Path

from mlsctl.errors import MlsctlError

_MAX_NAME_BYTES = 150
# Path separators, what Windows forbids in a file name, and `@`, which introduces a version.
_FORBIDDEN_IN_NAME = re.compile(r"[/\\:*?\"|@\x00-\x1f\x7f\ud800-\udfff]|^[.\s-]|[.\s]$")


@dataclass(frozen=True)
class Workspace:
    """A folder of datasets and runs. It holds no absolute path, so it can be moved."""

    root: Path

    @classmethod
    def default(cls) -> "Workspace":
        return cls(Path(os.environ.get("MLSCTL_WORKSPACE") or "experiments").expanduser())

    @property
    def datasets(self) -> Path:
        return self.root / "datasets"

    @property
    def runs(self) -> Path:
        return self.root / "runs"

    @property
    def testsets(self) -> Path:
        return self.root / "testsets"

    @property
    def studies(self) -> Path:
        return self.root / "studies"

    @property
    def locks(self) -> Path:
        return self.root / "locks"

    def without_root(self, message: str) -> str:
        """`message` as it may be stored, with its paths relative to the workspace."""
        return message.replace(f"{self.root}{os.sep}", "")

    def lock_file(self, kind: str, name: str) -> Path:
        """Locks live apart from what they guard, which can then be made or deleted under them."""
        return self.locks / f"{kind}-{name}.lock"


def cache_folder() -> Path:
    """The user's folder for downloads and fairseq's environment, shared by all workspaces."""
    from platformdirs import user_cache_path

    chosen = os.environ.get("MLSCTL_CACHE")
    return Path(chosen).expanduser() if chosen else user_cache_path("mlsctl")


def check_name(name: str, kind: str) -> str:
    """Return `name` if it is safe as one folder's name."""
    if not name or _FORBIDDEN_IN_NAME.search(name) or len(name.encode()) > _MAX_NAME_BYTES:
        raise MlsctlError(
            f"{name!r} cannot be the name of a {kind}.",
            f'Use at most {_MAX_NAME_BYTES} bytes, none of / \\ : * ? " | @, '
            "no dot or space at either end, and no dash at the start.",
        )
    return name
