"""The files that `score` reads, and the language that it scores them in."""

import sys
import zipfile

import pytest
from sacrebleu.metrics import BLEU

from mlsctl.data.languages import language_of_suffix
from mlsctl.runs.store import Run
from tests.conftest import GREEDY, QUICK

REFERENCE = ["The café opens at nine on Mondays.", "Nobody saw the lighthouse keeper leave."]
SECOND = ["On Mondays the café opens at ten.", "No one saw the keeper go away."]
OUTPUT = ["The café opens at ten on Mondays.", "Nobody saw the lighthouse keeper go."]
GERMAN = [
    "Das Café öffnet am 3. Mai bzw. an jedem Montag um neun Uhr.",
    "Niemand hat den Wärter des Leuchtturms weggehen sehen.",
]
PIECES = [
    "▁The ▁caf <0xC3> <0xA9> ▁open s ▁at ▁ten ▁on ▁Monday s .",
    "▁No body ▁saw ▁the ▁light house ▁keep er ▁go .",
]
KOREAN = ["나는 내일 바다에 갑니다.", "그는 책을 읽지 않습니다."]
RIGHT = pytest.approx(BLEU().corpus_score(OUTPUT, [REFERENCE]).score)


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def write(tmp_path):
    def write(name, lines):
        (tmp_path / name).write_text("".join(f"{line}\n" for line in lines), "utf-8")
        return name

    write("ref.en", REFERENCE), write("out.en", OUTPUT)
    return write


def scored(cli, reference, output, *options):
    return cli("score", "--ref", reference, "--hyp", output, *options, "--json").json["systems"][0]


@pytest.mark.parametrize(
    ("folder", "reference", "output", "options", "bleu"),
    [
        ("sentencepiece-hypotheses", "ref.en", "spm.log", [], 64.58),
        ("nbest-as-hypotheses", "ref.en", "marian.nbest", [], 64.58),
        ("suffix-language", "ref.fra_Latn", "fr.log", [], 100),
        ("tab-references", "refs.tsv", "hyp.en", ["--num-refs", 2], 74.64),
        ("korean-bleu", "ref.ko", "hyp.ko", [], 49.68),
        ("unspaced-bleu", "ref.th", "hyp.th", [], 84.34),
        ("wmt-xml", "test.en-de.xml", "hyp.de", [], 84.17),
    ],
)
def test_the_known_cases(cli, corpora, folder, reference, output, options, bleu):
    if not (folder := corpora.parent / "cases" / "outputs" / folder).is_dir():
        pytest.skip("needs the cases beside the corpora")
    found = scored(cli, folder / reference, folder / output, *options)
    assert found["bleu"] == pytest.approx(bleu, abs=0.005)


@pytest.mark.parametrize("options", [[], ["--remove-bpe"]])
def test_pieces_score_as_the_text_that_they_spell(cli, write, options):
    plain = scored(cli, "ref.en", "out.en")
    assert scored(cli, "ref.en", write("out.en", PIECES), *options) == plain
    assert scored(cli, write("pieces.en", PIECES), write("out.en", OUTPUT))["chrf"] == 100


def test_a_log_in_pieces_gives_ece_on_its_pieces(cli, write):
    log = []
    for at, line in enumerate(PIECES):
        halves = " ".join(["-1"] * (len(line.split()) + 1))
        log += [f"T-{at}\t{line}", f"H-{at}\t-1\t{line}", f"P-{at}\t{halves}"]
    found = scored(cli, "ref.en", write("log", log))
    assert (found["bleu"], found["ece"]) == (RIGHT, 50)
    assert "unit:subword" in found["signatures"]["ece"]


@pytest.mark.parametrize("scores", [" ||| F0= -2.5 ||| -0.3", "  ||| LM0= -9 TM0= -1 -2 ||| -4"])
def test_the_first_of_an_nbest_list_is_scored(cli, write, scores):
    entries = [f"{at} ||| {text}{scores}" for at in (0, 1) for text in (OUTPUT[at], "", SECOND[at])]
    assert scored(cli, "ref.en", write("nbest", entries))["bleu"] == RIGHT
    assert "only --hyp takes" in cli.refuses("score", "--ref", "nbest", "--hyp", "out.en")
    faults = {"sentence 0 comes where 2 should": entries * 2, "line 7: not an": [*entries, "x"]}
    for message, lines in faults.items():
        assert message in cli.refuses("score", "--ref", "ref.en", "--hyp", write("bad", lines))


