"""Every shipped recipe, against a server on loopback that holds archives of the real layout."""

import gzip
import hashlib
import json
from itertools import islice

import pytest

from mlsctl.data.dataset import open_dataset
from mlsctl.data.readers.lines import read_lines
from mlsctl.data.recipe import list_recipes, load_recipe
from mlsctl.data.synthetic import generate_pairs
from mlsctl.errors import MlsctlError
from tests.loopback import serving, tar_of, zip_of

SENTENCES = [english for _, english in generate_pairs({"train": 1400}, seed=1)["train"]]
TRAIN, VALID, TEST = SENTENCES[:700], SENTENCES[700:704], SENTENCES[704:709]
TALKS = ["TED.dev2010", "TEDX.dev2012", "TED.tst2010", "TED.tst2011", "TED.tst2012"]


def text(lines):
    return "".join(f"{line}\n" for line in lines).encode()


def sgm(lines):
    segments = [f'<seg id="{number}">{line}</seg>' for number, line in enumerate(lines, 1)]
    return text(['<srcset setid="news">', '<doc docid="a">', "<p>", *segments, "</p>", "</doc>"])


def marked(lines, lang):
    """Each language's sentences start with its code, so that a swap of sides shows."""
    return [f"{lang} {line}" for line in lines]


def members(pattern, languages, lines=TRAIN[:30], form=text):
    return {pattern.format(lang): form(marked(lines, lang)) for lang in languages.split()}


def news(stem, first, second, lines, one_name=False):
    """A WMT test set, which is there once for each direction."""
    files = {}
    for src, tgt in [(first, second), (second, first)]:
        pair = first + second if one_name else src + tgt
        files[f"{stem}-{pair}-src.{src}.sgm"] = sgm(marked(lines, src))
        files[f"{stem}-{pair}-ref.{tgt}.sgm"] = sgm(marked(lines, tgt))
    return files


def german_and_french(pattern):
    return members(pattern % "de-en", "de en") | members(pattern % "fr-en", "fr en")


def talks(lines):
    tags = ["<url>a</url>", "<keywords>b</keywords>", "<talkid>1</talkid>"]
    return text([*tags, f"<title>{lines[0]}</title>", *lines[1:]])


def tokenized(lines):
    return text(line[:-1] + " ." for line in lines)


def archives():
    """The members of each archive, by the start of its file name."""
    found = {
        "training-parallel-ep-v8": members("training-parallel-ep-v8/europarl-v8.ro-en.{}", "ro en"),
        "training-parallel-europarl-v7": german_and_french("training/europarl-v7.%s.{}"),
        "training-parallel-commoncrawl": german_and_french("commoncrawl.%s.{}"),
        "training-parallel-nc-v9": german_and_french("training/news-commentary-v9.%s.{}"),
        "training-parallel-nc-v12": members("training/news-commentary-v12.de-en.{}", "de en"),
        "rapid2016": members("rapid2016.de-en.{}", "de en"),
        "training-parallel-un": members("un/undoc.2000.fr-en.{}", "fr en", TRAIN),
        "training-giga-fren": members(
            "giga-fren.release2.fixed.{}.gz", "fr en", TRAIN, lambda x: gzip.compress(text(x))
        ),
        "en-ro": members("SETIMES.en-ro.{}", "ro en"),
        "dev": members("dev/newstest2013.{}", "de en", VALID)
        | news("dev/newsdev2016", "ro", "en", VALID)
        | news("dev/newstest2016", "ro", "en", TEST)
        | news("dev/newstest2016", "de", "en", VALID),
        "test": news("test/newstest2017", "de", "en", TEST),
        "test-full": news("test-full/newstest2014", "de", "en", TEST, one_name=True)
        | news("test-full/newstest2014", "fr", "en", TEST, one_name=True),
        "de-en": members("de-en/train.tags.de-en.{}", "de en", TRAIN[:50], talks),
        "train-en-vi": members("train.{}", "vi en", form=tokenized),
        "dev-2012-en-vi": members("tst2012.{}", "vi en", VALID, tokenized),
        "test-2013-en-vi": members("tst2013.{}", "vi en", TEST, tokenized),
        "casia2015": {
            "casia2015/casia2015_ch.txt": text(
                f"zh 这是第{number}个句子。" for number in range(30)
            ),
            "casia2015/casia2015_en.txt": text(marked(TRAIN[:30], "en")),
        },
        "deu-eng": {
            "_about.txt": b"Pairs of sentences.",
            "deu.txt": text(f"en {line}\tde {line}\tCC BY 2.0" for line in TRAIN[:30]),
        },
    }
    for name, line in zip(TALKS, TEST, strict=True):
        found["de-en"] |= members(f"de-en/IWSLT14.{name}.de-en.{{}}.xml", "de en", [line], sgm)
    return found


