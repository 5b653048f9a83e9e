"""The arithmetic behind the benchmarks' table."""

import numpy as np
import pytest
import torch
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils.flop_counter import FlopCounterMode

from benchmarks import timing
from benchmarks.arithmetic import training_flops
from benchmarks.bench import Bench
from benchmarks.gpu.eager import PlainTransformer
from benchmarks.results import Result
from benchmarks.rows import training
from mlsctl.data.dataset import open_dataset
from mlsctl.models.settings import ModelSettings
from mlsctl.models.weights import build_model
from tests.training.fairseq.conftest import fairseq  # noqa: F401

MODEL = ModelSettings(encoder_layers=2, decoder_layers=3, width=16, ffn_width=24, heads=2)


@pytest.mark.slow
def test_a_cpu_with_bf16_gets_rows_in_it(fairseq, prepared, tmp_path, monkeypatch):  # noqa: F811
    monkeypatch.setattr(training, "has_bf16", lambda _: True)
    monkeypatch.setattr(training, "matrix_rate", lambda *_: 1.0)
    monkeypatch.setitem(training.TARGETS, "demo", 2.0)
    monkeypatch.setattr(Bench, "dataset", open_dataset(prepared.workspace, None))
    rows = training.measure(Bench(tmp_path, None, 1, 1, 1, 1, 1, 1), "demo")
    assert [(row.peer, row.target, "in bf16," in row.note) for row in rows] == [
        ("fairseq", 2, False),
        ("fairseq", 3, True),
        ("fairseq in bf16", None, True),
    ]


def test_turns_alternate_and_the_warm_up_is_left_out(monkeypatch):
    monkeypatch.setattr(timing, "SECONDS_TO_SETTLE", 0)
    clock = iter(range(100))
    figures = timing.alternate(dict.fromkeys("ab", lambda: next(clock)), rounds=3)
    assert figures == {"a": [2, 5, 6], "b": [3, 4, 7]}


@pytest.mark.parametrize(
    ("kind", "ratio", "is_met"), [("rate", 0.5, False), ("time", 2, True), ("cost", 0.5, True)]
)
def test_a_ratio_is_of_medians(kind, ratio, is_met):
    sides = {"ours": [1, 2, 90], "theirs": [4, 3, 5]}
    result = Result(title="", unit="", kind=kind, peer="", target=1, **sides)
    assert (result.ratio, result.is_met) == (ratio, is_met)


def test_flops_are_those_that_torch_counts_less_the_hidden_scores():
    source, target, vocabulary = 7, 5, 40
    with sdpa_kernel(SDPBackend.MATH), FlopCounterMode(display=False) as counter:
        tokens = torch.full((1, source), 9), torch.full((1, target), 9)
        PlainTransformer(MODEL, vocabulary)(*tokens).sum().backward()
    hidden = 6 * MODEL.decoder_layers * MODEL.width * target * (target - 1)

    ours = training_flops(MODEL, vocabulary, np.array([source]), np.array([target]))

    assert ours == counter.get_total_flops() - hidden


def test_the_eager_baseline_has_our_models_size():
    models = PlainTransformer(MODEL, 40), build_model(MODEL, range(40), range(40))
    plain, ours = (sum(each.numel() for each in model.parameters()) for model in models)
    assert plain == ours
