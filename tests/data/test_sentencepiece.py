"""SentencePiece datasets: text comes back as it was written, and every command works on them."""

import io
import json
import sys
import unicodedata
from collections import Counter

import pytest
import sentencepiece
from hypothesis import example, given
from hypothesis import strategies as st

from mlsctl.data import prepare as preparing
from mlsctl.data import sentencepiece as pieces
from mlsctl.data.dataset import open_dataset
from mlsctl.data.dictionary import UNK, TokenClass
from mlsctl.data.recipe import Processing, load_recipe
from mlsctl.data.tokenize import drop_reason
from mlsctl.runs.store import Run
from mlsctl.runs.translator import Translator
from mlsctl.training.scoring import reference_texts
from tests.conftest import GREEDY, QUICK, Cli, sets
from tests.training.fairseq.conftest import fairseq  # noqa: F401

PAIRS = [
    ("The man is at home.", "L’homme est chez lui, dit-il."),
    ("Write to info@example.org at 10:30.", "Écrivez à info@example.org à 10:30 !"),
    ("The water is cold today.", "วันนี้ น้ำ เย็น มาก จริง ๆ"),
    ("I want to go home.", "«من می\u200cخواهم به خانه بروم»"),
]


def write(folder, pairs, name="text", languages=("en", "fr")):
    for lang, lines in zip(languages, zip(*pairs, strict=True), strict=True):
        (folder / f"{name}.{lang}").write_text("".join(f"{line}\n" for line in lines), "utf-8")
    return folder / name


def prepare(cli, prefix, *more, name="own", languages=("en", "fr"), test=None):
    """The training text is the validation and test set too."""
    splits = ["--train", prefix, "--valid", test or prefix, "--test", test or prefix]
    more = [*sets("drop_overlap=false", "read.check_languages=false"), *more]
    cli("prepare", name, "--src", languages[0], "--tgt", languages[1], *splits, *more)
    return open_dataset(cli.workspace, name)


def round_trip(dataset, line, side="target", vocab="shared"):
    model, dictionary = dataset.subword_model(side), dataset.dictionaries(vocab)[side == "target"]
    ids = dictionary.encode(model.split(model.tokenize(line)))
    return model.detokenize(model.join(dictionary.decode(ids[:-1])))


def expected(line):
    return " ".join(unicodedata.normalize("NFC", line.replace("\xad", "")).split())


@pytest.fixture(scope="module")
def learned(tmp_path_factory):
    """With the run `heart`, which has learned the pairs by heart."""
    cli = Cli(tmp_path_factory.mktemp("pieces"))
    prepare(cli, write(cli.home, PAIRS))
    settings = sets("dropout=0", "lr=0.01", "max_len_b=40")
    cli(
        "train",
        "--smoothing",
        "mls",
        "--name",
        "heart",
        "--epochs",
        60,
        *QUICK[:-2],
        *GREEDY,
        *settings,
    )
    return cli


AWKWARD = ["▁", " ", "<unk>", "<s>", "</s>", "<pad>", "<0x41>", "madeupword0000", "@@", "\0", "▅"]


@given(st.lists(st.one_of(st.text(max_size=5), st.sampled_from(AWKWARD))).map("".join))
@example("▁a b▁c ▁ d▁ e\xad\u0301 \x07 🙂 hom")
def test_any_line_comes_back_through_each_dictionary(learned, line):
    dataset = open_dataset(learned.workspace, "own")
    assert (
        round_trip(dataset, line)
        == round_trip(dataset, line, "source", "separate")
        == expected(line)
    )


def test_reserved_symbols_in_the_training_text_stay_text(cli):
    lines = [f"a{word} {word} {word}b" for word in AWKWARD if word != "\0"] * 3
    dataset = prepare(cli, write(cli.home, zip(lines, lines, strict=True)), *sets("joint_bpe=true"))
    model, dictionary = dataset.subword_model("target"), dataset.dictionaries("separate")[1]
    stored = dataset.ids("train", "target", "separate")
    assert [model.join(dictionary.decode(ids[:-1])) for ids in stored] == list(map(expected, lines))


def test_bytes_that_a_model_writes_make_one_valid_line():
    assert pieces.SentencePiece.join(["▁a", "<0x0A>", "b", "<0xE2>"]) == "a b\ufffd"


def test_a_model_that_knows_the_pairs_prints_them_and_scores_100(learned):
    found = learned("translate", "heart", stdin=(learned.home / "text.en").read_bytes()).out
    assert found.splitlines() == [target for _, target in PAIRS]
    scores = evaluation(learned, "heart")[1]
    assert scores["bleu"]["value"] == scores["bleu_tok"]["value"] == pytest.approx(100)


