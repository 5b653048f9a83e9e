import pytest
import torch

from mlsctl import onednn
from mlsctl.data.dictionary import EOS, PAD, Dictionary
from mlsctl.decoding.decode import Member, decode
from mlsctl.decoding.settings import DecodingSettings
from mlsctl.models.settings import ModelSettings
from mlsctl.models.transformer import Transformer
from mlsctl.models.weights import assign_weights, weights_of
from mlsctl.smoothing import smoothed_loss, uniform_prior

SMALL = {"encoder_layers": 2, "decoder_layers": 2, "width": 16, "ffn_width": 32, "heads": 2}


def small_model(**changes):
    torch.manual_seed(0)
    return Transformer(ModelSettings(**SMALL | changes), 30, 30).eval()


def test_fairseq_weights_give_fairseq_beam_output(corpora):
    folder = corpora / "fairseq-tiny"
    dictionary = Dictionary.load(folder / "data-bin" / "dict.en.txt")
    settings = ModelSettings(
        encoder_layers=4, decoder_layers=4, width=128, ffn_width=256, heads=4, tie="all"
    )
    model = Transformer(settings, len(dictionary), len(dictionary)).eval()
    assign_weights(model, torch.load(folder / "checkpoint.pt", weights_only=False)["model"])
    lines = (folder / "test.bpe.de").read_text().splitlines()[::4]
    sources = [dictionary.encode(line.split()) for line in lines]

    found = decode([Member(model)], sources, DecodingSettings(), max_positions=1024)

    ours = [" ".join(dictionary.decode(best.tokens[:-1])) for best, *_ in found]
    theirs = (folder / "test.beam5.bpe.en").read_text().splitlines()[::4]
    assert sum(a == b for a, b in zip(ours, theirs, strict=True)) >= 0.99 * len(theirs)


@pytest.mark.parametrize("norm", ["post", "pre"])
@pytest.mark.parametrize("length", [6, 120])  # Either side of the switch to fused attention.
def test_step_by_step_equals_all_at_once(norm, length):
    model = small_model(norm=norm)
    source, previous = torch.randint(4, 30, (2, 2, length))
    source[1, 4:] = PAD
    state = model.start_decoding(source)
    steps = torch.stack([state.step(tokens) for tokens in previous.T], dim=1)
    torch.testing.assert_close(steps, model(source, previous), atol=1e-5, rtol=1e-4)


def test_padding_changes_nothing():
    model, previous = small_model(), torch.tensor([[EOS, 7, 8]])
    plain = model(torch.tensor([[5, 6, EOS]]), previous)
    padded = model(torch.tensor([[5, 6, EOS, PAD, PAD]]), torch.tensor([[EOS, 7, 8, PAD]]))
    torch.testing.assert_close(padded[:, :3], plain)


@pytest.mark.parametrize(("tie", "matrices"), [("none", 3), ("decoder", 2), ("all", 1)])
def test_tying_shares_matrices(tie, matrices):
    shapes = [tuple(tensor.shape) for tensor in weights_of(small_model(tie=tie)).values()]
    assert shapes.count((30, 16)) == matrices


@pytest.mark.skipif(not onednn.supports(torch.zeros(1)), reason="needs an x86 CPU")
@pytest.mark.parametrize("activation", ["relu", "gelu"])
def test_onednn_and_mkl_give_the_same_loss_and_gradients(activation, monkeypatch):
    model = small_model(activation=activation)
    source, previous, target = torch.randint(4, 30, (3, 4, 6))

    def gradients(by_onednn):
        monkeypatch.setattr(onednn, "outpaces_mkl", lambda: by_onednn)
        hidden, weight = model(source, previous), model.output_layer()[0]
        loss = smoothed_loss(hidden, weight, target, uniform_prior(30), 0.1).smoothed
        return [loss, *torch.autograd.grad(loss, list(model.parameters()))]

    torch.testing.assert_close(gradients(True), gradients(False), atol=1e-4, rtol=1e-4)
