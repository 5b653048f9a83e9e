import gzip
import os
import sys

import pytest
from sacrebleu.metrics import BLEU, CHRF

REFERENCE = ["It's the well-fed cat that she saw.", "He paid [4] dollars at A&B, then left."]
OUTPUT = ["It's the well-fed cat that he saw.", "He paid [4] dollars at A&B and left."]
TOKENIZED = [
    "It &apos;s the well-fed cat that he saw .",
    "He paid &#91; 4 &#93; dollars at A &amp; B and left .",
]
LOG = [
    "2024-01-01 | INFO | fairseq_cli.generate | loading model",
    "S-1\tzwei",
    "T-1\te f@@ g h",
    "H-1\t-1.0\te f@@ g x",
    "P-1\t-1 -1 -1 -1 -3",
    "H-1\t-2.0\tthe second best",
    "P-1\t-2 -2 -2 -2",
    "T-0\ta b c d",
    "H-0\t-0.1\ta b c d",
    "P-0\t0 0 0 0 -0.5",
]


@pytest.fixture
def write(tmp_path):
    def write(name, lines, encoding="utf-8"):
        (tmp_path / name).write_text("".join(f"{line}\n" for line in lines), encoding)
        return tmp_path / name

    return write


@pytest.fixture
def ref(write):
    return "--ref", write("ref.en", REFERENCE)


@pytest.fixture
def hyp(write):
    return "--hyp", write("out.en", OUTPUT)


def first(result):
    return result.json["systems"][0]


def test_the_released_outputs_give_the_published_scores(cli, corpora):
    folder = corpora / "mls-paper-outputs"
    reference, log = folder / "ro-en.ref.en", folder / "ro-en.ls.generate.log"
    systems = "--hyp", log, "--hyp", folder / "ro-en.mls.hyp.en"
    result = cli("score", "--tokenized", "--ref", reference, *systems, "--json")
    ls, mls = result.json["systems"]
    published = {
        "bleu_compound": (22.5412, 22.8855),
        "bleu_tok": (22.3431, 22.6744),
        "chrf_pp": (48.1323, 48.2011),
    }
    for metric, values in published.items():
        assert (ls[metric], mls[metric]) == pytest.approx(values, abs=1e-4)
    test = next(each for each in mls["comparisons"] if each["metric"] == "bleu_compound")
    assert test["p_value"] == pytest.approx(0.117, abs=0.01)
    assert (test["test"], test["seeds"]) == ("randomisation", 1)
    assert (test["baseline"], test["test_set"]) == (str(log), str(reference))
    assert "ece" not in ls
    assert "gives no ECE" in result.err


def test_confidences_give_infeces_score(cli, corpora):
    folder = corpora / "inference-ece"
    files = "--ref", folder / "ls.ref", "--hyp", folder / "ls.hyp"
    result = cli("score", *files, "--confidence", folder / "ls.hyp.conf", "--tokenized")
    assert "18.59" in result.out


def test_a_log_of_subwords_is_joined_and_gives_ece(cli, corpora):
    reference = corpora / "multi30k" / "test_2016_flickr.lc.norm.tok.en"
    log = corpora / "fairseq-tiny" / "generate.log"
    result = cli("score", "--ref", reference, "--hyp", log, "--tokenized", "--json")
    assert first(result)["bleu_tok"] == pytest.approx(37.32, abs=0.005)
    assert "unit:subword" in first(result)["signatures"]["ece"]
    assert result.err == ""


def test_sgm_files_are_read_by_segment(cli, corpora):
    reference = corpora / "wmt-sgm" / "newstest2019-ende-ref.de.sgm"
    output = corpora / "wmt-sgm" / "newstest2019.msft-WMT19-document-level.6808.en-de.sgm"
    result = cli("score", "--ref", reference, "--hyp", output, "--json").json
    assert (result["sentences"], result["lang"]) == (reference.read_text().count("<seg "), "de")
    assert 20 < result["systems"][0]["bleu"] < 70


