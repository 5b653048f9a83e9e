"""Link the packages that mlsctl needs from this environment into another's site-packages.

It spares installing torch again. Extras and development tools stay out, so that an import which
pyproject.toml does not declare fails there. Usage: link_dependencies.py SITE_PACKAGES
"""

import sys
import tomllib
from collections.abc import Iterable
from importlib.metadata import distribution
from pathlib import Path

from packaging.requirements import Requirement


def needed(requirements: Iterable[str]) -> set[str]:
    """These packages, and all that they require in turn."""
    waiting = [(Requirement(text), "") for text in requirements]
    seen: set[tuple[str, str]] = set()
    while waiting:
        requirement, for_extra = waiting.pop()
        if requirement.marker and not requirement.marker.evaluate({"extra": for_extra}):
            continue
        package = distribution(requirement.name)
        for extra in ("", *requirement.extras):
            if (package.name, extra) not in seen:
                seen.add((package.name, extra))
                waiting += [(Requirement(text), extra) for text in package.requires or ()]
    return {name for name, _ in seen}


def link(site_packages: Path) -> None:
    project = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text())["project"]
    for package in map(distribution, needed(project["dependencies"])):
        for entry in {file.parts[0] for file in package.files or ()} - {"..", "__pycache__"}:
            if not (site_packages / entry).exists():  # Several packages may share a folder.
                (site_packages / entry).symlink_to(str(package.locate_file(entry)))


if __name__ == "__main__":
    link(Path(sys.argv[1]))
