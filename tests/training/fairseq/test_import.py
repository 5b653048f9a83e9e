"""`mlsctl import`, which needs no fairseq."""

import copy
import random
import shutil
from argparse import Namespace

import numpy as np
import pytest
import torch

from mlsctl.data.data_bin import DataBin
from mlsctl.data.dataset import dataset_names, open_dataset
from mlsctl.data.dictionary import Dictionary
from mlsctl.data.indexed import IndexedFile
from mlsctl.data.text import TextSettings
from mlsctl.errors import MlsctlError
from mlsctl.models.weights import weights_sha256
from mlsctl.training.fairseq.checkpoint import read_checkpoint, weights_from
from mlsctl.training.fairseq.from_fairseq import settings_of
from tests.training.fairseq.cases import FCONV, PRE_NORM, agreement, reported_subwords

LINES = 60


@pytest.fixture
def state(tiny):
    with torch.serialization.safe_globals([Namespace]):
        return torch.load(tiny / "checkpoint.pt", weights_only=True)


@pytest.fixture
def dictionaries_only(tiny, tmp_path):
    folder = tmp_path / "data-bin"
    folder.mkdir()
    for path in (tiny / "data-bin").glob("dict.*"):
        shutil.copyfile(path, folder / path.name)
    return folder


@pytest.fixture
def alone(tiny, tmp_path):
    """The checkpoint, far from any dictionary."""
    (tmp_path / "alone").mkdir()
    return shutil.copyfile(tiny / "checkpoint.pt", tmp_path / "alone/checkpoint.pt")


def codes(tiny):
    return "--codes", tiny / "codes.de", "--codes", tiny / "codes.en"


def shuffle_dictionaries(folder, keep=0):
    """The same tokens, of which only the `keep` most frequent keep their ids."""
    for path in folder.glob("dict.*"):
        lines = path.read_text().splitlines(keepends=True)
        rest = random.Random(1).sample(lines[keep:], len(lines) - keep)
        path.write_text("".join(lines[:keep] + rest))


def write_test_text(corpora, folder, lines):
    for lang in ("de", "en"):
        text = (corpora / f"multi30k/test_2016_flickr.lc.norm.tok.{lang}").read_text().splitlines()
        (folder / f"test.{lang}").write_text("\n".join(text[:lines]) + "\n")
    return "--test", folder / "test", "--tokenized", "--lowercase"


def saved(state, tmp_path, **options):
    torch.save(state, tmp_path / "changed.pt", **options)
    return tmp_path / "changed.pt"


def understood(path, tiny, **variant):
    checkpoint = read_checkpoint(path)
    settings = settings_of(checkpoint, "shared", variant)
    dictionaries = DataBin(tiny / "data-bin").with_languages().dictionaries()
    return settings, weights_sha256(weights_from(checkpoint, settings, *dictionaries))


def test_an_import_takes_several_test_sets(cli, tiny, corpora, dictionaries_only, tmp_path):
    _, prefix, *flags = *write_test_text(corpora, tmp_path, 3), "--src", "de"
    command = (
        "import",
        tiny / "checkpoint.pt",
        "--data-bin",
        dictionaries_only,
        *codes(tiny),
        *flags,
    )
    named = "--test", f"first={prefix}"
    run = cli(*command, *named, "--test", prefix, "--test", f"last={prefix}", "--json").json
    scores = {each["split"]: each["bleu"] for each in run["evaluations"] if each["reported"]}
    assert scores == dict.fromkeys(("first", "last", "test"), run["bleu"])
    assert "Two test sets are called 'first'" in cli.refuses(*command, *named, *named)
    assert "or all" in cli.refuses(*command, "--test", f"all={prefix}")
    write_test_text(corpora, tmp_path, 2)
    assert "in the dataset" in cli.refuses("evaluate", run["name"], *named, "--tokenized")


def test_an_import_is_scored_on_true_text_and_decodes_as_fairseq(
    cli, tiny, corpora, dictionaries_only, tmp_path
):
    run = cli(
        *("import", tiny / "checkpoint.pt", "--data-bin", dictionaries_only, "--src", "de"),
        *(*codes(tiny), *write_test_text(corpora, tmp_path, LINES), "--json"),
    ).json

    assert (run["label"], run["alpha"], run["status"]) == ("LS+VS", 0.1, "finished")
    assert (run["settings"]["tie"], run["settings"]["warmup"], run["updates"]) == ("all", 400, 2000)
    theirs = (tiny / "test.beam5.bpe.en").read_text().splitlines()[:LINES]
    assert agreement(reported_subwords(cli, run["name"]), theirs) == 1
    raw = "Ein Mann mit einem orangefarbenen Hut, der etwas anstarrt.\n"
    translated = cli("translate", run["name"], stdin=raw.encode()).out
    assert translated == theirs[0].replace("@@ ", "").replace(" .", ".") + "\n"
    assert f"{run['bleu_compound']:.2f}" in cli("report", "--table", 3).out


