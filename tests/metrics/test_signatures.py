"""Equal signatures mean equal numbers, across runs and `score` with its flags."""

import math
import random
from collections import defaultdict
from itertools import product
from types import SimpleNamespace

import pytest
from sacrebleu import BLEU

from mlsctl.data.dataset import open_dataset
from mlsctl.data.text import TextProcessor
from mlsctl.errors import MlsctlError
from mlsctl.metrics.systems.scoring import score_files
from mlsctl.training.scoring import reference_texts, score_translations, scores_as_stored
from tests.conftest import Cli, sets

# Each is treated differently by some tokeniser, language or setting.
PHRASES = [
    *("It's a well-fed cat", "Mr. Smith saw it", "l'homme est là", "the U.S. Army left"),
    *("bzw. Ende Mai", 'he said "no" to A&B', "it ended. Then we left", "a dog, a cat and a bird"),
]
PREPARATIONS = {
    "plain": [],
    "merges": ["merges=10"],
    "hyphens": ["aggressive_hyphens=true"],
    "noescape": ["escape=false"],
    "lower": ["lowercase=true"],
    "lower-first": ["lowercase=true", "lowercase_first=true"],
}


def write(path, lines):
    path.write_text("".join(f"{line}\n" for line in lines), "utf-8")
    return path


def sentences(seed, count):
    generator = random.Random(seed)
    return [" and ".join(generator.sample(PHRASES, 3)) + "." for _ in range(count)]


@pytest.fixture(scope="module")
def corpus(tmp_path_factory):
    """Preparations of one corpus, and its reference as raw and as tokenised text."""
    cli = Cli(tmp_path_factory.mktemp("signatures"))
    home, english = cli.home, TextProcessor("en")
    for seed, (split, count) in enumerate({"train": 40, "valid": 4, "test": 8}.items()):
        target = sentences(seed, count)
        tokens = list(map(english.tokenize, target))
        split_tokens = [line.replace("-", " @-@ ") for line in tokens]
        for form, lines in {"raw": target, "tok": tokens, "split": split_tokens}.items():
            write(home / f"{form}-{split}.xx", [f"{split} {number}" for number in range(count)])
            for lang in ("en", "de"):
                write(home / f"{form}-{split}.{lang}", lines)
    ways = {name: ("raw", "en", settings) for name, settings in PREPARATIONS.items()}
    ways |= {"german": ("raw", "de", [])}
    ways |= {form: (form, "en", ["tokenized=true"]) for form in ("tok", "split")}
    datasets = {}
    for name, (form, lang, settings) in ways.items():
        splits = ("train", "valid", "test")
        files = [word for split in splits for word in (f"--{split}", home / f"{form}-{split}")]
        cli("prepare", name, "--src", "xx", "--tgt", lang, *files, *sets("subwords=bpe", *settings))
        datasets[name] = open_dataset(cli.workspace, name)
    return SimpleNamespace(datasets=datasets, raw=home / "raw-test.en", tok=home / "tok-test.en")


def model_output(seed):
    """Tokens as a model writes them: partly wrong, and not always as the tokeniser would."""
    generator, english = random.Random(seed), TextProcessor("en")
    lines = []
    for line in sentences(2, 8):
        tokens = english.tokenize(line).split()
        for odd in generator.sample([",", "dog,", "&apos;s", "@-@", "cat", "<unk>", "Mr"], 3):
            tokens.insert(generator.randrange(len(tokens)), odd)
        lines.append(" ".join(tokens))
    return lines


def translations(dataset, output):
    """What a run on `dataset` would store, had its model written `output`."""
    processor, segmenter = dataset.processor("target"), dataset.subword_model("target")
    found = []
    for line in output:
        tokenized = line.lower() if dataset.lowercase else line
        subwords = segmenter.split(tokenized)
        found.append(
            SimpleNamespace(
                text=processor.detokenize(tokenized),
                tokenized=tokenized,
                subwords=subwords,
                log_probs=[math.log(0.5)] * (len(subwords) + 1),
            )
        )
    return found