def content(file_name, packed):
    stem, lang, *_ = file_name.split(".")
    if stem in packed:
        is_zip, compression = file_name.endswith(".zip"), "" if lang == "tar" else "gz"
        return zip_of(packed[stem]) if is_zip else tar_of(packed[stem], compression)
    lines = {"train": TRAIN[:30], "val": VALID, "tst2012": VALID}.get(stem, TEST)
    is_multi30k = file_name.endswith(".gz")
    return (
        gzip.compress(text(marked(lines, lang))) if is_multi30k else tokenized(marked(lines, lang))
    )


@pytest.fixture(scope="module")
def server():
    with serving() as running:
        yield running


def local_recipe(folder, name, server, packed, mirror=0, **settings):
    """A user's recipe that extends a shipped one with addresses on loopback."""
    downloads = {}
    for key, download in load_recipe(name).used_downloads.items():
        file_name = download.mirrors[mirror].file_name
        body = content(file_name, packed)
        url = server.add(f"{folder.name}/{name}/{key}/{file_name}", body)
        downloads[key] = {"mirrors": [{"url": url, "sha256": hashlib.sha256(body).hexdigest()}]}
    path = folder / f"{name}.yaml"
    path.write_text(json.dumps({"extends": name, "downloads": downloads, **settings}))
    return path


PAIRS = {
    "multi30k-deen multi30k-ende multi30k-ende-joint multi30k-fren": (30, 4, 5),
    "iwslt15-vien wmt16-roen wmt16-enro": (30, 4, 5),
    "wmt16-roen-full wmt16-enro-full": (60, 4, 5),
    "wmt14-deen wmt14-ende": (90, 4, 5),
    "wmt17-deen wmt17-ende": (120, 4, 5),
    "wmt14-fren": (1489, 1, 5),
    "iwslt14-deen": (48, 2, 5),
    "casia-zhen tatoeba-deen": (21, 4, 5),
}
EXPECTED_PAIRS = {name: pairs for names, pairs in PAIRS.items() for name in names.split()}


def test_every_recipe_that_downloads_is_tested_and_states_its_origin():
    downloading = [recipe for recipe in list_recipes() if recipe.used_downloads]
    assert {recipe.name for recipe in downloading} == set(EXPECTED_PAIRS)
    for recipe in downloading:
        assert all([recipe.description, recipe.source, recipe.terms, recipe.unconfirmed])
        assert any(count for _, count in recipe.expected)


@pytest.mark.parametrize(
    ("name", "mirror"),
    [*((name, 0) for name in EXPECTED_PAIRS), ("iwslt15-vien", -1), ("wmt14-fren", -1)],
)
def test_a_recipe_runs_whole(cli, server, tmp_path, name, mirror):
    settings = {"draw": {"valid": 4, "test": 5}, "min_count": 1}
    result = cli("prepare", local_recipe(tmp_path, name, server, archives(), mirror, **settings))
    dataset = open_dataset(cli.workspace, name)
    assert tuple(dataset.pairs.values()) == EXPECTED_PAIRS[name]
    assert dataset.src + dataset.tgt == name.split("-")[1]
    for split in dataset.pairs:
        for side, lang in [("source", dataset.src), ("target", dataset.tgt)]:
            assert {line[:2] for line in dataset.sentences(split, side, "tokenized")} == {lang}
    if not load_recipe(name).draw.test:
        references = list(dataset.sentences("test", "target", "plain"))
        assert references == marked(TEST, dataset.tgt)
    assert (dataset.recipe, dataset.is_sample) == (name, True)
    assert "The counts differ from the recipe's" in result.err