def evaluation(cli, run, split="test"):
    (folder,) = (cli.workspace.root / "runs" / run / "evaluations").glob(f"{split}-*")
    return folder, json.loads((folder / "evaluation.json").read_text())["scores"]


def test_scores_equal_those_of_score_on_the_hypotheses(learned):
    changed = [(source, target.replace("est", "n'est pas") + " (sic).") for source, target in PAIRS]
    prefix = write(learned.home, changed, "changed")
    learned("evaluate", "heart", "--test", f"changed={prefix}")
    folder, ours = evaluation(learned, "heart", "changed")
    theirs = learned(
        "score", "--ref", f"{prefix}.fr", "--hyp", folder / "hypotheses.txt", "--json"
    ).json
    (system,) = theirs["systems"]
    assert "bleu_tok" in system["signatures"]
    for metric, signature in system["signatures"].items():
        assert 0 < system[metric] == pytest.approx(ours[metric]["value"])
        assert signature == ours[metric]["signature"]
    assert "unit:subword" in ours["ece"]["signature"]


def test_bytes_are_smoothed_as_common_and_unseen_pieces_are_not_counted(learned):
    dataset = open_dataset(learned.workspace, "own")
    joint, classes = dataset.dictionaries("shared")[0], dataset.token_classes()
    kinds = [classes[joint.index(piece)] for piece in ("<0x41>", "▁water", "W", "▁lui")]
    assert kinds == [TokenClass.COMMON, TokenClass.SOURCE, TokenClass.SOURCE, TokenClass.TARGET]
    counted = sum(dataset.vocabulary[kind] for kind in ("source", "common", "target"))
    assert counted == sum(count > 0 for count in joint.counts)


def test_an_export_is_imported_with_or_without_its_model(learned, cli):
    folder, prefix = cli.home / "export", learned.home / "text"
    learned("export", "heart", "--to", "fairseq", "-o", folder)
    command = ["import", folder / "model.pt", "--data-bin", folder, "--src", "en", "--tgt", "fr"]
    cli(*command, "--name", "with", "--test", prefix)
    assert cli("translate", "with", stdin=PAIRS[0][0].encode()).out == PAIRS[0][1] + "\n"

    files = [folder / f"sentencepiece.{lang}.model" for lang in ("en", "fr")]
    assert "source's --codes first" in cli.refuses(
        *command, "--codes", files[1], "--codes", files[0]
    )
    assert "no pieces of" in cli.refuses(*command, "--codes", files[0])
    models = [sentencepiece.SentencePieceProcessor(model_file=str(file)) for file in files]
    split = [
        [" ".join(m.encode(s, out_type=str)) for m, s in zip(models, pair, strict=True)]
        for pair in PAIRS
    ]
    for file in files:
        file.unlink()
    assert "--codes" in cli.refuses(*command, "--name", "raw", "--test", prefix)
    cli(*command, "--name", "without", "--test", write(cli.home, split))
    assert cli("translate", "without", stdin=split[0][0].encode()).out == split[0][1] + "\n"
    joined, scores = evaluation(cli, "without")
    assert (joined / "hypotheses.txt").read_text() == (learned.home / "text.fr").read_text()
    assert scores["bleu_tok"] == evaluation(cli, "with")[1]["bleu_tok"]


def test_merges_is_the_most_pieces_and_the_same_text_gives_the_same_dataset(cli, learned):
    prefix = write(cli.home, PAIRS)
    assert prepare(cli, prefix).ref == open_dataset(learned.workspace, "own").ref
    assert prepare(cli, prefix, "--merges", 7).summary["merges"] == {"source": 7, "target": 7}
    characters = prepare(cli, prefix, "--merges", 0, *sets("subwords=sentencepiece"))
    assert characters.subword_model("target").split("lui") == ["▁", "l", "u", "i"]


def test_a_large_text_is_learned_from_its_most_frequent_words(monkeypatch):
    monkeypatch.setattr(pieces, "_MAX_CHARACTERS_LEARNED", 6)
    model = pieces._load(pieces.SentencePiece.learn(Counter(xyz=1, abc=9, fed=5), 100))
    assert model.encode("abc fed x", out_type=str) == ["▁abc", "▁fed", "▁", "<0x78>"]