def test_without_references_there_are_no_scores_and_a_second_import_adds_nothing(cli, tiny):
    arguments = ("import", tiny / "checkpoint.pt", "--data-bin", tiny / "data-bin", *codes(tiny))
    assert "It has no scores" in cli(*arguments).out
    assert "already imported" in cli(*arguments).err
    [run] = cli("runs", "--json").json
    assert "bleu" not in run
    assert "no references" in cli.refuses("evaluate", run["name"])
    assert "belongs to another run" in cli.refuses(
        *arguments, "--name", run["name"], "--alpha", 0.3
    )


def test_the_layout_of_2019_is_read(state, tiny, tmp_path):
    """Flat `args`, fused projections, numbered norms, numpy scalars, and no zip file."""
    tensors = {}
    for name, tensor in state["model"].items():
        if ".q_proj." in name:
            parts = [state["model"][name.replace("q_proj", f"{each}_proj")] for each in "qkv"]
            tensors[name.replace("q_proj.", "in_proj_")] = torch.cat(parts)
        elif name.startswith("encoder") and "_layer_norm" in name:
            name = name.replace("self_attn_layer_norm", "layer_norms.0")
            tensors[name.replace("final_layer_norm", "layer_norms.1")] = tensor
        elif not any(part in name for part in (".k_proj.", ".v_proj.", "output_projection")):
            tensors[name] = tensor
    extra = {"best": np.float64(4.2), "counts": np.arange(4)}
    old = {"args": state["cfg"]["model"], "model": tensors, "extra_state": extra}
    path = saved(old, tmp_path, _use_new_zipfile_serialization=False)
    assert understood(path, tiny) == understood(tiny / "checkpoint.pt", tiny)


def test_hydras_nested_options_are_read(state, tiny, tmp_path):
    side = {"embed_dim": 128, "ffn_embed_dim": 256, "layers": 4, "attention_heads": 4}
    side |= {"normalize_before": False, "learned_pos": False}
    model = {"_name": "transformer", "encoder": side, "decoder": side, "dropout": 0.1}
    state["cfg"]["model"] = model | {"share_all_embeddings": True, "tpu": "${common.tpu}"}
    assert understood(saved(state, tmp_path), tiny) == understood(tiny / "checkpoint.pt", tiny)


@pytest.mark.slow
def test_omegaconf_containers_are_read(fairseq, tiny, tmp_path):
    """fairseq saved these, not plain dictionaries, in late 2020 and early 2021."""
    script = (
        "import sys, torch; from omegaconf import OmegaConf; "
        "state = torch.load(sys.argv[1], weights_only=False); "
        "state['cfg']['model'] = vars(state['cfg']['model']); "
        "state['cfg'] = OmegaConf.create(state['cfg']); torch.save(state, sys.argv[2])"
    )
    fairseq.run([fairseq.python, "-c", script, tiny / "checkpoint.pt", tmp_path / "2021.pt"])
    assert understood(tmp_path / "2021.pt", tiny) == understood(tiny / "checkpoint.pt", tiny)


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ({"encoder_learned_pos": True}, "--encoder-learned-pos"),
        ({"layernorm_embedding": True, "no_scale_embedding": True}, "and --no-scale-embedding"),
        ({"activation_fn": "tanh"}, "--activation-fn tanh"),
        ({"decoder_attention_heads": 8}, "--decoder-attention-heads 8"),
        ({"decoder_normalize_before": True}, "--decoder-normalize-before"),
        ({"decoder_output_dim": 64}, "--decoder-output-dim 64"),
        ({"arch": "lstm"}, "--arch lstm"),
        ({"task": "language_modeling"}, "--task language_modeling"),
        ({"criterion": "focal"}, "--criterion focal"),
        ({"encoder_layers": 3}, "encoder.layers.3"),
        ({"encoder_layers": 5}, "encoder.layers.4"),
        ({"encoder_layers": 10**6}, "the limit is 1,000"),
    ],
)
def test_what_cannot_be_reproduced_is_refused_by_name(cli, state, tiny, tmp_path, change, named):
    vars(state["cfg"]["model"]).update(change)
    assert named in cli.refuses("import", saved(state, tmp_path), "--data-bin", tiny / "data-bin")
    assert not cli.workspace.root.exists()


