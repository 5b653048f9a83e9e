"""A bundle: finished runs with their datasets and added test sets, as one zip file.

Its members lie as they do in a workspace, and the first lists the SHA-256 of the others. A bundle
is unpacked into a workspace of its own and checked there, before any of it is put in place.
"""

import json
import logging
import re
import shutil
import stat
import unicodedata
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path, PurePosixPath
from zipfile import ZIP_DEFLATED, ZIP_STORED, ZipFile, ZipInfo

from rich.filesize import decimal

from mlsctl import progress
from mlsctl.data.archives import open_zip
from mlsctl.data.dataset import move_dataset, open_dataset
from mlsctl.data.layout import OVERLAP_FILE
from mlsctl.data.readers.lines import check_expansion, reporting_damage
from mlsctl.errors import MlsctlError
from mlsctl.files import (
    FORMAT_VERSION,
    atomic_write,
    changed_files,
    file_sha256,
    link_or_copy,
    move_folder,
    nearest_existing,
    staging_folder,
    write_json,
)
from mlsctl.runs.records import BundleManifest, read_record
from mlsctl.runs.removal import keeping_dataset
from mlsctl.runs.store import BUNDLE_FILE, OUTCOME_FILE, Run, run_names
from mlsctl.runs.verification import verify
from mlsctl.workspace import Workspace, check_name

log = logging.getLogger(__name__)

SUFFIX = ".bundle"
MAX_JSON_BYTES = 100 * 10**6

_MANIFEST = "manifest.json"
_NAME_IN_ZIP_HEADER = 30
# Whatever else lies in a run's folder stays at home: checkpoints, logs with paths, a user's notes.
_RUN_FILE = re.compile(
    r"(run|outcome|environment)\.json|metrics\.jsonl|(model|init)\.safetensors"
    r"|code/(smoothing|loss)\.py|prior\.safetensors"
    r"|evaluations/[^./][^/]*/(evaluation\.json|hypotheses\.(txt|jsonl)|statistics\.safetensors)"
    r"|diagnostics/(measures/)?[^./][^/]*\.json"
)
_UNSAFE_IN_PATH = re.compile(r'[\\:*?"|\x00-\x1f\x7f]|(^|/)([./]|$)|[. ](/|$)')
_FOLDER_DEPTHS = {"runs": 2, "datasets": 3, "testsets": 3}


@dataclass(frozen=True)
class Contents:
    runs: list[str]
    datasets: list[str]
    """As NAME@VERSION."""
    test_sets: list[str]

    @classmethod
    def of(cls, folders: Iterable[str]) -> "Contents":
        found: dict[str, list[list[str]]] = {kind: [] for kind in _FOLDER_DEPTHS}
        for kind, *names in sorted(folder.split("/") for folder in folders):
            found[kind].append(names)
        return cls(
            [name for (name,) in found["runs"]],
            ["@".join(names) for names in found["datasets"]],
            [f"{name} ({direction})" for name, direction in found["testsets"]],
        )


def is_bundle(path: Path) -> bool:
    """By its name or its start, so that a bundle that was cut short still counts as one."""
    if path.suffix == SUFFIX or not path.is_file():
        return path.suffix == SUFFIX
    with path.open("rb") as file:
        file.seek(_NAME_IN_ZIP_HEADER)
        return file.read(len(_MANIFEST)) == _MANIFEST.encode()


def export_bundle(runs: Sequence[Run], path: Path) -> Contents:
    """The same runs give the same bytes: a member has no date, owner or permissions of its own."""
    if path.exists() or path.is_symlink():
        raise MlsctlError(f"{path} already exists.", "Name a new file with --output.")
    files = _needed_files(runs)
    hashes = {name: file_sha256(file) for name, file in files.items()}
    with (
        atomic_write(path) as scratch,
        ZipFile(scratch, "w") as archive,
        progress.task("Packing", total=len(files)) as task,
    ):
        manifest = {"format": FORMAT_VERSION, "files": hashes}
        archive.writestr(ZipInfo(_MANIFEST), json.dumps(manifest, indent=2))
        for name, file in files.items():
            member = ZipInfo(name)
            member.file_size = file.stat().st_size
            member.compress_type = ZIP_STORED if file.suffix == ".safetensors" else ZIP_DEFLATED
            with file.open("rb") as source, archive.open(member, "w") as target:
                shutil.copyfileobj(source, target)
            task.advance()
    return Contents.of(_by_folder(hashes))


