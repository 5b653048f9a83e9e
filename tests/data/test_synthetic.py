"""The generated corpus is repeatable, has no leaks, and has what the demo is meant to show."""

import re
from collections import Counter

import pytest

from mlsctl.data.synthetic import generate_pairs, load_lexicon
from mlsctl.files import fingerprint

COUNTS = {"train": 3000, "valid": 200, "test": 300}


@pytest.fixture(scope="module")
def corpus():
    return generate_pairs(COUNTS, seed=1)


def words(text):
    return re.findall(r"[\w-]+|\S", text)


def test_the_text_never_changes(corpus):
    """Datasets are named by their hash, so a change here orphans everyone's demo runs."""
    assert fingerprint(corpus)[:16] == "20cc94611469230f"


def test_the_seed_matters_and_the_order_of_the_splits_does_not():
    first = generate_pairs({"train": 20, "test": 5}, seed=1)
    assert first == generate_pairs({"test": 5, "train": 20}, seed=1)
    assert first != generate_pairs({"train": 20, "test": 5}, seed=2)


def test_no_sentence_occurs_twice(corpus):
    assert {split: len(pairs) for split, pairs in corpus.items()} == COUNTS
    sentences = [text for pairs in corpus.values() for pair in pairs for text in pair]
    assert len(set(sentences)) == len(sentences)


def test_the_languages_share_only_names_numbers_and_punctuation(corpus):
    source, target = (set(words(" ".join(side))) for side in zip(*corpus["train"], strict=True))
    lexicon = load_lexicon()
    shared = {*lexicon.names["m"], *lexicon.names["f"], *lexicon.places, *lexicon.numbers, *".,?!"}
    assert source & target == shared
    assert min(len(source - target), len(target - source)) > 200


def test_all_gendered_pronouns_occur_and_male_ones_more_often(corpus):
    counts = Counter(word.lower() for _, english in corpus["train"] for word in words(english))
    female, male = ("she", "her", "hers", "herself"), ("he", "him", "his", "himself")
    assert all(counts[pronoun] for pronoun in female + male)
    assert sum(map(counts.get, male)) > 1.3 * sum(map(counts.get, female))


def test_one_source_pronoun_hides_the_gender_and_another_shows_it(corpus):
    def translations(pronoun):
        return {words(en)[0] for sy, en in corpus["train"] if words(sy)[0] == pronoun}

    assert translations("Zu") == {"He", "She"}
    assert translations("Ela") == {"She"}


def test_adjectives_and_verbs_agree_with_a_plural_subject(corpus):
    plural = [words(sy) for sy, _ in corpus["train"] if re.match(r"Ki \w+ stav\w [^,]*$", sy)]
    assert plural
    for sentence in plural:
        assert sentence[1].endswith("ek") and sentence[2] == "stavi"
        assert sentence[-2].endswith(("un", "ili"))


def test_the_english_is_tidy(corpus):
    for _, english in corpus["train"]:
        assert re.fullmatch(r"[A-Z0-9][\w ,'-]+[.?!]", english)
        assert not re.search(r"  |\b[Aa] [aeiou]|\b([Hh]e|[Ss]he) (do|are|were)\b", english)