def test_a_users_own_model_splits_as_sentencepiece_does(cli):
    model, lines = io.BytesIO(), [line for pair in PAIRS for line in pair]
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(lines),
        model_writer=model,
        vocab_size=90,
        hard_vocab_limit=False,
        minloglevel=2,
    )
    (path := cli.home / "own.model").write_bytes(model.getvalue())
    dataset = prepare(cli, write(cli.home, PAIRS), *sets(f"codes={path}"))
    theirs = sentencepiece.SentencePieceProcessor(model_file=str(path))
    ours = map(dataset.dictionaries("shared")[0].decode, dataset.ids("test", "source", "shared"))
    assert [each[:-1] for each in ours] == theirs.encode(lines[::2], out_type=str)
    path.write_text("a b\n")
    arguments = ["--src", "en", "--tgt", "fr", "--train", cli.home / "text", *sets(f"codes={path}")]
    assert "not a SentencePiece model" in cli.refuses("prepare", "bad", *arguments)


@pytest.mark.parametrize(
    "setting",
    [{"tokenized": True}, {"codes": "codes.txt"}, {"aggressive_hyphens": True}, {"merges": 0}],
)
def test_what_was_made_for_moses_keeps_the_old_defaults(setting):
    recipe = load_recipe("own", {"train": "text", **setting})
    assert (recipe.subwords, list(recipe.base)) == ("bpe", ["drop_overlap"])


@pytest.mark.parametrize("subwords", ["sentencepiece", "bpe"])
def test_turkish_is_lower_cased_by_its_rules_and_soft_hyphens_go(cli, subwords):
    pairs, languages = [("Two In\xadner lights", "İki Işık ışık")] * 2, ("en", "tr")
    prefix = write(cli.home, pairs, languages=languages)
    dataset = prepare(
        cli, prefix, *sets("lowercase=true", f"subwords={subwords}"), languages=languages
    )
    assert next(dataset.sentences("train", "source", "tokenized")) == "two inner lights"
    assert next(dataset.sentences("train", "target", "tokenized")) == "iki ışık ışık"
    assert next(dataset.sentences("test", "target", "plain")) == "iki ışık ışık"


def test_translate_drops_soft_hyphens_for_a_bpe_model(trained):
    line = next(open_dataset(trained.workspace, None).sentences("test", "source", "plain"))
    whole, broken = Translator(Run(trained.workspace, "ls")).translate([line, "\xad".join(line)])
    assert broken[0].log_probs == pytest.approx(whole[0].log_probs, abs=1e-4)


@pytest.mark.parametrize(
    "target", ["会议将于明天上午在市政厅举行。", "การประชุมจะจัดขึ้นที่ศาลากลางในเช้าวันพรุ่งนี้"]
)
def test_cleaning_estimates_the_words_of_unspaced_scripts(target):
    source = "The meeting is held at the city hall tomorrow morning."
    rules = Processing(subwords="sentencepiece", max_ratio=1.5, max_words=50)
    assert drop_reason((source, target), rules) is None
    assert drop_reason(("Yes.", target), rules) == "ratio"
    assert drop_reason((source, target * 10), rules) == "too_long"
    assert drop_reason((source, target * 99), Processing(subwords="sentencepiece")) is None


def test_a_combination_has_pieces_only_if_all_its_datasets_do(cli):
    prepare(cli, write(cli.home, PAIRS), name="a")
    languages = ("de", "fr")
    other = write(cli.home, [(f"Der {s}", f"{t} Oui.") for s, t in PAIRS], "other", languages)
    for subwords, first in [("sentencepiece", "L’homme est"), ("bpe", "L ’ homme est")]:
        prepare(cli, other, *sets(f"subwords={subwords}"), name="b", languages=languages)
        found = cli(
            "prepare",
            "both",
            "--combine",
            "a",
            "--combine",
            "b",
            *sets("drop_overlap=false"),
            "--json",
        )
        assert found.json["subwords"] == subwords
        assert next(
            open_dataset(cli.workspace, "both").sentences("train", "target", "tokenized")
        ).startswith(first)


def test_prepare_states_what_moses_costs(cli):
    prefix = write(cli.home, PAIRS)
    command = ["prepare", "own", "--src", "en", "--tgt", "fr", *sets("drop_overlap=false")]
    command += [f"--{split}={prefix}" for split in ("train", "valid", "test")]
    assert "every token right" not in cli(*command).out
    assert "every token right" in cli(*command, *sets("subwords=bpe")).out


def test_overlap_has_one_definition_and_shared_sources_are_shown(cli):
    train = [(f"Ein Hund {n}.", f"A dog {n}.") for n in range(30)]
    test = [("Ein Hund 1", "A dog 1"), ("Ein Hund 2.", "Some other dog.")]
    prefixes = [
        write(cli.home, pairs, name, ("de", "en")) for name, pairs in [("a", train), ("b", test)]
    ]
    recipe = cli.home / "published.yaml"
    recipe.write_text(
        f"{{src: de, tgt: en, train: {prefixes[0]}, valid: {prefixes[1]}, test: {prefixes[1]}}}"
    )
    with pytest.MonkeyPatch.context() as patch:  # As a shipped recipe, it takes no base recipe.
        patch.setattr(preparing, "load_recipe", lambda name, given, _: load_recipe(name, given, {}))
        assert "1 of test, with another target" in cli("prepare", recipe).out
    dataset = open_dataset(cli.workspace, "published")
    assert dataset.summary["overlap"]["test"]["pairs"] == 0
    assert dataset.overlap_counts["test"] == {"pairs": 1, "sources": 2}


