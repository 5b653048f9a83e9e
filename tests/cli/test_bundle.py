"""`export --to bundle`, and `import` of one."""

import hashlib
import json
import shutil
import stat
from types import SimpleNamespace
from zipfile import ZIP_DEFLATED, ZipFile, ZipInfo

import pytest

from mlsctl.data.dataset import open_dataset
from mlsctl.files import hash_files
from mlsctl.runs.store import Run
from tests.conftest import Cli, sets


@pytest.fixture(scope="module")
def sender(trained, tmp_path_factory):
    cli = Cli(tmp_path_factory.mktemp("sender"))
    shutil.copytree(trained.workspace.root, cli.workspace.root)
    run = Run(cli.workspace, "ls")
    for lang in (run.record.data.src, run.record.data.tgt):
        (cli.home / f"more.{lang}").write_text(f"One {lang}.\nTwo {lang}.\n")
    cli("evaluate", "ls", "--test", f"more={cli.home / 'more'}")
    (run.folder / "token.txt").write_text("secret")
    cli("export", "*ls", "--to", "bundle", "-o", cli.home / "runs.bundle")
    return cli


@pytest.fixture
def bundle(sender):
    return sender.home / "runs.bundle"


def members(bundle):
    with ZipFile(bundle) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def repacked(bundle, path, changes, *more, is_listed=True):
    """With these files added, replaced or (None) left out, and a manifest that agrees."""
    files = {name: data for name, data in (members(bundle) | changes).items() if data is not None}
    manifest = json.loads(files.pop("manifest.json"))
    if is_listed:
        manifest["files"] = {name: hashlib.sha256(data).hexdigest() for name, data in files.items()}
    with ZipFile(path, "w", ZIP_DEFLATED) as archive:
        for name, data in [("manifest.json", json.dumps(manifest)), *files.items(), *more]:
            archive.writestr(name, data)
    return path


def stored(cli):
    files = hash_files(cli.workspace.root)
    return {name: sha256 for name, sha256 in files.items() if not name.startswith("locks/")}


def test_a_bundle_works_in_an_empty_workspace(cli, sender, bundle):
    assert cli("import", bundle, "--json").json["imported"]["runs"] == ["ls", "mls"]
    assert any(
        check["subject"].startswith("more-")
        for check in cli("verify", "ls", "--json").json["checks"]
    )
    for command in (["compare", "ls", "mls"], ["translate", "mls"]):
        assert (
            cli(*command, stdin=b"Sentence 7.\n").out
            == sender(*command, stdin=b"Sentence 7.\n").out
        )
    assert cli("show", "ls", "--json").json["from_bundle"]["file"] == "runs.bundle"
    assert "did not come with" in cli.refuses("translate", "ls", "--checkpoint", "best")
    assert cli("rerun", "mls", "--json").json["identical"]

    before = stored(cli)
    assert cli("import", bundle, "--json").json["already_here"]["runs"] == ["ls", "mls"]
    assert stored(cli) == before
    cli("export", "ls", "mls", "--to", "bundle", "-o", cli.home / "again")
    assert (cli.home / "again").read_bytes() == bundle.read_bytes()


def test_a_bundle_holds_only_what_its_runs_need(sender, bundle):
    files = members(bundle)
    assert not [name for name in files if "checkpoints" in name or "token.txt" in name]
    assert not [name for name, data in files.items() if bytes(sender.home.parent) in data]
    assert "already exists" in sender.refuses("export", "ls", "--to", "bundle", "-o", bundle)


def test_the_current_version_of_a_dataset_stays(cli, bundle):
    cli("prepare", "demo", "--merges", 20, *sets("generate.train=100"))
    own = open_dataset(cli.workspace, "demo").ref
    (cli.workspace.datasets / "demo" / "current.json").unlink()
    cli("import", bundle)
    assert (
        open_dataset(cli.workspace, "demo").ref == own != Run(cli.workspace, "ls").record.data.ref
    )


def test_a_name_with_other_content_is_refused(copy_of_trained, bundle):
    cli = copy_of_trained
    cli("remove", "ls", "--yes")
    (cli.workspace.runs / "mls").rename(cli.workspace.runs / "ls")
    before = stored(cli)
    assert "ls exists with other content" in cli.refuses("import", bundle)
    assert stored(cli) == before


