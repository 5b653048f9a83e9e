"""Test sets that finished runs are given later."""

import gzip
import hashlib
import shutil
from pathlib import Path

import pytest
import sacrebleu

import mlsctl
from mlsctl.data.dataset import open_dataset
from mlsctl.data.recipe import load_recipe
from mlsctl.data.testsets import AddedSet, stored_directions, with_test_set
from mlsctl.runs.store import Run
from mlsctl.workspace import Workspace
from tests.conftest import GREEDY, QUICK, sets
from tests.data.test_wmt_xml import xml
from tests.loopback import serving

METRICS = ("bleu", "bleu_tok", "bleu_compound", "chrf", "chrf_pp", "ece")


@pytest.fixture
def cli(cli, trained, monkeypatch):
    shutil.copytree(trained.workspace.root, cli.workspace.root)
    monkeypatch.chdir(cli.home)
    return cli


@pytest.fixture
def pairs(cli):
    """The text of the dataset's own test set, which is also in `new.sy` and `new.en`."""
    dataset = open_dataset(cli.workspace, "demo")
    sides = (dataset.sentences("test", side, "plain") for side in ("source", "target"))
    found = list(zip(*sides, strict=True))
    write("new", found)
    return found


def write(prefix, pairs, languages=("sy", "en")):
    for lang, lines in zip(languages, zip(*pairs, strict=True), strict=True):
        Path(f"{prefix}.{lang}").write_text("".join(f"{line}\n" for line in lines))
    return prefix


def identities(cli):
    paths = [*cli.workspace.datasets.rglob("*.*"), *cli.workspace.runs.glob("*/*.json")]
    return {path: path.read_bytes() for path in paths}


def test_the_text_of_a_split_scores_as_that_split_and_changes_no_identity(cli, pairs):
    before, own = identities(cli), cli("evaluate", "ls", "--json").json
    added = cli("evaluate", "ls", "--test", "coco=new", "--json").json
    assert added == own | {"split": "coco", "key": "coco-final-beam5-max_len_b20"}
    assert identities(cli) == before
    lines = [Run(cli.workspace, "ls").evaluation(each["key"]).lines() for each in (own, added)]
    assert lines[0] == lines[1]


def test_every_command_then_knows_its_name(cli, pairs):
    cli("evaluate", "ls", "--test", write("coco", pairs[:12]))
    for path in Path().glob("coco.*"):
        path.unlink()
    compared = cli("compare", "ls", "mls", "--split", "valid", "--split", "coco", "--json").json
    assert {each["test_set"] for each in compared["comparisons"]} == {"valid", "coco", "all"}
    bleu = cli("evaluate", "mls", "--split", "coco", "--json").json["bleu"]
    assert f"{bleu:.2f}" in cli("report", "--split", "coco").out
    assert "coco-final-beam5" in cli("show", "mls").out
    [found] = cli("diagnose", "l*", "--split", "coco", "--beams", 1, "--no-match", "--json").json[
        "runs"
    ]
    assert (found["split"], found["sentences"]) == ("coco", 12)
    verified = cli("verify", "*ls", "--json").json
    assert [run["name"] for run in verified["runs"] if run["passed"]] == ["ls", "mls"]


def test_several_runs_and_sets_make_one_table(cli, pairs):
    command = "evaluate", "*ls", "ls", "--split", "test", "--test", write("few", pairs[:3])
    rows = cli(*command, "--json").json["evaluations"]
    expected = [[name, split] for name in ("ls", "mls") for split in ("test", "few")]
    assert [[row["name"], row["split"]] for row in rows] == expected
    table = [line.split()[:3] for line in cli(*command).out.splitlines()]
    assert all([row["name"], row["split"], f"{row['bleu']:.2f}"] in table for row in rows)
    assert len(cli("evaluate", "m*", "--json").json["evaluations"]) == 1
    assert len(cli("show", "*", "--json").json["runs"]) == 2


def test_each_preparation_processes_it_and_counts_its_own_overlap(cli, pairs):
    seen = [(source.upper(), target) for source, target in pairs[:4]]
    files = "--train", write("train", seen + pairs[10:]), "--valid", "new", "--test", "new"
    cli("prepare", "other", "--src", "sy", "--tgt", "en", *files, *sets("drop_overlap=false"))
    cli("train", "--data", "other", "--preset", "demo", "--name", "x", "--epochs", 1, *QUICK)
    command = "evaluate", "ls", "x", "--test", write("ten", pairs[:10])
    assert [row["overlap"] for row in cli(*command, "--json").json["evaluations"]] == [0, 4]
    assert "4 of 10" in " ".join(cli(*command).out.split())
    compared = cli("compare", "ls", "x", "--split", "ten", "--json").json["comparisons"]
    assert compared[0]["p_value"] is not None