@pytest.mark.slow
def test_news_in_every_language_comes_back_line_for_line(cli, corpora):
    """The model is learned on a fifth of the lines."""
    files = sorted((corpora / "ntrex").glob("news.*"))
    assert files
    for file in files:
        lines, languages = (
            file.read_text("utf-8").removesuffix("\n").split("\n"),
            ("xx", file.suffix[1:]),
        )
        train, test = (
            write(cli.home, zip(part, part, strict=True), name, languages)
            for name, part in [("train", lines[:100]), ("test", lines)]
        )
        dataset = prepare(cli, train, languages=languages, test=test)
        model, dictionary = dataset.subword_model("target"), dataset.dictionaries("shared")[1]
        stored = dataset.ids("test", "target", "shared")
        assert not any(UNK in ids for ids in stored)
        assert [model.join(dictionary.decode(ids[:-1])) for ids in stored] == list(
            map(expected, lines)
        )


def in_pieces(pairs):
    return [[" ".join("▁" + "▁".join(line.split())) for line in pair] for pair in pairs]


def test_text_in_pieces_is_joined_or_refused_but_never_taken_for_words(cli, learned):
    prefix = write(cli.home, in_pieces(PAIRS))
    assert prepare(cli, prefix).files == open_dataset(learned.workspace, "own").files
    command = "prepare", "words", "--src", "en", "--tgt", "fr", "--train", prefix
    assert "scored as words" in cli.refuses(*command, "--tokenized", "--merges", 0)

    learned("evaluate", "heart", "--test", f"pieces={prefix}")
    assert evaluation(learned, "heart", "pieces")[1] == evaluation(learned, "heart")[1]
    source = in_pieces(PAIRS)[0][0].encode()
    assert learned("translate", "heart", stdin=source).out == PAIRS[0][1] + "\n"


def test_a_lower_cased_output_has_the_tokens_of_its_cased_reference(cli):
    prefix = write(cli.home, [("He came. She left.", "Il est venu. Elle est partie.")] * 2)
    dataset = prepare(cli, prefix, *sets("lowercase=true"))
    written = dataset.processor("target").words("il est venu. elle est partie.")
    assert reference_texts(dataset, "test")[0].tokenized[0] == written


def test_a_chinese_target_is_refused_without_jieba_before_it_trains(cli, monkeypatch):
    languages = ("en", "zh")
    prepare(
        cli, write(cli.home, [("Hello.", "你好。")] * 2, "text", languages), languages=languages
    )
    monkeypatch.setitem(sys.modules, "jieba", None)
    assert "jieba" in cli.refuses("train", "--epochs", 1, *QUICK)
    assert not list(cli.workspace.runs.glob("*"))


def exported_pieces(learned, folder, toolkit):
    """The sources, as the exported model splits them, and the target's model."""
    learned("export", "heart", "--to", toolkit, "-o", folder)
    source, target = (
        sentencepiece.SentencePieceProcessor(model_file=str(folder / f"sentencepiece.{lang}.model"))
        for lang in ("en", "fr")
    )
    return source.encode([pair[0] for pair in PAIRS], out_type=str), target


def test_ctranslate2_writes_the_lines_from_an_export(learned, tmp_path):
    import ctranslate2

    sources, target = exported_pieces(learned, tmp_path / "out", "ctranslate2")
    found = ctranslate2.Translator(str(tmp_path / "out")).translate_batch(sources, beam_size=1)
    assert [target.decode(each.hypotheses[0]) for each in found] == [pair[1] for pair in PAIRS]


@pytest.mark.slow
def test_fairseq_writes_the_lines_from_an_export(learned, fairseq, tmp_path):  # noqa: F811
    sources, target = exported_pieces(learned, folder := tmp_path / "out", "fairseq")
    log = fairseq(
        *("interactive", folder, "--path", folder / "model.pt", "-s", "en", "-t", "fr"),
        *("--cpu", "--beam", 1),
        input="".join(" ".join(source) + "\n" for source in sources),
    )
    found = [line.split("\t")[2].split() for line in log.splitlines() if line.startswith("H-")]
    assert list(map(target.decode, found)) == [pair[1] for pair in PAIRS]