def test_references_between_tabs_need_their_number(cli, write):
    table = write("refs.tsv", map("\t".join, zip(REFERENCE, SECOND, strict=True)))
    truth = BLEU().corpus_score(OUTPUT, [REFERENCE, SECOND]).score
    assert scored(cli, table, "out.en", "--num-refs", 2)["bleu"] == pytest.approx(truth)
    command = "score", "--ref", table, "--hyp", "out.en"
    assert "--num-refs 2" in cli.refuses(*command)
    assert "line 1: 2 column(s)" in cli.refuses(*command, "--num-refs", 3)
    stray = write("stray.en", [REFERENCE[0].replace(" ", "\t"), REFERENCE[1]])
    assert scored(cli, stray, "out.en")["bleu"] == RIGHT


def test_references_come_from_a_corpus(cli, write):
    import pyarrow
    from pyarrow import parquet

    with zipfile.ZipFile("opus.zip", "w") as opus, zipfile.ZipFile("one.zip", "w") as one:
        opus.write(write("x.de-en.de", GERMAN)), opus.write("ref.en", "x.de-en.en")
        opus.writestr("README", "About"), one.write("ref.en")
    pairs = [{"de": de, "en": en} for de, en in zip(GERMAN, REFERENCE, strict=True)]
    parquet.write_table(pyarrow.table({"id": ["0", "1"], "translation": pairs}), "test.parquet")
    for name in ("opus.zip", "test.parquet"):
        assert scored(cli, name, "out.en", "--lang", "en", "--src", name)["bleu"] == RIGHT
        assert "--lang" in cli.refuses("score", "--ref", name, "--hyp", "out.en")
    assert scored(cli, "one.zip", "out.en")["bleu"] == RIGHT
    table = write("test.tsv", ["de\ten", *("\t".join(pair.values()) for pair in pairs)])
    assert scored(cli, table, "out.en", "--lang", "en", "--src-lang", "de")["bleu"] == RIGHT


def test_each_system_of_one_xml_file_is_an_arm(cli, write):
    texts = {'src lang="de"': GERMAN, 'ref lang="en"': REFERENCE}
    texts |= {'hyp lang="en" system="a"': OUTPUT, 'hyp lang="en" system="b"': REFERENCE}
    parts = [
        f'<{tag}><p><seg id="1">{one}</seg><seg id="2">{two}</seg></p></{tag[:3]}>'
        for tag, (one, two) in texts.items()
    ]
    name = write("all.xml", ['<dataset id="x"><doc id="d">', *parts, "</doc></dataset>"])
    command = "score", "--ref", name, "--hyp", name, "--hyp", "out.en"
    systems = cli(*command, "--baseline", "all.xml:b", "--json").json["systems"]
    found = {each["name"]: each["bleu"] for each in systems}
    assert found == {"all.xml:a": RIGHT, "all.xml:b": pytest.approx(100), "out.en": RIGHT}
    assert "several systems" in cli.refuses("score", "--ref", name, "--hyp", f"arm={name}")


def test_which_suffixes_name_a_language():
    named = ["de", "deu", "fra_Latn", "ceb_Latn", "pt-BR", "zho-CN"]
    assert list(map(language_of_suffix, named)) == named
    others = "txt ref hyp src tgt tok out log sgm xml tsv csv zip bpe raw dev new old tmp gz en-de"
    assert [suffix for suffix in others.split() if language_of_suffix(suffix)] == []


def test_without_a_language_only_a_score_that_depends_on_it_is_refused(cli, write):
    german = write("ref.txt", GERMAN)
    assert "--lang de" in cli.refuses("score", "--ref", german, "--hyp", german)
    assert "moses" in scored(cli, write("ref.deu_Latn", GERMAN), german)["signatures"]["bleu_tok"]
    for lines in ([GERMAN[1]] * 2, REFERENCE * 2):
        assert scored(cli, write("ref.txt", lines), "ref.txt")["chrf"] == 100


