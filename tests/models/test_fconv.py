"""fconv by itself. tests/training/fairseq compares it with fairseq's."""

import numpy as np
import pytest
import torch

from mlsctl.data.dictionary import EOS, PAD
from mlsctl.errors import MlsctlError
from mlsctl.models.settings import ModelSettings
from mlsctl.models.weights import build_model
from mlsctl.training.settings import TrainingSettings, configure
from tests.conftest import sets

LAYERS = "12:3,16:2,16:5,20:1"
SMALL = {"arch": "fconv", "width": 8, "output_width": 8}


def small_model(**changes):
    torch.manual_seed(0)
    layers = {"encoder_convolutions": LAYERS, "decoder_convolutions": LAYERS}
    return build_model(ModelSettings(**SMALL | layers | changes), range(30), range(30)).eval()


def test_a_search_that_reorders_and_drops_rows_equals_all_at_once():
    model = small_model()
    source, previous = torch.randint(4, 30, (2, 7)), torch.randint(4, 30, (4, 9))
    source[1, 4:] = PAD
    state = model.start_decoding(source)
    state.reorder(torch.tensor([0, 0, 1, 1]), sentences=np.array([0, 0, 1, 1]))
    for tokens in previous.T[:5]:
        state.step(tokens)
    rows = torch.tensor([3, 2])
    state.reorder(rows, sentences=np.array([1, 1]))
    steps = torch.stack([state.step(tokens) for tokens in previous[rows].T[5:]], dim=1)
    torch.testing.assert_close(steps, model(source[[1, 1]], previous[rows])[:, 5:])


def test_padding_changes_nothing():
    model = small_model()
    plain = model(torch.tensor([[5, 6, EOS]]), torch.tensor([[EOS, 7, 8]]))
    padded = model(torch.tensor([[5, 6, EOS, PAD, PAD]]), torch.tensor([[EOS, 7, 8, PAD]]))
    torch.testing.assert_close(padded[:, :3], plain)


def test_the_longest_sentence_has_positions():
    tokens = torch.full((1, 6), 5)
    assert small_model(max_positions=6)(tokens, tokens).isfinite().all()


def test_layers_have_one_spelling():
    written = ModelSettings(**SMALL, encoder_convolutions="8:3, 8:3x2,16:1")
    assert written.encoder_convolutions == "8:3x3,16:1x1"


@pytest.mark.parametrize(
    ("values", "message"),
    [
        (SMALL | {"encoder_convolutions": "[(8, 3)]"}, "CHANNELS:KERNELxLAYERS"),
        (SMALL | {"heads": 2}, "arch=fconv has no 'heads'"),
        ({"output_width": 8}, "arch=transformer has no 'output_width'"),
        (SMALL | {"tie": "all"}, "tie=decoder"),
        (SMALL | {"tie": "decoder", "output_width": 4}, "to be equal"),
    ],
)
def test_settings_that_cannot_apply_are_refused(values, message):
    with pytest.raises(MlsctlError, match=message):
        TrainingSettings.parse(values)


@pytest.mark.parametrize(("preset", "lr"), [("fconv-ende", 0.5), ("fconv-enfr", 0.25)])
def test_the_presets_are_appendix_as(preset, lr):
    settings = configure(preset).settings
    assert (settings.lr, settings.schedule, settings.clip_norm) == (lr, "fixed", 0.1)
    assert (settings.dropout, settings.batch_tokens, settings.accumulate) == (0.2, 4000, 8)


def test_it_learns(prepared):
    shape = sets("encoder_convolutions=32:3x2", "decoder_convolutions=32:3x2", "max_len_b=20")
    shape += sets("width=32", "output_width=32", "batch_tokens=256")
    run = prepared("train", "--preset", "fconv-tiny", *shape, "--epochs", 6, "--json").json
    first, *_, last = run["validation"]
    assert last["nll"] < first["nll"] - 0.5
