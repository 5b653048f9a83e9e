"""`prepare`, `vocab` and `recipes`, on a user's own files."""

import csv
import gzip
import json
import os
from contextlib import chdir
from xml.sax.saxutils import escape

import pytest

from mlsctl import processes
from mlsctl.data import splits, tokenize
from mlsctl.data.bpe import MosesBpe
from mlsctl.data.dataset import open_dataset
from mlsctl.data.prepare import prepare as prepare_from_python
from mlsctl.data.synthetic import generate_pairs
from mlsctl.errors import MlsctlError
from tests.conftest import Cli

PAIRS = [*generate_pairs({"train": 79}, seed=1)["train"], ('[4] Café, "A&B"', "It's <b> A&B.")]
LANGUAGES = ("--src", "de", "--tgt", "en")
KEEP = ("--set", "drop_overlap=false")
BPE = ("--set", "subwords=bpe")


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write(prefix, pairs, languages=("de", "en"), suffix="", encode=str.encode):
    for side, lang in enumerate(languages):
        with open(f"{prefix}.{lang}{suffix}", "wb") as file:  # noqa: PTH123
            file.write(encode("".join(f"{pair[side]}\n" for pair in pairs)))
    return prefix


def prepare(cli, *arguments, name="mine"):
    cli("prepare", name, *LANGUAGES, *arguments)
    return open_dataset(cli.workspace, name)


def refusal(cli, *arguments):
    return cli.refuses("prepare", "mine", *LANGUAGES, *arguments)


def given(train=PAIRS, test=PAIRS[:3]):
    """Files whose test pairs stay in training."""
    return "--train", write("train", train), "--valid", write("dev", test), "--test", "dev", *KEEP


def pairs_of(dataset, split, form="tokenized"):
    sides = (dataset.sentences(split, side, form) for side in ("source", "target"))
    return list(zip(*sides, strict=True))


def as_table(folder, name, **options):
    with (folder / name).open("w", encoding="utf-8-sig", newline="") as file:
        csv.writer(file, **options).writerows([("en", "de"), *((en, de) for de, en in PAIRS)])
    return [name]


def as_json_lines(folder):
    rows = [json.dumps({"translation": {"de": de, "en": en}}) for de, en in PAIRS]
    (folder / "a.jsonl.gz").write_bytes(gzip.compress("\n".join(rows).encode()))
    return ["a"]


def as_tmx(folder):
    variant = '<tuv xml:lang="{}"><seg>{}</seg></tuv>'.format
    units = [f"<tu>{variant('de', escape(de))}{variant('en', escape(en))}</tu>" for de, en in PAIRS]
    (folder / "a.tmx").write_text(f"<tmx><body>{''.join(units)}</body></tmx>", "utf-8")
    return ["a.tmx"]


def as_sgm(_):
    segments = [[f'<seg id="1">{escape(side)}</seg>' for side in pair] for pair in PAIRS]
    return [write("a", segments, suffix=".sgm")]


def as_text(encode, *options, suffix=""):
    return lambda _: [write("a", PAIRS, suffix=suffix, encode=encode), *options]


FORMS = {
    "windows": as_text(lambda text: text.replace("\n", "\r\n").rstrip().encode("utf-16")),
    "cp1252": as_text(lambda text: text.encode("cp1252"), "--encoding", "cp1252"),
    "decomposed": as_text(lambda text: text.replace("é", "e\u0301").encode()),
    "gzip": as_text(lambda text: gzip.compress(text.encode()), suffix=".gz"),
    "csv": lambda folder: as_table(folder, "a.csv"),
    "tsv": lambda folder: as_table(folder, "a.tsv", delimiter="\t"),
    "jsonl": as_json_lines,
    "tmx": as_tmx,
    "sgm": as_sgm,
    "two parts": lambda _: [write("a", PAIRS[:9]), "--train", write("b", PAIRS[9:])],
    "pattern": lambda _: [write("a", PAIRS, suffix=".raw") + ".{lang}.raw"],
}


@pytest.fixture(scope="module")
def clean(tmp_path_factory):
    with chdir(home := tmp_path_factory.mktemp("clean")):
        return prepare(Cli(home), "--train", write("clean", PAIRS))


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_clean_files_dataset(cli, tmp_path, clean, form):
    assert prepare(cli, "--train", *FORMS[form](tmp_path)).sha256 == clean.sha256


