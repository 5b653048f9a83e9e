"""The names of the panel's measures. It imports nothing, so that reports can use it freely."""

from typing import NamedTuple


class Measure(NamedTuple):
    label: str
    is_percentage: bool


MEASURES = {
    "unigram_l1": Measure("1-gram L1", False),
    "fivegram_l1": Measure("5-gram L1", False),
    "length_l1": Measure("Length L1", False),
    "punctuation_rate": Measure("Punctuation", True),
    "copy_rate": Measure("Copies of the source", True),
    "female_share": Measure("Female pronoun share", True),
    "female_recall": Measure("Female pronoun recall", True),
    "male_recall": Measure("Male pronoun recall", True),
    "female_misgendering": Measure("Female misgendered", True),
    "male_misgendering": Measure("Male misgendered", True),
    "tfidf_accuracy": Measure("TF-IDF discriminator", True),
    "bert_accuracy": Measure("BERT discriminator", True),
    "leakage_tokens": Measure("Source-only tokens", True),
    "leakage_sentences": Measure("Sentences with one", True),
}