def test_it_is_decoded_as_the_run_was_so_that_reports_find_it(cli, pairs):
    cli("train", "--name", "greedy", "--epochs", 1, *QUICK, *GREEDY)
    found = cli("evaluate", "greedy", "--test", "new", "--json").json
    assert found["decoding"]["beam"] == 1
    assert "n/a" not in cli("report", "--where", "name=greedy", "--split", "new").out


def test_one_file_with_several_references_from_python(cli, pairs):
    sources, first = zip(*pairs[:2], strict=True)
    model = mlsctl.load("ls", workspace=cli.workspace)
    second = model.translate(sources)
    parts = {'src lang="sy"': sources, 'ref lang="en" translator="A"': first}
    Path("a=b.xml").write_text(xml(parts | {'ref lang="en" translator="B"': second}))
    found = model.evaluate("wmt", test=Path("a=b.xml"))
    expected = sacrebleu.corpus_chrf(found.texts(), [first, second]).score
    assert found.values["chrf"] == pytest.approx(expected) == 100
    assert found.record["scores"]["bleu"]["signature"].startswith("nrefs:2")
    assert mlsctl.verify(model.run).passed


def test_tokenized_text_is_not_tokenized_again(cli):
    write("tok", [("a &quot; b &quot; .", "it &apos;s c .")] * 3)
    assert "tokenised already" in cli.refuses("evaluate", "ls", "--test", "tok")
    cli("evaluate", "ls", "--test", "tok", "--tokenized")
    dataset = with_test_set(cli.workspace, open_dataset(cli.workspace, "demo"), "tok")
    assert next(dataset.sentences("tok", "target", "tokenized")) == "it &apos;s c ."
    assert next(dataset.sentences("tok", "target", "plain")) == "it's c."


def test_mistakes_store_nothing(cli, pairs):
    write("french", pairs, ("fr", "en"))
    write("empty", [("", "")])
    Path("wmt.xml").write_text(xml({'src lang="en"': "ab", 'ref lang="de"': "ab"}))
    write("short", pairs)
    Path("short.en").write_text("One.\n")
    for arguments, words in [
        (["--test", "all=new"], "cannot be called 'all'"),
        (["--test", "test=new"], "cannot be called 'test'"),
        (["--test", "a=new", "--test", "a=short"], "Two test sets are called 'a'"),
        (["--test", "french"], "french.sy: no such file"),
        (["--test", "wmt.xml"], "wmt.xml"),
        (["--test", "short"], "short.en"),
        (["--test", "empty"], "no sentence pairs"),
        (["--test", "new", "--beam", 0], "'beam'"),
        (["--test", "new", "--set", "languages.en.lowercase=true"], "only 'tokenized'"),
        (["--tokenized"], "is for a new test set"),
        (["--split", "../coco"], "no references for '../coco'"),
    ]:
        assert words in " ".join(cli.refuses("evaluate", "ls", *arguments).split())
    assert not stored_directions(cli.workspace)


def test_a_name_has_one_text_and_its_own_languages(cli, pairs):
    AddedSet("news", "de", "en", (("Ja.",), ("Yes.",)), (False, False)).store(cli.workspace)
    assert "'news' is de-en" in cli.refuses("evaluate", "ls", "--split", "news")
    cli("evaluate", "ls", "--test", f"news={write('one', pairs[:1])}")
    assert "'news' belongs to a test set" in cli.refuses("evaluate", "mls", "--test", "news=new")
    shutil.rmtree(cli.workspace.testsets)
    assert "scored on other text" in cli.refuses("evaluate", "ls", "--test", "news=new")
    assert "scored on other text" in cli.run("verify", "ls").out


@pytest.mark.parametrize("name", ["source.txt", "reference1.txt", "testset.json"])
def test_damage_is_refused_and_mended(cli, pairs, name):
    given = "evaluate", "ls", "--test", write("one", pairs[:1])
    cli(*given)
    (cli.workspace.testsets / "one" / "sy-en" / name).write_text("Other.\n")
    assert "damaged" in cli.refuses("evaluate", "mls", "--split", "one")
    assert "failed 1 of" in cli.refuses("verify", "ls")
    cli(*given)
    cli("verify", "ls")


def test_a_run_lists_the_files_that_it_needs_elsewhere(cli, pairs):
    cli("evaluate", "ls", "--test", write("one", pairs[:1]))
    assert Run(cli.workspace, "mls").test_set_files() == []
    other = Workspace(cli.home / "other")
    shutil.copytree(cli.workspace.root, other.root, ignore=shutil.ignore_patterns("testsets"))
    for path in Run(cli.workspace, "ls").test_set_files():
        copy = other.root / path.relative_to(cli.workspace.root)
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(path, copy)
    assert mlsctl.verify("ls", workspace=other).passed