def test_a_newer_bundle_adds_its_evaluations_and_replaces_none(cli, sender, bundle):
    run = Run(sender.workspace, "ls")
    [added] = run.added_evaluations("more")
    later = [name for name in members(bundle) if added.key in name or name.startswith("testsets/")]
    cli("import", repacked(bundle, cli.home / "older.bundle", dict.fromkeys(later)))
    own = Run(cli.workspace, "ls").reported()
    own.write({k: v for k, v in own.record.items() if k != "sha256"}, own.lines()[::-1], {})
    before = stored(cli)

    result = cli("import", bundle)

    assert result.code == 0, result.err
    assert f"ls keeps its own {own.key}" in result.err
    assert before.items() <= stored(cli).items()
    assert stored(cli).keys() - before.keys() == set(later)
    assert Run(cli.workspace, "ls").evaluation(added.key).values == added.values


def link(name):
    member = ZipInfo(name)
    member.external_attr = (stat.S_IFLNK | 0o777) << 16
    return member


@pytest.mark.parametrize(
    ("changes", "more", "cause"),
    [
        ({"runs/ls/../../../out": b""}, [], "not a path in a workspace"),
        ({"/runs/ls/out": b""}, [], "not a path in a workspace"),
        ({"runs/ls/..\\out": b""}, [], "not a path in a workspace"),
        ({"studies/a/b": b""}, [], "not a path in a workspace"),
        ({}, [(link("runs/ls/link"), "run.json")], "is a link"),
        ({}, [("runs/LS/run.json", "{}")], "twice"),
        ({"runs/ls/run.json/x": b""}, [], "twice"),
        ({}, [("runs/ls/unlisted", "")], "do not both have"),
        (
            {"runs/ls/bundle.json": b'{"format": 1, "file": "", "sha256": "", "imported": ""}'},
            [],
            "does not belong",
        ),
        ({"runs/ls/model.pt": b""}, [], "does not belong"),
        ({"datasets/demo/0/x": b""}, [], "does not belong"),
        ({"runs/ls/model.safetensors": b"x"}, [], "model.safetensors"),
        ({"runs/ls/metrics.jsonl": None}, [], "metrics.jsonl"),
    ],
)
def test_a_bad_bundle_leaves_nothing(cli, bundle, changes, more, cause):
    assert cause in cli.refuses("import", repacked(bundle, cli.home / "bad.zip", changes, *more))
    assert not stored(cli)
    assert {path.name for path in cli.home.iterdir()} == {"bad.zip", "experiments"}


def test_a_damaged_bundle_or_a_full_disk_is_named(cli, bundle, monkeypatch):
    path = repacked(bundle, cli.home / "b", {"runs/ls/outcome.json": b"{}"}, is_listed=False)
    assert "outcome.json does not have the hash" in cli.refuses("import", path)
    path.write_bytes(bundle.read_bytes()[:-100])
    assert "damaged or cut short" in cli.refuses("import", path)
    zeros = dict.fromkeys(members(bundle).keys() - {"manifest.json"}) | {"runs/a/b": bytes(2**24)}
    assert "limit of 200 times" in cli.refuses("import", repacked(bundle, path, zeros))
    assert "no option" in cli.refuses("import", bundle, "--name", "other")
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=1000))
    assert "the disk has 1.0 kB free" in cli.refuses("import", bundle)
    assert not stored(cli)


def test_a_bundle_brings_the_recounted_overlap(cli, sender, bundle, tmp_path):
    other = Cli(tmp_path / "other")
    shutil.copytree(sender.workspace.root, other.workspace.root)
    counts = {"test": {"pairs": 3, "sources": 4}}
    open_dataset(other.workspace, None).record_overlap(counts)
    other("export", "ls", "--to", "bundle", "-o", tmp_path / "newer.bundle")
    cli("import", bundle)
    (open_dataset(cli.workspace, None).folder / "overlap.json").unlink(missing_ok=True)
    for receiver in (cli, Cli(tmp_path / "empty")):
        receiver("import", tmp_path / "newer.bundle")
        assert open_dataset(receiver.workspace, None).overlap_counts == counts
        assert receiver("show", "ls", "--json").json["overlap"] == 3
