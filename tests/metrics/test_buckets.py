import random

import pytest
from sacrebleu import BLEU, corpus_bleu

from mlsctl.metrics.diversity.buckets import (
    bleu_estimate,
    good_sentences,
    rare_word_f1,
    short_sentence_bleu,
)
from mlsctl.metrics.scores import Texts, score_corpus


def tokenized_bleu(outputs, references):
    texts = Texts(outputs, outputs), [Texts(references, references)]
    return score_corpus(*texts, lang="en", lowercase=False, tokenizer="none")["bleu_tok"]


def test_rare_word_f1_by_hand():
    frequencies = {"the": 500, "cat": 10, "lynx": 9}
    found = rare_word_f1(["the lynx lynx", "cat"], ["the lynx okapi", "okapi cat"], frequencies)
    precision, recall = 1 / 2, 1 / 3
    assert found.value == pytest.approx(100 * 2 * precision * recall / (precision + recall))


def test_the_interval_of_bleu_is_sacrebleus():
    draw = random.Random(1)
    references = [" ".join(draw.choices("abcdefg", k=12)) for _ in range(60)]
    outputs = [line[: draw.randrange(9, 24)] + " x" for line in references]
    low, high = bleu_estimate(tokenized_bleu(outputs, references)).interval
    theirs = BLEU().corpus_score(outputs, [references], n_bootstrap=1000)
    assert (high - low) / 2 == pytest.approx(theirs._ci, rel=0.05)


def test_short_sentences_go_by_the_length_of_the_reference():
    references = ["a b c d e f g h i"] * 20 + ["a b c d e f g h i j"] * 5
    outputs = ["a b c d e x g h i j k"] * 20 + ["x"] * 5
    found = short_sentence_bleu(tokenized_bleu(outputs, references))
    assert found.value == pytest.approx(corpus_bleu(outputs[:20], [references[:20]]).score)
    assert short_sentence_bleu(tokenized_bleu(outputs[1:], references[1:])).value is None


def test_good_sentences_start_at_thirty():
    # With one added above unigrams, (2/5 * 2/5 * 1/4 * 1/3) ** 0.25 is 34.0. Apart, it is 28.6.
    outputs = ["a b x x x"] * 3 + ["a x c x x"] * 5
    assert good_sentences(outputs, ["a b c d e"] * 8).counts == (3, 8)