def test_raw_files_score_as_in_sacrebleu(cli, write, ref, hyp):
    second = ["That is the cat he saw.", "He paid [4] dollars at A&B and went."]
    result = cli("score", *ref, "--ref", write("second.en", second), *hyp, "--json")
    for metric, tool in (("bleu", BLEU()), ("chrf", CHRF())):
        truth = tool.corpus_score(OUTPUT, [REFERENCE, second]).score
        assert first(result)[metric] == pytest.approx(truth)
    assert result.err == ""


def test_how_a_file_was_saved_does_not_matter(cli, write, tmp_path):
    lines = ["Le café est très bon ici.", "Il a mangé à midi."]
    reference = write("ref.fr", lines)
    (tmp_path / "zipped.gz").write_bytes(gzip.compress("\r\n".join(lines).encode("utf-8-sig")))
    decomposed = write("nfd", [line.replace("é", "e\u0301") for line in lines], "utf-16")
    files = "--hyp", tmp_path / "zipped.gz", "--hyp", decomposed
    systems = cli("score", "--ref", reference, *files, "--json").json["systems"]
    assert [system["chrf"] for system in systems] == [100, 100]

    legacy = write("legacy.fr", lines, "cp1252")
    message = cli.refuses("score", "--ref", legacy, "--hyp", legacy)
    assert "legacy.fr, line 1" in message
    assert "--encoding" in message
    assert "100.00" in cli("score", "--ref", legacy, "--hyp", legacy, "--encoding", "cp1252").out


@pytest.mark.parametrize("test", ["randomisation", "sacrebleu-bootstrap"])
def test_identical_systems_have_p_of_one(cli, ref, hyp, test):
    result = cli("score", *ref, *hyp, *hyp, "--test", test, "--json")
    comparisons = result.json["systems"][1]["comparisons"]
    assert [(each["test"], each["p_value"]) for each in comparisons] == [(test, 1)] * 5


def test_the_table_names_systems_as_text_and_qualifies_its_test(cli, write, ref, hyp):
    other = write("[red]b.en", REFERENCE)
    out = cli("score", *ref, *hyp, "--hyp", other, "--test", "sacrebleu-bootstrap").out
    assert "\n[red]b.en " in out
    out = " ".join(out.split())
    assert "against out.en" in out
    assert "rejects too often" in out
    assert "ignores the noise between seeds" in out
    assert "tok:13a" in out


def test_tokenized_output_is_noticed_and_not_tokenized_twice(cli, write, ref, hyp):
    result = cli("score", *ref, *hyp, "--hyp", write("tok.en", TOKENIZED), "--json")
    raw, tokenized = result.json["systems"]
    assert "tok.en looks tokenised" in result.err
    assert "--tokenized" in result.err
    assert tokenized["bleu_tok"] == raw["bleu_tok"]
    assert tokenized["bleu"] == raw["bleu"]
    assert len(tokenized["comparisons"]) == 5


def test_tokenized_files_are_detokenized_for_sacrebleu(cli, write, ref):
    path = write("tok.en", TOKENIZED)
    result = cli("score", "--ref", write("raw.en", OUTPUT), "--hyp", path, "--tokenized", "--json")
    assert first(result)["chrf"] == 100
    assert "raw.en does not look tokenised" in result.err


def test_subwords_are_noticed_and_can_be_joined(cli, write):
    files = (
        "--ref",
        write("r", ["a big house stands"]),
        "--hyp",
        write("h", ["a big ho@@ use stands"]),
    )
    assert "--remove-bpe" in cli("score", *files).err
    assert first(cli("score", *files, "--remove-bpe", "--json"))["bleu_tok"] == 100


def test_a_difference_in_case_is_noticed(cli, write, ref):
    lowered = "--hyp", write("lower.en", [line.lower() for line in REFERENCE])
    assert "--lowercase" in cli("score", *ref, *lowered).err
    assert first(cli("score", *ref, *lowered, "--lowercase", "--json"))["bleu"] == 100


def test_chinese_is_recognized_and_needs_no_segmenter(cli, write, monkeypatch):
    files = "--ref", write("r", ["今天的天气很好。"]), "--hyp", write("h", ["今天的天气非常好。"])
    monkeypatch.setitem(sys.modules, "jieba", None)
    result = cli("score", *files, "--json")
    assert "tok:zh" in first(result)["signatures"]["bleu"]
    assert "bleu_tok" not in first(result)
    assert "pip install 'jieba" in result.err
    assert "--lang zh" in cli("score", *files, "--lang", "en").err


