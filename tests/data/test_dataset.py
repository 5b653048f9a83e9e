import os
import shutil
import subprocess
import sys
import threading

import pytest

from mlsctl import files
from mlsctl.data.cache import run_stage
from mlsctl.data.dataset import list_datasets, open_dataset, remove_dataset
from mlsctl.data.dictionary import EOS
from mlsctl.data.prepare import prepare
from mlsctl.errors import MlsctlError
from mlsctl.files import file_sha256, read_json, write_json
from mlsctl.workspace import Workspace


@pytest.fixture
def workspace(tmp_path):
    return Workspace(tmp_path / "my expériments")


def demo(workspace, **overrides):
    sizes = {"generate": {"train": 60, "valid": 5, "test": 5}, "merges": 50}
    return prepare(workspace, "demo", overrides=sizes | overrides)


def stages(workspace):
    return {path.name for path in (workspace.root / "stages").iterdir()}


@pytest.mark.parametrize("vocab", ["shared", "separate"])
def test_ids_are_the_stored_text_through_the_stored_codes(workspace, vocab):
    dataset = demo(workspace, min_count=3)
    assert dataset.splits == ("valid", "test")
    for split in dataset.pairs:
        sides = ("source", "target"), dataset.dictionaries(vocab), dataset.binarized(split, vocab)
        for side, dictionary, ids in zip(*sides, strict=True):
            segment, lines = (
                dataset.subword_model(side).split,
                dataset.sentences(split, side, "tokenized"),
            )
            expected = [dictionary.encode(segment(line)) for line in lines]
            assert [ids[at].tolist() for at in range(len(ids))] == expected
            assert (ids.tokens == EOS).sum() == dataset.pairs[split]
    assert len(dataset.token_classes()) == len(dataset.dictionaries("shared")[1])


def test_other_settings_make_a_version_beside_the_old(workspace):
    first, second = demo(workspace), demo(workspace, merges=60)
    assert first.sha256 != second.sha256
    assert open_dataset(workspace, None) == second
    assert open_dataset(workspace, first.ref) == first
    assert not first.damaged_files()
    assert len(list_datasets(workspace, all_versions=True)) == 2
    assert demo(workspace) == first == open_dataset(workspace, "demo")


@pytest.mark.parametrize(
    ("change", "redone"),
    [
        ({"name": "again"}, []),
        ({"min_count": 2}, ["ids"]),
        ({"merges": 60}, ["codes", "ids"]),
        ({"lowercase": True}, ["codes", "ids", "text"]),
    ],
)
def test_only_stages_whose_inputs_changed_are_redone(workspace, change, redone):
    demo(workspace)
    before = stages(workspace)
    demo(workspace, **change)
    assert sorted(name.split("-")[0] for name in stages(workspace) - before) == redone


def test_the_same_data_is_the_same_dataset_anywhere(workspace, tmp_path):
    dataset = demo(workspace)
    assert demo(Workspace(tmp_path / "other")).ref == dataset.ref
    moved = Workspace(shutil.move(workspace.root, tmp_path / "moved"))
    assert not open_dataset(moved, dataset.ref).damaged_files()


def test_preparing_again_mends_damage(workspace):
    dataset = demo(workspace)
    (dataset.bin_folder("shared") / "train.sy-en.en.bin").write_bytes(b"")
    assert dataset.damaged_files() == ["shared/train.sy-en.en.bin"]
    assert demo(workspace) == dataset
    assert not dataset.damaged_files()


def test_removing_a_version_keeps_the_stages_that_others_need(workspace):
    first, second = demo(workspace), demo(workspace, merges=60)
    remove_dataset(workspace, second)
    assert open_dataset(workspace, "demo") == first
    assert stages(workspace) == set(first.stages)
    remove_dataset(workspace, first)
    assert not stages(workspace)
    assert not list(workspace.datasets.iterdir())


def test_a_wrong_reference_says_what_there_is(workspace):
    with pytest.raises(MlsctlError, match="mlsctl prepare"):
        open_dataset(workspace, None)
    dataset, _ = demo(workspace), demo(workspace, name="other")
    messages = {
        None: "demo, other",
        "dmeo": "mean 'demo'",
        "demo@x": dataset.version,
        "../a": "name",
    }
    for ref, message in messages.items():
        with pytest.raises(MlsctlError, match=message):
            open_dataset(workspace, ref)