def files_of(dataset, output, folder):
    """That run's output in each form that `score` reads."""
    found, segment = translations(dataset, output), dataset.subword_model("target").split
    log = []
    for number, truth in enumerate(reference_texts(dataset, "test")[0].tokenized):
        subwords = found[number].subwords
        log += [
            f"T-{number}\t{' '.join(segment(truth))}",
            f"H-{number}\t-1.0\t{' '.join(subwords)}",
            f"P-{number}\t{' '.join(['-1'] * (len(subwords) + 1))}",
        ]
    forms = {
        "text": [each.text for each in found],
        "tokens": [each.tokenized for each in found],
        "subwords": [" ".join(each.subwords) for each in found],
        "log": log,
    }
    return {form: write(folder / f"{dataset.name}.{form}", lines) for form, lines in forms.items()}


class Values:
    """Every value that each signature was given, and by what."""

    def __init__(self):
        self.found = defaultdict(dict)

    def add(self, origin, scores, own_detokenizer=None):
        """A system that detokenises the same tokens in its own way has another plain output."""
        for metric, score in scores.items():
            reads_plain = metric in ("bleu", "chrf") or "+raw|ref:" in score.signature
            output = own_detokenizer if reads_plain else None
            self.found[metric, score.signature, output][origin] = round(score.value, 9)

    def check(self):
        for signature, values in self.found.items():
            assert len(set(values.values())) == 1, (signature, values)


@pytest.mark.parametrize("seed", [1, 2])
def test_equal_signatures_give_equal_values(corpus, tmp_path, seed):
    output, values = model_output(seed), Values()
    for name, dataset in corpus.datasets.items():
        scores = score_translations(dataset, "test", translations(dataset, output))
        values.add(name, scores, name if name in ("german", "noescape") else None)
    files = {"en": files_of(corpus.datasets["plain"], output, tmp_path)}
    files["de"] = files["en"] | {
        "text": files_of(corpus.datasets["german"], output, tmp_path)["text"]
    }
    systems = [[form] for form in files["en"]] + [["text", "log"], ["tokens", "subwords"]]
    calls = list(product(systems, ["raw", "tok"], ["en", "de"], *[[False, True]] * 3))
    for call in random.Random(seed).sample(calls, 40):
        forms, reference, lang, tokenized, remove_bpe, lowercase = call
        result = score_files(
            [files[lang][form] for form in forms],
            [getattr(corpus, reference)],
            lang=lang,
            tokenized=tokenized,
            remove_bpe=remove_bpe,
            lowercase=lowercase,
        )
        for form, system in zip(forms, result.systems, strict=True):
            is_german = (form, lang) == ("text", "de")
            values.add(f"{form} in {call}", system.scores, "german" if is_german else None)
    values.check()
    shared = {metric for (metric, *_), found in values.found.items() if len(found) > 3}
    assert shared == {"bleu", "chrf", "bleu_tok", "bleu_compound", "chrf_pp", "ece"}


def agreeing(first, second):
    both = [metric for metric in first if metric in second]
    same = {metric for metric in both if first[metric].signature == second[metric].signature}
    assert all(first[metric].value == pytest.approx(second[metric].value) for metric in same)
    return same