@pytest.mark.parametrize(
    ("change", "given", "label", "betas"),
    [
        ({"criterion": "cross_entropy", "label_smoothing": 0}, {}, "VS", None),
        ({"criterion": "masked_label_smoothed_cross_entropy"}, {}, "MLS", None),
        (
            {"criterion": "weighted_label_smoothed_cross_entropy"}
            | {"lp_beta": 5, "lp_gamma": 3, "lp_eps": 2},
            {},
            "WLS",
            (0.5, 0.3, 0.2),
        ),
        ({"criterion": "focal"}, {"smoothing": "mls"}, "MLS", None),
    ],
)
def test_the_variant_comes_from_the_criterion(state, tiny, tmp_path, change, given, label, betas):
    vars(state["cfg"]["model"]).update(change)
    settings, _ = understood(saved(state, tmp_path), tiny, **given)
    assert (settings.label, settings.betas) == (label, betas)


def test_a_model_of_the_other_direction_is_refused(trained, state, tmp_path):
    state["cfg"]["model"].source_lang = "en"
    refusal = trained.refuses("import", saved(state, tmp_path), "--data", "demo")
    assert "translates from en" in refusal


class MakesFolder:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return shutil.copytree, (str(self.path.parent / "data-bin"), str(self.path))


def test_nothing_that_the_pickle_names_is_run(cli, state, dictionaries_only, tmp_path):
    state["extra_state"]["more"] = MakesFolder(tmp_path / "made")
    message = cli.refuses("import", saved(state, tmp_path), "--data-bin", dictionaries_only)
    assert "shutil.copytree" in message
    assert not (tmp_path / "made").exists()


def test_fconvs_layers_are_read_without_eval(prepared, tmp_path):
    prepared("train", *FCONV, "--epochs", 1, "--set", "max_len_b=5", "--name", "fconv")
    prepared("export", "fconv", "--to", "fairseq", "-o", tmp_path / "out")
    state = torch.load(tmp_path / "out/model.pt", weights_only=False)

    def with_layers(written):
        changed = copy.deepcopy(state)
        changed["args"].encoder_layers = written
        return settings_of(read_checkpoint(saved(changed, tmp_path)), "shared", {})

    assert with_layers("[(8, 3)] * 2 + [(16, 1, 1)]").encoder_convolutions == "8:3x2,16:1x1"
    for written in ("[(8, 3)] * len('ab')", "[(8, 3)] * 10000000000", "[(8, 3, 0)]", "[("):
        with pytest.raises(MlsctlError):
            with_layers(written)


def test_wrong_files_get_one_message(cli, state, tiny, dictionaries_only, tmp_path):
    def refusal(checkpoint, *more):
        return cli.refuses("import", checkpoint, "--data-bin", dictionaries_only, *more)

    whole = (tiny / "checkpoint.pt").read_bytes()
    for name, content in {"empty": b"", "text": b"hello\n", "cut": whole[:100_000]}.items():
        (tmp_path / name).write_bytes(content)
        assert "not a fairseq checkpoint" in refusal(tmp_path / name)
    assert "not a fairseq checkpoint" in refusal(saved(state["model"], tmp_path))
    assert "no such file" in refusal(tmp_path / "absent.pt")
    assert "--src and --tgt" in refusal(tiny / "checkpoint.pt")
    with (dictionaries_only / "dict.en.txt").open("a") as file:
        file.write("one-more 1\n")
    assert "target dictionary has 7,185" in refusal(tiny / "checkpoint.pt", "--src", "de")
    with (dictionaries_only / "dict.en.txt").open("w") as file:
        file.writelines(f"word{number} 1\n" for number in range(7180))
    assert "dictionaries differ" in refusal(tiny / "checkpoint.pt", "--src", "de")
    assert "--data-bin DIR" in cli.refuses("import", tiny / "checkpoint.pt")
    assert not cli.workspace.root.exists()