def test_a_log_is_put_in_order_with_its_best_hypotheses(cli, write):
    files = "--ref", write("r", ["a b c d", "e fg h"]), "--hyp", write("log", LOG)
    system = first(cli("score", *files, "--tokenized", "--json"))
    truth = BLEU(tokenize="none").corpus_score(["a b c d", "e fg x"], [["a b c d", "e fg h"]])
    assert system["bleu_tok"] == pytest.approx(truth.score)
    assert system["ece"] == pytest.approx(100 * abs(3 - 4 * 0.5) / 8)


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        (LOG[:7], "no hypothesis for sentence 0"),
        (LOG + LOG, "line 13: sentence 1 comes a second time"),
        ([*LOG[:-1], "P-0\t0 x"], "line 10: expected log-probabilities"),
        (LOG[7:], "has 1 line but"),
        ([], "holds no sentences"),
        (["one", "two", "three"], "has 3 lines but"),
    ],
)
def test_faulty_outputs_are_refused(cli, write, ref, lines, message):
    assert message in cli.refuses("score", *ref, "--hyp", write("faulty", lines))


@pytest.mark.parametrize("option", ["--ref", "--hyp", "--src", "--confidence"])
@pytest.mark.parametrize(
    ("content", "message"),
    [(b"1\n" * 1_100_000, "limit of 1,000,000 lines"), (b"1 " * 50_001 + b"\n", "line 1: longer")],
    ids=["lines", "length"],
)
def test_a_file_past_a_limit_is_refused_before_its_end(
    cli, tmp_path, ref, hyp, option, content, message
):
    (tmp_path / "large").write_bytes(content + b"1\n" * 100_000 + b"\xff")  # No UTF-8.
    assert message in cli.refuses("score", *ref, *hyp, option, tmp_path / "large")


def test_many_long_lines_are_refused(cli, ref, hyp, monkeypatch):
    monkeypatch.setattr("mlsctl.metrics.systems.files.MAX_CHARACTERS", 50)
    assert "limit of 50 characters" in cli.refuses("score", *ref, *hyp)


@pytest.mark.parametrize(("output", "reference"), [(2001, 1), (1, 2001)])
def test_ece_refuses_what_it_cannot_align_in_time(cli, write, output, reference):
    files = "--ref", write("r", ["a " * reference]), "--hyp", write("h", ["a " * output])
    message = cli.refuses("score", *files, "--confidence", write("c", ["1 " * output]))
    assert "sentence 1: 2,001 tokens" in message
    assert "bleu" in first(cli("score", *files, "--json"))


def test_a_log_is_no_reference(cli, write, hyp):
    assert "only --hyp takes" in cli.refuses("score", "--ref", write("log", LOG), *hyp)


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        (["1 1", "-0.5"], "conf, line 2: '-0.5' is not a probability"),
        (["1 nan", "1"], "conf, line 1: 'nan' is not a probability"),
        (["1 1", "1 1"], "conf, line 2: 2 values for the 1 tokens"),
        (["1 1"], "has 1 line but"),
    ],
)
def test_faulty_confidences_are_refused(cli, write, ref, lines, message):
    files = "--hyp", write("h", ["a b", "c"]), "--confidence", write("conf", lines)
    assert message in cli.refuses("score", *ref, *files)


def test_confidences_may_include_the_end_of_the_sentence(cli, write):
    text, confidences = write("text", ["a b", ""]), write("conf", ["0.75 0.75 0.1", "0.1"])
    files = "--ref", text, "--hyp", text, "--confidence", confidences
    assert first(cli("score", *files, "--json"))["ece"] == 25
    assert "1 --confidence for 2 --hyp" in cli.refuses("score", *files, "--hyp", text)


def test_a_source_alone_gives_the_copy_rate(cli, write, ref, hyp):
    source = write("src.de", [OUTPUT[0], "Er zahlte und ging."])
    diversity = first(cli("score", *ref, *hyp, "--src", source, "--json"))["diversity"]
    assert diversity["copy_rate"] == 50
    assert "unigram_l1" not in diversity