def import_bundle(workspace: Workspace, path: Path) -> tuple[Contents, Contents]:
    """What was added to the workspace, and what it had already."""
    if not path.is_file():
        raise MlsctlError(f"{path}: no such file.")
    with _staging(workspace) as staged:
        with _refusing(path, staged):
            hashes = _unpack(path, staged.root)
            runs = [Run(staged, check_name(name, "run")) for name in run_names(staged)]
            _check_contents(runs, hashes)
        folders = _by_folder(hashes)
        present = {name for name, files in folders.items() if _is_present(workspace, name, files)}
        origin = {"file": path.name, "sha256": file_sha256(path)}
        origin["imported"] = datetime.now(UTC).isoformat(timespec="seconds")
        for run in runs:
            write_json(run.folder / BUNDLE_FILE, origin)
        _put_in_place(workspace, runs, folders)
    return Contents.of(folders.keys() - present), Contents.of(present)


def _needed_files(runs: Sequence[Run]) -> dict[str, Path]:
    """By their paths in the workspace, once every hash that the runs record has been checked."""
    files: set[Path] = set()
    with progress.task("Checking", total=len(runs)) as task:
        for run in runs:
            if run.status != "finished":
                cause = f"{run.name} is not finished ({run.status})."
                raise MlsctlError(cause, "A bundle holds only finished runs.")
            for check in verify(run, rescore=False).checks:
                if not check.passed:
                    raise MlsctlError(f"{run.name} is not intact: {check.problems[0]}")
            own = (path.relative_to(run.folder).as_posix() for path in run.folder.rglob("*"))
            files.update(run.folder / name for name in own if _RUN_FILE.fullmatch(name))
            files.update(run.dataset().paths(), run.test_set_files())
            task.advance()
    return {path.relative_to(runs[0].workspace.root).as_posix(): path for path in sorted(files)}


@contextmanager
def _staging(workspace: Workspace) -> Iterator[Workspace]:
    with staging_folder(workspace.root, "bundle", workspace.lock_file("import", "bundle")) as root:
        yield Workspace(root)


@contextmanager
def _refusing(path: Path, staged: Workspace) -> Iterator[None]:
    """Name the bundle. A remedy for a workspace's own files would not help with these."""
    try:
        with reporting_damage("It"):
            yield
    except MlsctlError as error:
        raise MlsctlError(
            f"The bundle {path} is refused. {staged.without_root(error.cause)}",
            "Nothing was imported. Copy the file again, or have it exported again.",
        ) from None


def _unpack(path: Path, root: Path) -> dict[str, str]:
    """The hash of each file, which is the one that the manifest lists."""
    with path.open("rb") as file, open_zip(file, "It") as archive:
        members = archive.infolist()
        _check_members(members)
        # zipfile reads no more of a member than its stated size.
        size = sum(member.file_size for member in members)
        check_expansion("It", path.stat().st_size, size)
        if size > (free := shutil.disk_usage(nearest_existing(root)).free):
            raise MlsctlError(
                f"It unpacks to {decimal(size)}, and the disk has {decimal(free)} free."
            )
        with progress.task("Unpacking", total=len(members)) as task:
            for member in members:
                (root / member.filename).parent.mkdir(parents=True, exist_ok=True)
                with archive.open(member) as source, (root / member.filename).open("xb") as target:
                    shutil.copyfileobj(source, target)
                task.advance()
    hashes = read_record(root / _MANIFEST, BundleManifest)["files"]
    if odd := hashes.keys() ^ {member.filename for member in members} - {_MANIFEST}:
        raise MlsctlError(f"It and its manifest do not both have {min(odd)!r}.")
    if changed := changed_files(root, hashes):
        raise MlsctlError(f"{changed[0]} does not have the hash that the manifest lists.")
    return hashes


def _check_members(members: Sequence[ZipInfo]) -> None:
    # Some file systems take names that differ in case or in their accents' form for one.
    names = [unicodedata.normalize("NFC", member.filename).casefold() for member in members]
    if _MANIFEST not in names:
        raise MlsctlError(f"It has no {_MANIFEST}, so `mlsctl export` did not write it.")
    seen = {str(folder) for name in names for folder in PurePosixPath(name).parents}
    for member, folded in zip(members, names, strict=True):
        name = member.orig_filename
        if _UNSAFE_IN_PATH.search(name) or not (name == _MANIFEST or _split(name)[1]):
            raise MlsctlError(f"{name!r} is not a path in a workspace.")
        if stat.S_IFMT(member.external_attr >> 16) not in (0, stat.S_IFREG):
            raise MlsctlError(f"{name} is a link or another special file.")
        if folded in seen:
            raise MlsctlError(f"It has {name} twice.")
        # zipfile unpacks a block of the other methods whole, however large it turns out.
        if member.compress_type not in (ZIP_STORED, ZIP_DEFLATED):
            raise MlsctlError(f"{name} is packed by a method other than deflate.")
        if name.endswith(".json") and member.file_size > MAX_JSON_BYTES:
            raise MlsctlError(f"{name} is over the limit of {decimal(MAX_JSON_BYTES)}.")
        seen.add(folded)