def test_tokens_in_another_order_are_mapped_by_name(
    cli, tiny, alone, corpora, dictionaries_only, tmp_path
):
    shuffle_dictionaries(dictionaries_only)
    write_test_text(corpora, tmp_path, 20)
    text = TextSettings(tokenized=True, lowercase=True)
    both = tiny / "codes.de", tiny / "codes.en"
    data = DataBin(dictionaries_only, "de", "en", both, text, {"test": tmp_path / "test"})
    dataset = data.adopt(cli.workspace)

    assert "holds no dictionary" in cli.refuses("import", alone, "--data", dataset.name)
    # This one names its data-bin, which lies beside it.
    cli("import", tiny / "checkpoint.pt", "--data", dataset.name, "--name", "mapped")
    theirs = (tiny / "test.beam5.bpe.en").read_text().splitlines()[:20]
    assert reported_subwords(cli, "mapped") == theirs


@pytest.mark.parametrize("model", [PRE_NORM, FCONV], ids=["transformer", "fconv"])
def test_mapping_moves_every_row_that_belongs_to_a_token(prepared, tmp_path, model):
    brief = ["--epochs", 1, "--vocab", "separate", "--set", "max_len_b=3", "--json"]
    run = prepared("train", *model, *brief).json
    prepared("export", run["name"], "--to", "fairseq", "-o", tmp_path / "out")
    state = torch.load(tmp_path / "out/model.pt", weights_only=False)
    for lang, stack in (("sy", "encoder"), ("en", "decoder")):
        path = tmp_path / f"out/dict.{lang}.txt"
        lines = path.read_text().splitlines(keepends=True)
        path.write_text("".join(lines[1:] + lines[:1]))
        for name, tensor in state["model"].items():
            if name.startswith(stack) and len(tensor) == len(lines) + 4:
                state["model"][name] = torch.cat([tensor[:4], tensor[4:].roll(-1, 0)])
    imported = prepared("import", saved(state, tmp_path / "out"), "--data", "demo", "--json")
    assert imported.json["weights_sha256"] == run["weights_sha256"]


def test_a_checkpoint_may_name_the_dataset_or_its_data_bin(copy_of_trained, tmp_path):
    cli = copy_of_trained
    cli("export", "ls", "--to", "fairseq", "-o", tmp_path / "project/bin")
    state = torch.load(tmp_path / "project/bin/model.pt", weights_only=False)
    folder = tmp_path / "project/checkpoints/run"
    folder.mkdir(parents=True)

    def importing(data):
        vars(state["args"]).update(data=data, save_dir="checkpoints/run")
        return cli.run("import", saved(state, folder), "--data", "demo")

    version = open_dataset(cli.workspace, "demo").version
    assert "holds no dictionary" in importing("gone/demo/0123abcd/shared").err
    assert importing(f"gone/demo/{version}/shared").code == 0
    assert "already imported" in importing("bin").err
    for path in (tmp_path / "project/bin").glob("dict.*"):
        path.write_text("other" + path.read_text())
    assert "have other tokens" in importing("bin").err


def test_a_data_bin_with_other_ids_is_refused(
    cli, tiny, alone, corpora, dictionaries_only, tmp_path
):
    data = ["--data-bin", dictionaries_only, *codes(tiny), "--src", "de"]
    text = write_test_text(corpora, tmp_path, 30)
    swapped = ["--codes", tiny / "codes.en", "--codes", tiny / "codes.de"]
    backwards = [*data[:2], *swapped, "--src", "en", *text]
    assert "does not know" in cli.refuses("import", alone, *backwards)
    assert "Give --valid or --test" in cli.refuses("import", alone, *data)

    # Only the tokens that English lacks change places, which the references do not show.
    lines = (dictionaries_only / "dict.de.txt").read_text().splitlines(keepends=True)
    english = set(IndexedFile(tiny / "data-bin/test.de-en.en").tokens.tolist())
    places = [at for at in range(len(lines)) if at + 4 not in english]
    moved = dict(zip(places, random.Random(1).sample(places, len(places)), strict=True))
    for path in dictionaries_only.glob("dict.*"):
        path.write_text("".join(lines[moved.get(at, at)] for at in range(len(lines))))
    assert "source tokens" in cli.refuses("import", alone, *data, *text)

    shuffle_dictionaries(dictionaries_only, keep=300)
    assert "differ from those in" in cli.refuses("import", tiny / "checkpoint.pt", *data)
    assert "does not know" in cli.refuses("import", alone, *data, *text)
    assert cli("runs", "--json").json == []
    assert not dataset_names(cli.workspace)


