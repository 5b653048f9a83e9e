"""No validation or test pair stays in a user's own training text."""

import pytest

from mlsctl.data.dataset import open_dataset
from mlsctl.data.overlap import normalized
from mlsctl.data.synthetic import generate_pairs
from tests.cli.test_prepare import KEEP, LANGUAGES, pairs_of, prepare, write
from tests.conftest import sets

PAIRS = generate_pairs({"train": 60}, seed=1)["train"]
NONE = {"pairs": 0, "sources": 0}


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def files(train, valid, test):
    splits = {"train": train, "valid": valid, "test": test}
    return [word for name, pairs in splits.items() for word in (f"--{name}", write(name, pairs))]


def test_pairs_of_every_other_split_are_dropped_and_counted(cli):
    train = [*PAIRS, PAIRS[2], (PAIRS[2][0], "Another translation.")]
    given = *files(train, PAIRS[:2], PAIRS[2:5]), "--test", write("more", PAIRS[5:9]), "--tokenized"
    report = cli("prepare", "mine", *LANGUAGES, *given, "--json").json
    assert report["dropped"] == {"overlap": 10}
    assert report["overlap"] == {"valid": NONE, "test": {"pairs": 0, "sources": 1}, "more": NONE}
    assert pairs_of(open_dataset(cli.workspace, "mine"), "train") == [*PAIRS[9:], train[-1]]
    assert "10 also in a validation or test set" in cli("prepare", "mine", *LANGUAGES, *given).out
    kept = prepare(cli, *given, *KEEP)
    assert (kept.pairs["train"], kept.summary["overlap"]["more"]["pairs"]) == (62, 4)


def test_a_pair_is_found_however_it_is_written(cli):
    raw = "Das „E-Mail“ & İşte.", "It’s a well-known [café]…"
    test = [
        (
            "das &quot; e @-@ mail &quot; &amp; i̇ște .",
            "IT &apos;S a well-known &#91; café &#93; ...",
        )
    ]
    given = *files([raw, *PAIRS[2:]], PAIRS[:2], test), *sets("test_text.tokenized=true")
    assert prepare(cli, *given).summary["dropped"] == {"overlap": 1}
    assert prepare(cli, *given, *KEEP).summary["overlap"]["test"] == {"pairs": 1, "sources": 1}


@pytest.mark.parametrize("pair", [("किताब", "कुतुब"), ("schön", "schon"), ("5 €", "5 $"), ("?", "!")])
def test_other_sentences_stay_apart(pair):
    assert normalized(pair[0]) != normalized(pair[1])


def test_repeats_of_every_nth_pair_are_dropped(cli):
    given = "--train", write("train", PAIRS[1:] * 2), "--test", write("test", PAIRS[:1])
    dataset = prepare(cli, *given, *sets("valid_every=10"))
    assert dataset.summary["dropped"] == {"overlap": 11}
    assert not set(pairs_of(dataset, "valid")) & set(pairs_of(dataset, "train"))


def test_the_count_is_of_what_is_left_after_bpe(cli):
    long = [("x y " * 40, "x y " * 40)]
    given = *files([*long, *PAIRS[2:]], PAIRS[:2], long), *KEEP, *sets("max_subwords=70")
    assert prepare(cli, *given).summary["overlap"]["test"] == NONE


def test_a_combination_drops_what_any_of_its_datasets_holds_out(cli):
    more = "--test", write("more", PAIRS[30:32])
    prepare(cli, *files(PAIRS[:20], PAIRS[20:23], PAIRS[23:27]), *more, name="one")
    prepare(cli, *files(PAIRS[20:55], PAIRS[55:], PAIRS[:1]), name="two")
    both = "prepare", "both", "--combine", "one", "--combine", "two", "--json"
    report = cli(*both).json
    assert (report["dropped"], report["pairs"]["train"]) == ({"overlap": 10}, 45)
    assert report["overlap"] == {"valid": NONE, "test": NONE}
    assert cli(*both, *sets("balance=true")).json["dropped"] == {"overlap": 10, "balance": 7}
    assert cli(*both, *KEEP).json["overlap"]["test"]["pairs"] == 5


def test_no_test_pair_is_drawn_for_validation(cli):
    given = "--train", write("train", PAIRS), "--test", write("test", PAIRS[:40])
    dataset = prepare(cli, *given, *sets("draw.valid=8"))
    assert dataset.summary["dropped"] == {"overlap": 40}
    assert set(pairs_of(dataset, "valid", "plain")) < set(PAIRS[40:])