def test_one_damaged_dataset_does_not_hide_the_others(workspace):
    (demo(workspace).folder / "dataset.json").write_text("{")
    other = demo(workspace, name="other")
    assert list_datasets(workspace) == [other]


def test_a_failed_stage_leaves_nothing_and_a_killed_ones_files_are_cleared(workspace):
    def fail(folder):
        (folder / "half").touch()
        raise MlsctlError("Full.")

    with pytest.raises(MlsctlError):
        run_stage(workspace, "text", 1, fail)
    (home,) = (workspace.root / "stages").iterdir()
    assert not list(home.iterdir())
    (home / ".done.123.partial").mkdir()
    assert run_stage(workspace, "text", 1, lambda _: {"ok": True}).facts == {"ok": True}
    assert [path.name for path in home.iterdir()] == ["done"]


def test_a_second_preparation_waits_for_the_first_and_uses_its_work(workspace):
    results = []
    second = threading.Thread(
        target=lambda: results.append(run_stage(workspace, "text", 1, lambda _: {"by": "second"}))
    )

    def build(_):
        second.start()
        second.join(0.2)
        return {"by": "first", "second_waited": second.is_alive()}

    run_stage(workspace, "text", 1, build)
    second.join()
    assert results[0].facts == {"by": "first", "second_waited": True}


def test_opening_datasets_imports_nothing_heavy():
    code = "import sys, mlsctl.data.dataset; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"numpy", "pydantic", "sacremoses", "httpx", "torch"} & set(modules)


READERS = {
    "shared/dict.sy.txt": lambda data: data.dictionaries("shared"),
    "separate/train.sy-en.en.bin": lambda data: data.binarized("train", "separate"),
    "shared/test.sy-en.sy.idx": lambda data: data.binarized("test", "shared"),
    "shared/valid.sy-en.en.bin": lambda data: data.bin_folder("shared"),
    "codes.sy": lambda data: data.subword_model("source"),
    "text/test.plain.en": lambda data: data.sentences("test", "target", "plain"),
    "classes.txt": lambda data: data.token_classes(),
}


@pytest.mark.parametrize("name", READERS)
def test_a_flipped_bit_is_refused_by_name_until_it_is_mended(workspace, name):
    dataset = demo(workspace)
    READERS[name](dataset)
    path = dataset.folder / name
    before, times = path.read_bytes(), path.stat()
    path.write_bytes(before[:-2] + bytes([before[-2] ^ 1]) + before[-1:])
    os.utime(path, ns=(times.st_atime_ns, times.st_mtime_ns))
    with pytest.raises(MlsctlError, match=f"{name} is missing or damaged.*mlsctl prepare"):
        READERS[name](dataset)
    dataset.sentences("valid", "source", "plain")
    assert demo(workspace) == dataset
    assert path.read_bytes() == before


def test_only_what_is_read_is_hashed_and_only_once(workspace, monkeypatch):
    dataset, hashed = demo(workspace), []
    monkeypatch.setattr(files, "_HASHES", {})
    monkeypatch.setattr(files, "_CLOCK_TICK_NS", -(10**12))
    monkeypatch.setattr(
        files, "file_sha256", lambda path: hashed.append(path.name) or file_sha256(path)
    )
    for _ in range(2):
        open_dataset(workspace, dataset.ref).dictionaries("shared")
    assert hashed == ["dict.sy.txt", "dict.en.txt"]


@pytest.mark.parametrize(
    "change", [{"pairs": {"train": 1}}, {"sha256": "0"}, {"files": 3}, {"text": []}, {"src": None}]
)
def test_an_edited_record_is_refused_until_it_is_mended(workspace, change):
    dataset = demo(workspace)
    record = dataset.folder / "dataset.json"
    write_json(record, read_json(record) | change)
    with pytest.raises(MlsctlError, match=r"dataset\.json is missing or damaged"):
        open_dataset(workspace, "demo")
    assert demo(workspace) == dataset


def test_a_damaged_dataset_is_not_combined(workspace):
    first, _ = demo(workspace), demo(workspace, name="other", seed=2)
    (first.folder / "text/train.tokenized.en").write_text("edited\n" * first.pairs["train"])
    with pytest.raises(MlsctlError, match=r"train\.tokenized\.en is missing or damaged"):
        prepare(workspace, "both", overrides={"combine": ["demo", "other"]})