def test_subwords_need_the_codes_that_made_them(cli, tiny, tmp_path):
    arguments = ("import", tiny / "checkpoint.pt", "--data-bin", tiny / "data-bin")
    assert "--codes FILE" in cli.refuses(*arguments)
    assert "--codes first" in cli.refuses(*arguments, *codes(tiny)[2:], *codes(tiny)[:2])
    (tmp_path / "codes").write_text("#version: 0.2\nx y\n")
    assert "cannot come from" in cli.refuses(*arguments, "--codes", tmp_path / "codes")
    assert "cannot come from" in cli.refuses(*arguments, *codes(tiny)[2:])
    merges = (tiny / "codes.en").read_text().splitlines(keepends=True)
    more = [f"zz{number} q\n" for number in range(500)]
    for changed, words in ((merges[:3500], "cannot come from"), (merges + more, "more merges")):
        (tmp_path / "codes").write_text("".join(changed))
        assert words in cli.refuses(*arguments, *codes(tiny)[:3], tmp_path / "codes")
    assert not cli.workspace.root.exists()


def test_codes_of_the_wrong_side_are_refused(cli, tiny, corpora, dictionaries_only, tmp_path):
    """A joint dictionary has the tokens of both, so only text shows it."""
    first, second = (shutil.copy(tiny / f"codes.{a}", tmp_path / a) for a in ("en", "de"))
    command = ["import", tiny / "checkpoint.pt", "--codes", first, "--codes", second, "--src", "de"]
    assert "other subwords" in cli.refuses(*command, "--data-bin", tiny / "data-bin")
    text = write_test_text(corpora, tmp_path, 30)
    assert "has them whole" in cli.refuses(*command, "--data-bin", dictionaries_only, *text)
    (tmp_path / "test.en").write_text("a собака runs .\n" * 30)
    right = [*command[:2], *codes(tiny), "--src", "de", "--data-bin", dictionaries_only]
    assert "test.en are not in" in cli.refuses(*right, *text)
    assert not dataset_names(cli.workspace)


def test_text_shows_the_order_and_the_dictionary_the_case(
    cli, tiny, alone, corpora, dictionaries_only, tmp_path
):
    write_test_text(corpora, tmp_path, 20)
    for path in tmp_path.glob("test.*"):
        path.write_text("".join(map(str.capitalize, path.read_text().splitlines(keepends=True))))
    data = ["--data-bin", dictionaries_only, *codes(tiny), "--src", "de"]
    cli("import", alone, *data, "--test", tmp_path / "test", "--tokenized", "--name", "m")
    theirs = (tiny / "test.beam5.bpe.en").read_text().splitlines()[:20]
    assert reported_subwords(cli, "m") == theirs
    assert open_dataset(cli.workspace, None).lowercase


def test_fastbpe_codes_and_marked_dictionaries_translate_alike(cli, tiny, tmp_path):
    for lang in ("de", "en"):
        merges = (tiny / f"codes.{lang}").read_text().splitlines()[1:]
        (tmp_path / f"codes.{lang}").write_text("".join(f"{merge} 7\n" for merge in merges))
        tokens = (tiny / f"data-bin/dict.{lang}.txt").read_text().split()[::2]
        lines = [f"{token} {-at}\n" for at, token in enumerate(tokens[:-1])]
        (tmp_path / f"dict.{lang}.txt").write_text("".join(lines) + "<s> 0 #fairseq:overwrite\n")
    checkpoint = shutil.copyfile(tiny / "checkpoint.pt", tmp_path / "model.pt")
    cli("import", checkpoint, "--data-bin", tmp_path, "--src", "de", "--lowercase", "--name", "m")
    raw = b"Ein Mann mit einem orangefarbenen Hut, der etwas anstarrt.\n"
    theirs = (tiny / "test.beam5.bpe.en").read_text().splitlines()[0]
    assert (
        cli("translate", "m", stdin=raw).out == theirs.replace("@@ ", "").replace(" .", ".") + "\n"
    )


@pytest.mark.slow
def test_repeated_tokens_get_fairseqs_ids(fairseq, tmp_path):
    path = tmp_path / "dict.txt"
    path.write_text(
        "<unk> 1 #fairseq:overwrite\na -3\nb 2 #fairseq:overwrite\na 0 #fairseq:overwrite\n"
    )
    script = (
        "import sys; from fairseq.data import Dictionary; "
        "d = Dictionary.load(sys.argv[1]); print(len(d), *map(d.index, ['<unk>', 'a', 'b', 'c']))"
    )
    theirs = fairseq.run([fairseq.python, "-c", script, path]).split()
    ours = Dictionary.load(path)
    assert [len(ours), *map(ours.index, ["<unk>", "a", "b", "c"])] == list(map(int, theirs))