def test_many_cores_give_what_one_does(cli, monkeypatch):
    alone = prepare(cli, *given())
    cli.home /= "parallel"
    monkeypatch.setattr(processes, "available_cores", lambda: 2)
    monkeypatch.setattr(tokenize, "_CHUNK_PAIRS", 7)
    monkeypatch.setattr(splits, "_LARGE_BYTES", 0)
    assert prepare(cli, *given()).ref == alone.ref


def test_drawn_sentences_are_kept_out_of_training(cli):
    repeats = [*PAIRS, *((de, "Other.") for de, _ in PAIRS), *(("Anders.", en) for _, en in PAIRS)]
    sizes = ("--train", write("all", repeats), "--set", "draw.valid=6")
    dataset = prepare(cli, *sizes, "--set", "draw.test=9")
    assert (dataset.pairs["valid"], dataset.pairs["test"]) == (6, 9)
    drawn = pairs_of(dataset, "valid") + pairs_of(dataset, "test")
    trained = {sentence for pair in pairs_of(dataset, "train") for sentence in pair}
    assert not trained & {sentence for pair in drawn for sentence in pair}
    assert len({source for source, _ in drawn}) == 15
    assert set(pairs_of(dataset, "test", "plain")) <= set(repeats)
    assert sum(dataset.pairs.values()) + dataset.summary["dropped"]["repeats_drawn"] == 240
    other = prepare(cli, *sizes, "--set", "draw.test=9", "--set", "seed=2")
    assert pairs_of(other, "test") != pairs_of(dataset, "test")


def test_cleaning_counts_each_reason_and_spares_test_sets(cli):
    odd = [("", "Empty."), ("a " * 41, "a " * 41), ("a b c d", "a"), ("x" * 1001, "y")]
    limits = ("--set", "max_words=40", "--set", "max_ratio=3")
    dataset = prepare(cli, *given([*PAIRS, *odd, ("a b c", "a")], odd), *limits)
    assert dataset.summary["dropped"] == {"empty": 1, "too_long": 1, "ratio": 1, "long_word": 1}
    assert dataset.pairs == {"train": 81, "valid": 4, "test": 4}
    assert dataset.binarized("test", "shared")[0].lengths[0] == 1


def test_cleaning_after_bpe_keeps_text_ids_and_counts_in_step(cli):
    odd = [("ж" + "".join(map(chr, range(0x4E00, 0x4E40))), "long"), ("абвгдез", "a")]
    limits = ("--set", "max_subwords=50", "--set", "max_subword_ratio=4", "--tokenized", *KEEP)
    train = write("train", [odd[0], odd[1], *PAIRS])
    dataset = prepare(cli, "--train", train, "--test", train, "--set", "valid_every=2", *limits)
    assert dataset.summary["dropped"] == {"too_many_subwords": 1, "subword_ratio": 1}
    assert dataset.pairs == {"train": 40, "valid": 40, "test": 82}
    assert pairs_of(dataset, "valid") == PAIRS[1::2]
    assert len(pairs_of(dataset, "valid", "plain")) == 40
    dictionary, ids = dataset.dictionaries("shared")[0], dataset.binarized("train", "shared")[0]
    assert "ж@@" not in dictionary
    decoded = [MosesBpe.join(dictionary.decode(ids[at][:-1])) for at in range(len(ids))]
    assert decoded == [source for source, _ in PAIRS[::2]]


def test_overlap_and_unknown_tokens_are_reported(cli):
    test = [PAIRS[0], (PAIRS[1][0], "Other."), ("ж", "New.")]
    report = cli("prepare", "mine", *LANGUAGES, *given(test=test), "--merges", 0, "--json").json
    assert report["overlap"]["test"] == {"pairs": 1, "sources": 2}
    words = sum(len(de.split()) for de, _ in pairs_of(open_dataset(cli.workspace, None), "test"))
    assert report["unknown_rate"]["shared"]["source"]["test"] == pytest.approx(100 / words)


def test_strange_line_breaks_and_reserved_strings_stay_text(cli):
    lines = ["a\rb c\u2028d e\x85f .", "x@@ @@ <unk> </s> <pad> madeupword0000 ."] * 2
    pairs = [(line, line) for line in lines]
    dataset = prepare(cli, *given(pairs, pairs), "--tokenized")
    dictionary, ids = dataset.dictionaries("shared")[1], dataset.binarized("test", "shared")[1]
    decoded = [MosesBpe.join(dictionary.decode(ids[at][:-1])) for at in range(len(ids))]
    assert decoded == [" ".join(line.split()) for line in lines]
    assert len(pairs_of(dataset, "test", "plain")) == 4