def test_a_multilingual_run_is_scored_on_each_direction_that_is_given(cli, pairs):
    others = [(f"Ж {source}", target) for source, target in pairs]
    held_out = write("few", others[:3], ("fr", "en"))
    files = (
        "--train",
        write("fr", others[2:], ("fr", "en")),
        "--valid",
        held_out,
        "--test",
        held_out,
    )
    cli("prepare", "fr", "--src", "fr", "--tgt", "en", *files, *sets("drop_overlap=false"))
    cli("prepare", "both", "--combine", "demo", "--combine", "fr", *sets("drop_overlap=false"))
    cli("train", "--data", "both", "--preset", "demo", "--name", "x", "--epochs", 1, *QUICK)
    write("two", pairs[:5])
    write("two", others[:5], ("fr", "en"))
    rows = cli("evaluate", "x", "--test", "two", "--test", "few", "--json").json["evaluations"]
    assert [Run(cli.workspace, "x").evaluation(row["key"]).parts for row in rows] == [
        {"sy-en": range(5), "fr-en": range(5, 10)},
        {"fr-en": range(3)},
    ]
    assert [row["overlap"] for row in rows] == [3, 1]
    cli("evaluate", "ls", "--split", "two")
    cli("evaluate", "ls", "--test", f"few={write('sy', pairs[:2])}")
    assert "fewer languages" in cli.refuses("evaluate", "x", "--split", "few")
    cli("verify", "x")
    Path("bare.tsv").write_text("".join(f"{source}\t{target}\n" for source, target in pairs))
    assert "bare.tsv" in cli.refuses("evaluate", "x", "--test", "bare.tsv")


def test_a_recipes_set_is_fetched_once_when_first_asked_for(cli, pairs, monkeypatch):
    with serving() as server:
        downloads = {}
        for lang in ("sy", "en"):
            body = gzip.compress(Path(f"new.{lang}").read_bytes())
            mirror = {"url": server.add(f"x.{lang}.gz", body)}
            downloads[lang] = {"mirrors": [mirror | {"sha256": hashlib.sha256(body).hexdigest()}]}
        offers = {"downloads": downloads, "optional_tests": {"later": {"download": "{lang}"}}}
        recipe = load_recipe("demo", offers)
        monkeypatch.setattr("mlsctl.data.recipe.list_recipes", lambda: [recipe])
        assert "Did you mean 'later'" in cli.refuses("evaluate", "ls", "--split", "latre")
        assert "neither x.sy.gz" in cli.refuses("evaluate", "ls", "--split", "later", "--from", ".")
        for lang in ("sy", "en"):
            Path(f"x.{lang}.gz").write_bytes(gzip.compress(b"Other.\n"))
        assert "checksum" in cli.refuses("evaluate", "ls", "--split", "later", "--from", ".")
        assert not server.requests
        cli("compare", "ls", "mls", "--split", "later")
        assert len(server.requests) == 2
    own, later = (cli("evaluate", "ls", "--split", s, "--json").json for s in ("test", "later"))
    assert [later[metric] for metric in METRICS] == [own[metric] for metric in METRICS]


def test_prepare_stores_the_optional_sets_of_a_users_recipe(cli, pairs):
    Path("mine.yaml").write_text("extends: demo\noptional_tests: {later: new}\n")
    before = open_dataset(cli.workspace, "demo").sha256
    sizes = sets("generate.train=400", "generate.valid=20", "generate.test=30")
    cli("prepare", "mine.yaml", "--merges", 200, *sizes)
    assert open_dataset(cli.workspace, "mine").sha256 == before
    assert stored_directions(cli.workspace) == {"later": ["sy-en"]}


def test_prepare_keeps_the_sets_that_it_sees_with_their_checksums(cli, corpora):
    shutil.copytree(corpora / "multi30k", "from", copy_function=shutil.copyfile)
    Path("from").chmod(0o755)
    Path("from/test_2017_mscoco.en.gz").write_bytes(gzip.compress(b"Other.\n" * 461))
    Path("from/test_2018_flickr.de.gz").unlink()
    few = sets("limit.train=200", "limit.valid=5", "limit.test=5")
    assert "not the recipe's file" in cli("prepare", "multi30k-deen", "--from", "from", *few).err
    assert stored_directions(cli.workspace) == {"flickr2017": ["de-en"]}


@pytest.mark.slow
def test_multi30k_keeps_its_version_and_fairseqs_model_gets_its_scores(cli, corpora):
    found = cli("prepare", "multi30k-deen", "--from", corpora / "multi30k", "--json").json
    assert found["version"] == "8ff061f2"
    # So that nothing can be downloaded below.
    assert set(stored_directions(cli.workspace)) == {"flickr2017", "mscoco", "flickr2018"}
    tiny = corpora / "fairseq-tiny"
    codes = "--codes", tiny / "codes.de", "--codes", tiny / "codes.en"
    cli("import", tiny / "checkpoint.pt", "--data-bin", tiny / "data-bin", *codes, "--lowercase")
    splits = "--split", "flickr2017", "--split", "mscoco", "--split", "flickr2018"
    rows = cli("evaluate", "imported", *splits, "--json").json["evaluations"]
    assert [f"{row['bleu']:.2f}" for row in rows] == ["34.56", "26.00", "30.90"]
    assert all("case:lc" in row["signatures"]["bleu"] for row in rows)