def test_the_panel_shows_few_cases_as_counts(cli, write, ref, hyp):
    arguments = "score", *ref, *hyp, "--src", write("src.de", ["eins", "zwei"]), "--diversity"
    rows = [" ".join(line.split()) for line in cli(*arguments).out.splitlines()]
    assert "Female misgendered 1 of 1 -" in rows
    assert "she 1 0 of 1 1 of 1" in rows
    result = cli(*arguments, "--json")
    assert result.json["human"]["female_share"] == 50
    assert first(result)["diversity"]["female_share"] == 0


def test_a_language_without_pronouns_says_so_and_takes_a_list(cli, write):
    text = write("text.fr", ["Elle chante."])
    arguments = "score", "--ref", text, "--hyp", text, "--diversity", "--json"
    assert "no pronoun list for 'fr'" in cli(*arguments).err
    result = cli(*arguments, "--pronouns", write("fr.yaml", ["female: [elle]", "male: [il]"]))
    assert first(result)["diversity"]["pronouns"]["elle"]["recall"] == 100


@pytest.mark.parametrize("ending", [["--bert"], ["--bert", "--json"], ["--bert", "a-model"]])
def test_bert_without_its_extra_names_the_extra(cli, write, monkeypatch, ending):
    text = write("text.en", ["one", "two", "three", "four"])
    monkeypatch.setitem(sys.modules, "transformers", None)
    assert "pip install 'transformers" in cli.refuses(
        "score", "--ref", text, "--hyp", text, *ending
    )


def segments(*documents):
    body = [f'<doc docid="{name}">\n<seg id="1">{text}</seg>\n</doc>' for name, text in documents]
    return ["<tstset>", *body, "</tstset>"]


def test_documents_in_another_order_are_refused(cli, write):
    documents = list(zip("ab", REFERENCE, strict=True))
    reference = "--ref", write("ref.sgm", segments(*documents))
    message = cli.refuses("score", *reference, "--hyp", write("o.sgm", segments(*documents[::-1])))
    assert "o.sgm, line 3 is in segment '1' of document 'b'" in message
    assert "--set" not in message


@pytest.mark.skipif(sys.platform == "win32", reason="needs /dev/fd")
def test_segments_are_read_from_a_pipe(cli, ref):
    reading, writing = os.pipe()
    with os.fdopen(writing, "w") as pipe:
        pipe.write("\n".join(segments(*zip("ab", REFERENCE, strict=True))))
    with os.fdopen(reading):
        result = cli("score", *ref, "--hyp", f"/dev/fd/{reading}", "--json")
    assert first(result)["bleu"] == pytest.approx(100)


@pytest.mark.parametrize("name", ["out.xml", "out.csv", os.fsdecode(b"caf\xe9.en")])
def test_plain_text_is_scored_under_any_name(cli, write, ref, name):
    lines = ["<unk> saw it.", *OUTPUT[1:]]
    files = "--hyp", write(name, lines), "--hyp", write("out.en", lines)
    named, plain = cli("score", *ref, *files, "--json").json["systems"]
    assert (named["name"], named["bleu"]) == (str(files[1]), plain["bleu"])


def test_columns_are_noticed(cli, write, ref):
    rows = write("out.en", [f"-0.5\t{line}" for line in OUTPUT])
    assert "seems to hold columns" in cli("score", *ref, "--hyp", rows).err


def test_entities_on_one_side_only_are_noticed(cli, write):
    bare = [line.replace("&apos;", "'") for line in TOKENIZED[:1]]
    files = "--ref", write("ref.en", TOKENIZED[:1]), "--hyp", write("out.en", bare)
    assert "Moses' entities" in cli("score", "--tokenized", *files).err


def test_a_language_may_be_named_in_other_ways(cli, write):
    reference = write("ref.txt", ["Das war am 3. Mai, bzw. Ende April, in der Stadt."])
    files = "--ref", reference, "--hyp", write("out.txt", ["Das war am 3. Juni, in der Stadt."])
    german, *others, english = (
        first(cli("score", *files, "--lang", lang, "--json"))["bleu_tok"]
        for lang in ("de", "deu", "German", "de-AT", "en")
    )
    assert others == [german] * 3
    assert english != german
    assert "Did you mean 'german'?" in cli.refuses("score", *files, "--lang", "germen")