def test_the_multilingual_recipes_join_their_two_corpora(cli, server, tmp_path):
    for name in ("iwslt14-deen", "wmt16-roen"):
        cli("prepare", local_recipe(tmp_path, name, server, archives()))
    whole, balanced = (
        cli("prepare", name, "--json").json for name in ("dero-en", "dero-en-balanced")
    )
    assert whole["directions"]["train"] == {"de-en": 48, "ro-en": 30}
    assert balanced["directions"]["train"] == {"de-en": 30, "ro-en": 30}
    assert whole["is_sample"]
    assert whole["pairs"]["test"] == balanced["pairs"]["test"] == 10


def test_wmt16_from_real_text_by_download_and_from_a_folder(cli, server, corpora, tmp_path):
    def lines(name, most):
        return list(islice(read_lines(corpora / "wmt16-ro-en" / name), most))

    packed = {"training-parallel-ep-v8": {}, "dev": {}}
    for role, lang in [("src", "ro"), ("ref", "en")]:
        europarl = f"training-parallel-ep-v8/europarl-v8.ro-en.{lang}"
        packed["training-parallel-ep-v8"][europarl] = text(lines(f"train.{lang}", 8000)[7000:])
        for name in ("newsdev2016", "newstest2016"):
            packed["dev"][f"dev/{name}-roen-{role}.{lang}.sgm"] = sgm(lines(f"{name}.{lang}", 100))
    expected = {"raw": 1000, "valid": 100, "test": 100}
    recipe = local_recipe(tmp_path, "wmt16-roen", server, packed, expected=expected)
    result = cli("prepare", recipe, "--json")
    assert (result.json["pairs"]["train"], result.json["dropped"]) == (999, {"empty": 1})
    assert "counts differ" not in result.err
    assert "fold_cedillas" in result.err
    assert "min_count=1" in result.err

    requests = len(server.requests)
    folded = cli("prepare", recipe, "--set", "fold_cedillas=true", "--json")
    assert "Training mostly" not in folded.err
    assert folded.json["changed_settings"] == ["fold_cedillas"]
    assert len(server.requests) == requests

    folder = tmp_path / "by hand"
    folder.mkdir()
    (folder / "dev.zip").write_bytes(zip_of(packed["dev"]))
    assert "neither training-parallel-ep-v8.tgz" in cli.refuses("prepare", recipe, "--from", folder)
    for name, body in packed["training-parallel-ep-v8"].items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_bytes(body)
    by_hand = cli("prepare", "wmt16-roen", "--from", folder, "--json").json
    assert by_hand["sha256"] == result.json["sha256"]


def test_unpacked_files_with_the_recipes_counts_are_not_a_sample(cli, tmp_path):
    for name, count in {"train": 29_000, "val": 1014, "test_2016_flickr": 1000}.items():
        for lang in ("de", "en"):
            (tmp_path / f"{name}.{lang}").write_text("ab\n" * count)
    assert not cli("prepare", "multi30k-deen", "--from", tmp_path, "--json").json["is_sample"]


def test_training_settings_hold_for_their_preset_only():
    recipe = load_recipe("iwslt14-deen")
    assert (recipe.train_settings("base"), recipe.train_settings("tiny")) == ({"epochs": "20"}, {})


@pytest.mark.parametrize(
    ("yaml", "message"),
    [
        ("extends: wmt16-reon", "Did you mean 'wmt16-roen'"),
        ("extends: mine.yaml", "circle"),
        ("extends: demo\nmerge: 3", r"mine\.yaml: Unknown setting 'merge'.*'merges'"),
        ("extends: demo\nname: ../up", "cannot be the name"),
        ("extends: demo\nsrc: ../up", "language code"),
        ("extends: demo\nmore_tests: {../up: a}", "more_tests"),
        ("train: [{}]", "a download or files"),
    ],
)
def test_a_faulty_recipe_is_refused(tmp_path, yaml, message):
    (tmp_path / "mine.yaml").write_text(yaml)
    with pytest.raises(MlsctlError, match=message):
        load_recipe(str(tmp_path / "mine.yaml"))