def test_korean_needs_mecab_or_another_tokenizer(cli, write, monkeypatch):
    text = write("text", KOREAN)
    assert "tok:ko-mecab" in scored(cli, text, text)["signatures"]["bleu"]
    monkeypatch.setitem(sys.modules, "mecab_ko", None)
    assert "pip install 'sacrebleu[ko]" in cli.refuses("score", "--ref", text, "--hyp", text)
    assert "tok:char" in scored(cli, text, text, "--bleu-tokenizer", "char")["signatures"]["bleu"]


@pytest.fixture
def korean(write):
    for split, count in {"train": 30, "valid": 2, "test": 2}.items():
        write(f"{split}.xx", [f"{split} {at} b c" for at in range(count)])
        write(f"{split}.ko", [f"{KOREAN[at % 2]} {at}" for at in range(count)])
    return "--train", "train", "--valid", "valid", "--test", "test", "--src", "xx", "--tgt", "ko"


def test_a_run_scored_by_an_older_definition_verifies_and_compares(cli, korean, monkeypatch):
    cli("prepare", "korean", *korean)
    with monkeypatch.context() as older:
        older.setattr("mlsctl.data.languages._BLEU_TOKENIZER_OF", {})
        cli("train", "--name", "old", "--epochs", 1, *QUICK, *GREEDY)
    cli("train", "--name", "new", "--epochs", 1, *QUICK, *GREEDY)
    assert "|tok:13a|" in Run(cli.workspace, "old").reported("test").score("bleu").signature
    cli("verify", "old"), cli("verify", "new")
    compared = cli("compare", "old", "new", "--json").json
    assert "|tok:ko-mecab" in compared["baseline"]["signatures"]["bleu"]
    assert compared["runs"][0]["comparisons"][0]["metric"] == "bleu"


def test_a_run_is_refused_without_mecab_before_it_trains(cli, korean, monkeypatch):
    cli("prepare", "mecab", *korean)
    monkeypatch.setitem(sys.modules, "mecab_ko", None)
    assert "sacrebleu[ko]" in cli.refuses("prepare", "again", *korean)
    assert "sacrebleu[ko]" in cli.refuses("train", "--data", "mecab")
    cli("prepare", "char", *korean, "--bleu-tokenizer", "char")
    cli("train", "--data", "char", "--name", "run", "--epochs", 1, *QUICK, *GREEDY)
    signature = Run(cli.workspace, "run").reported("test").score("bleu").signature
    assert "|tok:char|" in signature
    cli("verify", "run")


def test_turkish_is_lower_cased_by_its_own_rules(cli, write):
    cased = ["İki Işık İstanbul'da gece boyunca yandı.", "Irmak kıyısında İzmir için bekledik."] * 2
    lower = ["iki ışık istanbul'da gece boyunca yandı.", "ırmak kıyısında izmir için bekledik."] * 2
    found = scored(cli, write("ref.tr", cased), write("out", lower), "--lowercase")
    assert [found[name] for name in ("bleu", "chrf", "bleu_tok")] == pytest.approx([100] * 3)
    assert "|lower:dotless-i" in found["signatures"]["bleu"]
    unnamed = "score", "--ref", write("ref", cased), "--hyp", "out", "--lowercase"
    assert "It reads as --lang tr" in cli.refuses(*unnamed)


def test_a_stray_full_stop_does_not_make_thai_tokenised(cli, write):
    lines = ["วันนี้น้ำเย็นมาก ( จริง ๆ )"] * 30 + ["แล้วก็ . . ."]
    found = scored(cli, write("ref.th", lines), write("out.th", lines))
    assert "|ref:original" in found["signatures"]["bleu"]


def test_a_zip_without_a_header_names_the_columns_to_give(cli, write):
    with zipfile.ZipFile("deu-eng.zip", "w") as tatoeba:
        tatoeba.write(write("deu.txt", map("\t".join, zip(REFERENCE, GERMAN, strict=True))))
    languages = "--lang", "en", "--src-lang", "de"
    refusal = cli.refuses("score", "--ref", "deu-eng.zip", "--hyp", "out.en", *languages)
    assert "--columns 2,1" in refusal
    assert scored(cli, "deu-eng.zip", "out.en", *languages, "--columns", "2,1")["bleu"] == RIGHT