def test_tokenized_text_is_not_tokenized_twice(cli):
    files = given(*[[("es ist fertig .", "it &apos;s done .")] * 2] * 2)
    assert "--tokenized" in refusal(cli, *files)
    dataset = prepare(cli, *files, "--tokenized")
    assert pairs_of(dataset, "test")[0][1] == "it &apos;s done ."
    assert pairs_of(dataset, "test", "plain")[0][1] == "it's done."
    unescaped = given(*[[("es ist fertig .", "it is done .")] * 2] * 2)
    assert "--tokenized" in cli("prepare", "mine", *LANGUAGES, *unescaped).err


def test_settings_that_change_only_scoring_make_other_data(cli):
    files = given([(f"wort {n} ist da", f"word {n} is here") for n in range(30)], [("da", "here")])
    cased = prepare(cli, *files, "--tokenized")
    uncased = prepare(cli, *files, "--tokenized", "--set", "lowercase=true")
    assert cased.files == uncased.files
    assert cased.sha256 != uncased.sha256


def test_several_test_sets_have_names(cli):
    more = ("--test", write("news2020", PAIRS[:4]), "--test", f"talks={write('b', PAIRS[:5])}")
    dataset = prepare(cli, *given(), *more)
    assert dataset.splits == ("valid", "test", "news2020", "talks")
    assert pairs_of(dataset, "talks", "plain") == PAIRS[:5]


def test_joint_and_existing_codes(cli):
    separate = prepare(cli, *given(), *BPE, "--merges", 40)
    joint = prepare(cli, *given(), *BPE, "--merges", 40, "--set", "joint_bpe=true")
    assert joint.files["codes.de"] == joint.files["codes.en"] != separate.files["codes.en"]
    for dataset, codes in [(joint, "codes.de"), (separate, "codes.{lang}")]:
        again = prepare(cli, *given(), "--set", f"codes={dataset.folder / codes}")
        assert again.files == dataset.files


def test_a_recipe_file_finds_its_text_beside_it_and_stores_no_paths(cli, tmp_path):
    (tmp_path / "sub").mkdir()
    write("sub/corpus", PAIRS, languages=("no", "en"))
    (tmp_path / "sub/nordic.yaml").write_text("src: no\ntgt: en\ntrain: corpus\nlowercase: yes\n")
    cli("prepare", tmp_path / "sub/nordic.yaml")
    dataset = open_dataset(cli.workspace, "nordic")
    assert (dataset.src, dataset.lowercase, dataset.is_sample) == ("no", True, False)
    for record in cli.workspace.root.rglob("*.json"):
        assert str(tmp_path) not in record.read_text("utf-8")


def test_own_text_with_a_recipes_processing_is_a_sample(cli, tmp_path):
    result = cli("prepare", "multi30k-deen", "--train", write("train", PAIRS))
    dataset = open_dataset(cli.workspace, None)
    assert (dataset.lowercase, dataset.preset, dataset.is_sample) == (True, "tiny", True)
    assert "a sample, not the full corpus" in result.out
    assert not (tmp_path / "cache").exists()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--train", "uneven"], "uneven.de has 10 lines but uneven.en has 9"),
        (["--train", "long", "--set", "limit.train=50"], "long.de has 1,600 lines"),
        (["--train", "ok.de"], "before the language: ok"),
        (["--train", "latin"], "--encoding"),
        (["--train", "nowhere"], "nowhere.de or nowhere.en or nowhere: no such file"),
        (["--train", "french"], "There is french.en, french.fr"),
        (["--train", "abc", "--valid", "abc", "--test", "abc", *KEEP, *BPE], "--merges 0"),
        (["--train", "ok", "--test", "ok"], "Every training pair is also in a"),
        (["--train", "abc"], "too small to spare"),
        (["--train", "empty"], "No training pairs are left"),
        (["--train", "ok", "--test", "empty"], "no pairs for 'test'"),
        (["--train", "ok", "--set", "min_count=9999"], "min_count=1"),
        (["--train", "ok", "--set", "merge=1"], "Did you mean 'merges'?"),
        (["--train", "ok", "--set", "languages.fr.lowercase=true"], "'fr'"),
        (["--train", "ok", "--set", "codes=ok.de"], "ok.de, line 1"),
        (["--train", "ok", "--merges", "-1"], "'merges'"),
        (["--train", "ok", "--tgt", "de"], "both 'de'"),
        (["--train", "ok", "--test", "ok", "--test", "ok", "--test", "ok"], "called 'ok'"),
        ([], "add --src, --tgt and --train"),
    ],
)
def test_a_mistake_is_one_message_and_no_dataset(cli, tmp_path, arguments, message):
    for prefix, pairs in {"ok": PAIRS, "uneven": PAIRS[:10], "abc": [("a b c",) * 2]}.items():
        write(prefix, pairs)
    write("uneven", PAIRS[:9], languages=["en"])
    write("latin", PAIRS, encode=lambda text: text.encode("latin-1"))
    write("french", PAIRS, languages=("fr", "en"))
    write("empty", [])
    write("long", PAIRS * 20, languages=["de"])
    write("long", PAIRS * 19, languages=["en"])
    assert message in refusal(cli, *arguments)
    assert not cli.workspace.datasets.exists()
    assert not list(tmp_path.rglob("*.partial"))