def test_what_is_equal_stays_comparable(corpus, tmp_path):
    output = model_output(1)
    runs = {
        name: score_translations(dataset, "test", translations(dataset, output))
        for name, dataset in corpus.datasets.items()
    }
    files = files_of(corpus.datasets["plain"], output, tmp_path)

    def scored(form, reference, **options):
        return score_files([files[form]], [reference], **options).systems[0].scores

    plain, tokenized = {"bleu", "chrf"}, {"bleu_tok", "bleu_compound", "chrf_pp"}
    assert agreeing(runs["plain"], runs["merges"]) == plain | tokenized
    assert agreeing(runs["plain"], runs["hyphens"]) == plain
    assert agreeing(runs["lower"], runs["lower-first"]) == plain
    assert agreeing(runs["tok"], runs["split"]) == plain
    assert agreeing(runs["plain"], scored("text", corpus.raw, lang="de")) == plain
    assert agreeing(runs["plain"], scored("log", corpus.raw)) == tokenized | {"ece"}
    assert agreeing(runs["tok"], scored("text", corpus.tok)) == plain
    assert agreeing(runs["tok"], scored("tokens", corpus.tok, tokenized=True)) == plain | tokenized
    again = scored("text", corpus.raw)
    assert agreeing(runs["plain"], again) == plain
    assert again["bleu_compound"].value != runs["plain"]["bleu_compound"].value


def test_a_file_that_only_the_flag_calls_tokenized_has_its_own_signature(corpus, tmp_path):
    stopless = [line.replace("&apos;", "'").removesuffix(" .") for line in model_output(1)]
    files = [write(tmp_path / "out", stopless)], [corpus.tok]
    told, untold = (score_files(*files, tokenized=each).systems[0].scores for each in (True, False))
    assert told["bleu"].value != untold["bleu"].value
    assert not agreeing(told, untold)


def test_tokens_of_another_tokenizer_are_not_signed_as_todays(corpus, monkeypatch):
    dataset = corpus.datasets["plain"]
    found = translations(dataset, model_output(1))
    monkeypatch.setattr(TextProcessor, "tokenize", lambda _, raw: raw)
    assert "|text:given-" in score_translations(dataset, "test", found)["bleu_tok"].signature


def test_score_tests_raw_text_against_a_log_and_names_what_it_cannot(cli, corpus, tmp_path):
    first, second = (
        files_of(corpus.datasets[name], model_output(1), tmp_path) for name in ("plain", "merges")
    )
    command = "score", "--ref", corpus.raw, "--hyp", first["log"], "--hyp"
    mixed = cli(*command, first["text"], "--json").json["systems"][1]
    assert [each["difference"] for each in mixed["comparisons"]] == [0] * 5
    result = cli(*command, second["log"], "--json")
    assert "is not tested on ece" in result.err
    assert list(result.json["systems"][1]["untested"]) == ["ece"]
    assert (
        "merges.log is not tested on ece: The signatures differ (ref:"
        in cli(*command, second["log"]).out
    )
    assert "hyp:detokenised+subwords against" in cli(*command, first["subwords"]).out


def test_a_stored_signature_decides_the_definition(corpus):
    dataset = corpus.datasets["plain"]
    found = translations(dataset, model_output(1))
    today = score_translations(dataset, "test", found)

    def as_stored(metric, signature):
        return scores_as_stored(dataset, "test", found, {metric: signature})[metric]

    for metric, score in today.items():
        assert as_stored(metric, score.signature).statistics.tolist() == score.statistics.tolist()
    assert as_stored("ece", "nrefs:1|unit:subword|align:ter|bins:20|eos:no").value == pytest.approx(
        today["ece"].value
    )
    old = "nrefs:1|case:lc|eff:no|tok:char|smooth:exp|version:2.0.0|hyp:detokenised|ref:original"
    truth = BLEU(lowercase=True, tokenize="char").corpus_score(
        [each.text for each in found], [reference_texts(dataset, "test")[0].plain]
    )
    assert as_stored("bleu", old).value == pytest.approx(truth.score)
    assert as_stored("bleu", old).signature == old
    unknown = [
        ("bleu", old.replace("tok:char", "tok:flores200")),
        ("bleu", old.replace("smooth:exp", "smooth:floor")),
        ("bleu", ""),
        ("comet", old),
        ("ece", today["ece"].signature.replace("bins:20", "bins:10")),
    ]
    for metric, signature in unknown:
        with pytest.raises(MlsctlError, match="cannot compute"):
            as_stored(metric, signature)
