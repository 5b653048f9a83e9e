"""Which version a recipe gives: across edits, releases, new settings and new defaults."""

import shutil

import pytest

from mlsctl.data import binarize
from mlsctl.data import recipe as recipes
from mlsctl.data.data_bin import DataBin
from mlsctl.data.dataset import open_dataset
from mlsctl.data.prepare import find_variation, prepare, prepare_variation, prepared_from
from mlsctl.data.synthetic import generate_pairs
from mlsctl.errors import MlsctlError
from tests.cli.test_prepare import write
from tests.compatibility.formats import FORMATS, Released

PAIRS = generate_pairs({"train": 60}, seed=1)["train"]
RECIPE = "src: de\ntgt: en\ntrain: train\nvalid: dev\ntest: dev\nmerges: 30\n"


@pytest.fixture(autouse=True)
def corpus(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MLSCTL_CACHE", str(tmp_path / "cache"))
    write("train", PAIRS)
    write("dev", PAIRS[:4])
    (tmp_path / "parent.yaml").write_text(RECIPE)
    (tmp_path / "mine.yaml").write_text("extends: parent.yaml\n")


@pytest.mark.parametrize(
    ("file", "addition"),
    [
        ("mine.yaml", "lowercase: true"),
        ("mine.yaml", "read: {encoding: latin-1}"),
        ("mine.yaml", "preset: tiny"),
        ("mine.yaml", "drop_overlap: false"),
        ("parent.yaml", "more_tests: {more: dev}"),
        ("dev.en", "One more line."),
    ],
)
def test_an_edit_needs_preparing_and_undoing_it_does_not(cli, tmp_path, file, addition):
    assert prepared_from(cli.workspace, "mine.yaml") is None
    assert not cli.workspace.root.exists()
    first = prepare(cli.workspace, "mine.yaml")
    before = (tmp_path / file).read_text()
    (tmp_path / file).write_text(f"{before}{addition}\n")
    assert prepared_from(cli.workspace, "mine.yaml") is None
    (tmp_path / file).write_text(before)
    assert prepared_from(cli.workspace, "mine.yaml") == first


def test_two_files_of_one_name_find_their_own_versions(cli, tmp_path):
    (tmp_path / "other").mkdir()
    (tmp_path / "other/mine.yaml").write_text("extends: ../parent.yaml\nmerges: 20\n")
    made = {path: prepare(cli.workspace, path) for path in ("mine.yaml", "other/mine.yaml")}
    assert len(set(made.values())) == 2
    assert {path: prepared_from(cli.workspace, path) for path in made} == made
    assert prepared_from(cli.workspace, "mine.yaml", {"merges": 20}) == made["other/mine.yaml"]


def test_edited_codes_need_preparing(cli, tmp_path):
    learned = prepare(cli.workspace, "mine.yaml", overrides={"subwords": "bpe"})
    shutil.copyfile(learned.subword_model("source").file, "codes")
    given = prepare(cli.workspace, "mine.yaml", overrides={"codes": "codes"})
    assert prepared_from(cli.workspace, "mine.yaml", {"codes": "codes"}) == given
    (tmp_path / "codes").write_text("#version: 0.2\na b\n")
    assert prepared_from(cli.workspace, "mine.yaml", {"codes": "codes"}) is None


def test_a_shipped_recipe_is_found_without_its_folder_but_not_as_own_text(cli, tmp_path):
    for prefix in ("val", "test_2016_flickr"):
        write(prefix, PAIRS[:4])
    own = {"train": "train", "valid": "dev", "test": "dev"}
    mine = prepare(cli.workspace, "multi30k-deen", overrides=own)
    assert prepared_from(cli.workspace, "multi30k-deen") is None
    published = prepare(cli.workspace, "multi30k-deen", source_folder=tmp_path)
    assert (mine.pairs["train"], published.pairs["train"]) == (56, 60)
    assert published.summary["overlap"]["test"] == {"pairs": 4, "sources": 4}
    assert prepared_from(cli.workspace, "multi30k-deen", own) == mine
    (tmp_path / "train.de").unlink()
    assert prepared_from(cli.workspace, "multi30k-deen") == published
    assert not (tmp_path / "cache").exists()


def test_another_address_needs_preparing(cli, tmp_path):
    def recipe(folder):
        mirrors = {
            lang: {"mirrors": [f"http://127.0.0.1/{folder}/train.{lang}"]} for lang in ("de", "en")
        }
        return {"downloads": mirrors, "train": {"download": "{lang}"}}

    made = prepare(cli.workspace, "mine.yaml", source_folder=tmp_path, overrides=recipe("v1"))
    assert prepared_from(cli.workspace, "mine.yaml", recipe("v1")) == made
    assert prepared_from(cli.workspace, "mine.yaml", recipe("v2")) is None


def test_generated_and_combined_datasets_are_found(cli):
    small = {"generate": {"train": 60, "valid": 5, "test": 5}, "merges": 50}
    demo = prepare(cli.workspace, "demo", overrides=small)
    assert prepared_from(cli.workspace, "demo", small) == demo
    assert prepared_from(cli.workspace, "demo", small | {"generate": {"train": 61}}) is None
    prepare(cli.workspace, "mine.yaml")
    members = {"combine": ["demo", "mine"], "merges": 30}
    both = prepare(cli.workspace, "both", overrides=members)
    assert prepared_from(cli.workspace, "both", members) == both
    prepare(cli.workspace, "mine.yaml", overrides={"lowercase": True})
    assert prepared_from(cli.workspace, "both", members) is None


def test_a_dataset_outlives_a_change_of_the_base_recipe(cli, tmp_path, monkeypatch):
    old = prepare(cli.workspace, "mine.yaml")
    data = shutil.copytree(recipes.shipped("data"), tmp_path / "data")
    (data / "common/base.yaml").write_text("drop_overlap: true\njoint_bpe: true\n")
    monkeypatch.setattr(recipes, "shipped", lambda _: data)
    assert prepared_from(cli.workspace, "mine.yaml") == old
    again = cli("prepare", "mine.yaml", "--json")
    assert again.json["version"] == old.version
    assert "--set joint_bpe=true" in again.err
    assert prepare(cli.workspace, "mine.yaml", overrides={"merges": 20}).settings["joint_bpe"]
    assert not recipes.load_recipe("multi30k-deen", {"train": "train"}).joint_bpe


def test_leaving_out_a_flag_is_a_change(cli):
    prepare(cli.workspace, "mine.yaml", overrides={"drop_overlap": False})
    assert prepare(cli.workspace, "mine.yaml").pairs["train"] == 56


def test_a_shipped_recipe_has_the_version_that_0_2_0_gave(cli):
    dataset = prepare(cli.workspace, "demo", overrides={"generate": {"train": 60}})
    assert dataset.version == "6663c6ac"


def test_a_new_setting_changes_no_version_or_stage_until_it_is_used(cli, monkeypatch):
    before = prepare(cli.workspace, "mine.yaml")

    class Subwords(recipes.SubwordSettings):
        novel: int = 3

    class Processing(Subwords, recipes.Processing):
        pass

    class Recipe(Processing, recipes.Recipe):
        pass

    monkeypatch.setattr(binarize, "SubwordSettings", Subwords)
    monkeypatch.setattr(recipes, "Processing", Processing)
    monkeypatch.setattr(recipes, "Recipe", Recipe)
    assert prepare(cli.workspace, "mine.yaml", overrides={"novel": 3}) == before
    used = prepare(cli.workspace, "mine.yaml", overrides={"novel": 4})
    assert used.settings == before.settings | {"novel": 4}
    assert [stage in before.stages for stage in used.stages[:3]] == [True, False, False]


@pytest.mark.parametrize("damaged", [None, "shared/dict.en.txt", "dataset.json"])
def test_own_text_that_0_2_0_prepared_stays_as_it_is(tmp_path, monkeypatch, damaged):
    cli = Released.copy(FORMATS[1], tmp_path / "released")
    monkeypatch.chdir(cli.home)
    command, old = cli.expected["commands"][0], open_dataset(cli.workspace, "own")
    if damaged:
        (old.folder / damaged).write_text("{}")
    result = cli(*command)
    assert open_dataset(cli.workspace, "own") == old
    assert not old.damaged_files()
    assert damaged or "--set drop_overlap=true" in result.err
    cli(*command, "--set", "drop_overlap=true")
    assert open_dataset(cli.workspace, "own").settings["drop_overlap"]


@pytest.mark.parametrize("header", ["en\tde\n", ""])
def test_a_table_that_an_older_reader_swapped_is_read_again(cli, tmp_path, monkeypatch, header):
    pairs = [
        (f"Der Hund schläft {n} Stunden.", f"The dog sleeps for {n} hours.") for n in range(40)
    ]
    (tmp_path / "t.tsv").write_text(header + "".join(f"{en}\t{de}\n" for de, en in pairs))
    command = "prepare", "table", "--src", "de", "--tgt", "en", "--train", "t.tsv"
    with monkeypatch.context() as older:
        older.setattr("mlsctl.data.tokenize._READERS_REVISION", 0)
        older.setattr("mlsctl.data.corpora.read_pairs", lambda *_: [each[::-1] for each in pairs])
        cli(*command)
    misread = open_dataset(cli.workspace, "table")
    described = {"src": "de", "tgt": "en", "train": "t.tsv"}
    assert prepared_from(cli.workspace, "table", described) is None
    if header:
        cli(*command)
        sources = open_dataset(cli.workspace, "table").sentences("test", "source", "plain")
        assert next(sources).startswith("Der Hund")
        assert prepared_from(cli.workspace, "table", described) not in (None, misread)
        assert "Reusing the stage 'text'" in cli(*command).err
    else:
        assert "read.columns=2,1" in cli.refuses(*command)
    assert not misread.damaged_files()


def test_an_imported_dataset_has_no_variation(cli):
    made = prepare(cli.workspace, "mine.yaml", overrides={"subwords": "bpe"})
    imported = DataBin(made.bin_folder("shared"), "de", "en").adopt(cli.workspace)
    for vary in (prepare_variation, find_variation):
        with pytest.raises(MlsctlError, match="takes the raw text of imported-deen"):
            vary(cli.workspace, imported, {"merges": 10})


def test_a_variation_never_takes_given_codes_by_their_name_alone(cli, tmp_path):
    learned = prepare(cli.workspace, "mine.yaml", overrides={"subwords": "bpe"})
    (tmp_path / "real").mkdir()
    shutil.copyfile(learned.subword_model("source").file, "real/codes")
    codes = {"codes": {"de": "real/codes", "en": "real/codes"}}
    given = prepare(cli.workspace, "mine.yaml", overrides=codes)
    (tmp_path / "codes").write_text("#version: 0.2\na b\n")
    for vary in (prepare_variation, find_variation):
        with pytest.raises(MlsctlError, match="was made with given subword codes"):
            vary(cli.workspace, given, {"min_count": 2})
    varied = prepare_variation(cli.workspace, given, {"min_count": 2} | codes)
    assert varied.files["codes.de"] == given.files["codes.de"]
    assert prepare_variation(cli.workspace, given, {"codes": None}).files == learned.files


def test_a_variation_of_a_combination_is_the_version_that_prepare_gives(cli):
    small = {"generate": {"train": 60, "valid": 5, "test": 5}, "merges": 50}
    prepare(cli.workspace, "demo", overrides=small)
    prepare(cli.workspace, "mine.yaml")
    members = {"combine": ["demo", "mine"], "merges": 30}
    both = prepare(cli.workspace, "both", overrides=members)
    varied = prepare_variation(cli.workspace, both, {"merges": 20})
    assert varied.changed_settings == ["demo.merges"]
    assert varied == prepare(cli.workspace, "both", overrides=members | {"merges": 20})