@pytest.mark.parametrize("name", ["../up", "a/b", "a@b"])
def test_a_name_cannot_leave_the_workspace(cli, name):
    assert "cannot be the name" in cli.refuses("prepare", name, *LANGUAGES, *given())
    assert not cli.workspace.root.exists()


def test_the_summary_says_which_splits_came_out_of_training(cli):
    assert "held out" not in cli("prepare", "given", *LANGUAGES, *given()).out
    shown = cli("prepare", "drawn", *LANGUAGES, "--train", "train", "--test", "dev").out
    assert ["held", "out", "3", "for", "valid"] in map(str.split, shown.splitlines())


def test_a_mistyped_preset_is_refused_at_once(cli):
    assert "Did you mean 'tiny'" in refusal(cli, *given(), "--set", "preset=tinny")
    with pytest.raises(MlsctlError, match="no preset 'tinny'"):
        prepare_from_python(cli.workspace, "demo", overrides={"preset": "tinny"})
    assert not cli.workspace.root.exists()


class TestCombining:
    BOTH = ("prepare", "both", "--combine", "german", "--combine", "french", *KEEP)

    @pytest.fixture(autouse=True)
    def members(self, cli):
        prepare(cli, *given(), *BPE, "--set", "lowercase=true", name="german")
        french = write("fr", [(f"Ж {fr}", en) for fr, en in PAIRS[:20]], languages=("fr", "en"))
        files = "--train", french, "--test", french, *KEEP, *BPE
        cli("prepare", "french", "--src", "fr", "--tgt", "en", *files)

    def test_directions_keep_their_lines_and_share_one_target_side(self, cli):
        cli(*self.BOTH)
        both, french = (open_dataset(cli.workspace, name) for name in ("both", "french"))
        assert (both.src_languages, both.lowercase) == (("de", "fr"), True)
        assert both.parts("test") == {"de-en": range(3), "fr-en": range(3, 23)}
        assert pairs_of(both, "test", "plain")[3:] == pairs_of(french, "test", "plain")
        lowered = [(fr.lower(), en.lower()) for fr, en in pairs_of(french, "train")]
        assert pairs_of(both, "train")[80:] == lowered
        assert both.token_classes()[both.dictionaries("shared")[0].index("ж")] == 0
        assert both.processor("source", "fr").tokenize("L'eau") == "l&apos; eau"

    def test_balancing_draws_by_the_seed(self, cli):
        drawn = []
        for seed in (1, 2):
            cli(*self.BOTH, "--set", "balance=true", "--set", f"seed={seed}")
            drawn.append(pairs_of(open_dataset(cli.workspace, "both"), "train"))
        german = pairs_of(open_dataset(cli.workspace, "german"), "train")
        assert [len(pairs) for pairs in drawn] == [38, 38]
        assert set(drawn[0][:19]) < set(german)
        assert drawn[0][:19] != drawn[1][:19]

    def test_what_cannot_be_combined_is_refused(self, cli):
        cli("prepare", "reverse", "--src", "en", "--tgt", "de", *given())
        assert "into de, not en" in cli.refuses(*self.BOTH, "--combine", "reverse")
        assert "two or more" in cli.refuses(*self.BOTH[:4])
        assert "does not apply" in cli.refuses(*self.BOTH, "--set", "max_words=5")