def _check_contents(runs: Sequence[Run], hashes: Mapping[str, str]) -> None:
    """A bundle holds just what exporting its runs would write."""
    if not runs:
        raise MlsctlError("It has no run.")
    for run in runs:
        dataset = run.dataset()
        # Later commands read, write and delete under these names.
        if dataset.ref != run.record.data.ref:
            raise MlsctlError(f"The dataset {run.record.data.ref} has another name in its record.")
        for name in (dataset.src, dataset.tgt, *dataset.text, *dataset.pairs, *dataset.stages):
            check_name(name, "dataset's language, split or stage")
        for name in (*dataset.files, *run.outcome.reported.values()):
            if _UNSAFE_IN_PATH.search(name):
                raise MlsctlError(f"{name!r} is not a path in a workspace.")
    if odd := hashes.keys() ^ _needed_files(runs).keys():
        raise MlsctlError(f"{min(odd)} does not belong in it.")


def _split(name: str) -> tuple[str, str]:
    """The folder of a run, dataset or test set, and the path in it. That is empty for any other."""
    parts = name.split("/")
    depth = _FOLDER_DEPTHS.get(parts[0], len(parts))
    return "/".join(parts[:depth]), "/".join(parts[depth:])


def _by_folder(hashes: Mapping[str, str]) -> dict[str, dict[str, str]]:
    folders: dict[str, dict[str, str]] = {}
    for name, sha256 in hashes.items():
        folder, inside = _split(name)
        folders.setdefault(folder, {})[inside] = sha256
    return folders


def _is_present(workspace: Workspace, folder: str, hashes: Mapping[str, str]) -> bool:
    """Either copy of a run may have been evaluated or diagnosed further. All else must agree."""
    if not (workspace.root / folder).exists():
        return False
    for name in changed_files(workspace.root / folder, hashes):
        is_outcome = name == OUTCOME_FILE and (workspace.root / folder / name).exists()
        if not (
            is_outcome or name == OVERLAP_FILE or name.startswith(("evaluations/", "diagnostics/"))
        ):
            raise MlsctlError(
                f"{workspace.root / folder} exists with other content than the bundle's: {name}.",
                "It was left as it is. Remove it first, or import the bundle into another "
                "workspace, which MLSCTL_WORKSPACE names.",
            )
    return True


def _put_in_place(
    workspace: Workspace, runs: Sequence[Run], folders: Mapping[str, Mapping[str, str]]
) -> None:
    """A run comes after what it needs, so an import that is killed leaves only whole runs."""
    datasets = {run.record.data.ref: run.dataset() for run in runs}
    evaluations = (evaluation for run in runs for evaluation in run.evaluations())
    for added in {each for evaluation in evaluations for each in evaluation.added_sets()}:
        added.store(workspace)
    for ref, staged in datasets.items():
        move_dataset(workspace, staged)
        for run in (run for run in runs if run.record.data.ref == ref):
            placed, folder = Run(workspace, run.name), f"runs/{run.name}"
            if _is_present(workspace, folder, folders[folder]):
                _join(run, placed, folders[folder])
                continue
            with placed.lock(), keeping_dataset(workspace, open_dataset(workspace, ref)):
                move_folder(run.folder, placed.folder)


def _join(staged: Run, placed: Run, hashes: Mapping[str, str]) -> None:
    """Add the evaluations and diagnoses that the workspace's copy lacks. Its own all stay."""
    changed = changed_files(placed.folder, hashes)
    keys = {name.split("/")[1] for name in changed if name.startswith("evaluations/")}
    diagnoses = [name for name in changed if name.startswith("diagnostics/")]
    if not keys and not diagnoses:
        return
    with placed.lock():
        kept = {key for key in keys if placed.evaluation(key).exists}
        for key in sorted(kept):
            log.warning("%s keeps its own %s, which differs from the bundle's.", placed.name, key)
        for key in sorted(keys - kept):
            move_folder(staged.evaluation(key).folder, placed.evaluation(key).folder)
            log.info("%s gains the evaluation %s.", placed.name, key)
        # A diagnosis may rest on translations that were not taken.
        for name in () if kept else diagnoses:
            if not (placed.folder / name).exists():
                link_or_copy(staged.folder / name, placed.folder / name)