def test_vocab_counts_the_three_classes(cli):
    pairs = [("Hund und 7", "dog 7"), ("Hund [red]", "dog")]
    prepare(cli, *given(pairs, pairs), "--merges", 0, "--tokenized")
    table = cli("vocab", "--json").json
    assert [table[key] for key in ("source", "common", "target")] == [3, 1, 1]
    assert table["running_text"]["source"] == {"source": 80, "common": 20, "target": 0}
    assert "Hund [red] und" in cli("vocab", "mine").out


def test_recipes_lists_them_and_shows_one(cli):
    listed = {recipe["name"]: recipe for recipe in cli("recipes", "--json").json}
    assert listed["wmt16-roen"]["settings"]["merges"] == 16_000
    assert all(name in cli("recipes").out for name in ("demo", "dero-en-balanced"))
    assert "CC BY-NC-ND" in cli("recipes", "iwslt14-deen").out
    assert "Did you mean 'demo'?" in cli.refuses("recipes", "dmeo")


def test_a_prefix_may_keep_its_dot_and_the_first_test_set_its_name(cli):
    write("train", PAIRS)
    tests = "--test", f"news={write('news', PAIRS[:3])}", "--test", f"bio={write('b', PAIRS[:2])}"
    pairs = prepare(cli, "--train", "train.", *tests).pairs
    assert (pairs["test"], pairs["bio"]) == (3, 2)


def test_a_folder_is_no_prefix(cli, tmp_path):
    (tmp_path / "corpus").mkdir()
    assert "corpus is a folder" in refusal(cli, "--train", "corpus")


def test_a_file_name_need_not_be_utf8(cli):
    prefix = write(os.fsdecode(b"caf\xe9"), PAIRS)
    assert prepare(cli, "--train", prefix).inputs[0]["file"] == f"{prefix}.de"


@pytest.mark.parametrize(
    ("line", "words"),
    [('codes: "C:\\0"', "line 2: \\0 in double quotes"), ("valid: ~old", "no such file")],
)
def test_odd_paths_in_a_recipe(cli, tmp_path, line, words):
    (tmp_path / "odd.yaml").write_text(f"train: {write('train', PAIRS)}\n{line}\n")
    assert words in cli.refuses("prepare", "odd.yaml", *LANGUAGES)


def test_one_tokenized_language_can_be_told_from_the_other(cli):
    files = given([("Es ist fertig.", "It &apos;s done .")] * 20, [("Gut.", "Good .")])
    assert "--set languages.en.tokenized=true" in refusal(cli, *files)
    both = cli("prepare", "mine", *LANGUAGES, *files, "--tokenized")
    assert "--set languages.de.tokenized=false" in both.err
    dataset = prepare(cli, *files, "--set", "languages.en.tokenized=true")
    assert pairs_of(dataset, "train")[0] == ("Es ist fertig .", "It &apos;s done .")


def test_tokenized_text_without_entities_is_noticed(cli):
    files = *given([("Es ist fertig .", "It 's done .")] * 20), "--tokenized"
    assert "--set escape=false" in cli("prepare", "mine", *LANGUAGES, *files).err
    assert "Warning" not in cli("prepare", "mine", *LANGUAGES, *files, "--set", "escape=false").err


def test_chinese_that_would_stay_unsplit_is_noticed(cli):
    pairs = [("我们今天在这里开会。", "We meet here today .")] * 20
    assert "looks Chinese" in refusal(cli, *given(pairs), *BPE)  # It leaves no merge.
    files = [word for split in ("train", "valid", "test") for word in (f"--{split}", "c")]
    write("c", pairs, ("zho", "en"))
    result = cli("prepare", "mine", "--src", "zho", "--tgt", "en", *files, "--tokenized", *KEEP)
    assert "its words are not split" in result.err
    assert "looks Chinese" not in result.err


def test_a_combination_cannot_give_both_sides_one_name(cli):
    prepare(cli, *given(), name="one")
    prepare(cli, *given(PAIRS[:50]), name="two")
    message = cli.refuses("prepare", "both", "--combine", "one", "--combine", "two", "--src", "en")
    assert "are both 'en'" in message
