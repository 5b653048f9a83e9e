"""However an update is cut, merged and packed, it is that of each pair computed alone."""

from dataclasses import dataclass, field, replace

import numpy as np
import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode

from mlsctl.data.dataset import open_dataset
from mlsctl.data.dictionary import EOS
from mlsctl.models.weights import weights_of, weights_sha256
from mlsctl.runs.environment import settle_runtime
from mlsctl.runs.plan import plan_run
from mlsctl.training.batching import load_split, micro_batch_cost, shard
from mlsctl.training.distributed import ProcessGroup
from mlsctl.training.native import NativeEngine, collate
from tests.conftest import GREEDY, QUICK

CPU = torch.device("cpu")
SMALL = {"encoder_layers": 2, "decoder_layers": 2, "width": 16, "ffn_width": 32, "heads": 2}
CONVOLUTIONAL = {"arch": "fconv", "width": 16, "output_width": 16} | dict.fromkeys(
    ["encoder_convolutions", "decoder_convolutions"], "16:3x2"
)


def make_plan(cli, model=SMALL, **runtime):
    settings = {"dropout": 0, "batch_tokens": 200, "accumulate": 4} | model
    dataset = open_dataset(cli.workspace, None)
    plan = settle_runtime(
        plan_run(cli.workspace, dataset, settings | {"device": "cpu"}, preset="base")
    )
    return replace(plan, runtime=plan.runtime.model_copy(update=runtime))


def train_split(plan):
    return load_split(plan.dataset, "train", plan.settings)


def make_engine(plan, group=ProcessGroup):
    return NativeEngine(plan, plan.dataset, group(CPU))


def unlike_batches(corpus):
    return [corpus.batches[index] for index in (0, -1, 1, len(corpus.batches) // 2)]


def gradients(model):
    return {name: parameter.grad for name, parameter in model.named_parameters()}


def pair_by_pair(plan, corpus, batches):
    """The loss and gradients with torch's own label smoothing, and no padding at all."""
    model, total = make_engine(plan).model, 0
    for pair in np.concatenate(batches):
        source, target = (
            torch.tensor(side.tokens[side.starts[pair] :][: side.lengths[pair]].tolist())
            for side in (corpus.source, corpus.target)
        )
        hidden = model(source[None], torch.cat([torch.tensor([EOS]), target[:-1]])[None])[0]
        logits = torch.nn.functional.linear(hidden, *model.output_layer())
        total += torch.nn.functional.cross_entropy(
            logits, target, reduction="sum", label_smoothing=plan.settings.alpha
        )
    (total / corpus.count_tokens(*batches)).backward()
    return total.item(), gradients(model)


@pytest.mark.parametrize("model", [SMALL, SMALL | {"norm": "pre"}, CONVOLUTIONAL])
def test_cut_whole_and_merged_batches_give_the_same_gradients(prepared, model):
    plan = make_plan(prepared, model)
    corpus = train_split(plan)
    batches = unlike_batches(corpus)
    loss, expected = pair_by_pair(plan, corpus, batches)
    for size in (60, None, 400, 800):
        engine = make_engine(make_plan(prepared, model, micro_batch_tokens=size))
        assert float(engine.update(corpus, batches, 0).loss) == pytest.approx(loss, rel=1e-5)
        torch.testing.assert_close(gradients(engine.model), expected, atol=1e-6, rtol=1e-4)


@pytest.fixture
def two_threads():
    before = torch.get_num_threads()
    torch.set_num_threads(2)
    yield
    torch.set_num_threads(before)


@pytest.mark.parametrize("model", [SMALL, CONVOLUTIONAL])
def test_parallel_halves_give_the_same_gradients(prepared, two_threads, model):
    plan = make_plan(prepared, model)
    corpus, engine = train_split(plan), make_engine(plan)
    batches = [*unlike_batches(corpus), corpus.batches[2][:1]]
    loss, expected = pair_by_pair(plan, corpus, batches)
    assert float(engine.update(corpus, batches, 0).loss) == pytest.approx(loss, rel=1e-5)
    torch.testing.assert_close(gradients(engine.model), expected, atol=1e-6, rtol=1e-4)


def test_parallel_halves_repeat_bit_for_bit(prepared, two_threads, monkeypatch):
    monkeypatch.setattr("mlsctl.models.attention._FUSED_FROM_LENGTH", 0)
    plan = make_plan(prepared, SMALL | {"dropout": 0.3, "attention_dropout": 0.3})
    corpus, hashes = train_split(plan), set()
    for _ in range(3):
        engine = make_engine(plan)
        for update in range(3):
            engine.update(corpus, unlike_batches(corpus), update)
        hashes.add(weights_sha256(weights_of(engine.model)))
    assert len(hashes) == 1


def test_merged_batches_share_rows(prepared):
    corpus = train_split(make_plan(prepared))
    batches = unlike_batches(corpus)
    merged = collate(corpus, batches, CPU)
    assert len(merged.target) == corpus.count_tokens(*batches)
    assert len(merged.source.sentences) < 0.7 * sum(map(len, batches))


@pytest.mark.parametrize("world_size", [1, 2, 3, 50])
@pytest.mark.parametrize(("cut_at", "merge_to"), [(None, 0), (None, 800), (90, 90), (450, 450)])
def test_every_pair_is_in_one_micro_batch_that_fits(prepared, world_size, cut_at, merge_to):
    corpus = train_split(make_plan(prepared))
    batches = unlike_batches(corpus)
    shards = shard(corpus, batches, world_size, cut_at, merge_to)
    micro_batches = {number: micro_batch for own in shards for number, micro_batch in own.items()}
    pairs = np.concatenate([part for micro_batch in micro_batches.values() for part in micro_batch])
    assert sorted(pairs) == sorted(np.concatenate(batches))
    assert max(micro_batch_cost(corpus, micro_batch) for micro_batch in micro_batches.values()) <= (
        merge_to or 200
    )
    if merge_to == 800:
        assert all(len(own) <= 1 for own in shards)


class Operations(TorchDispatchMode):
    def __enter__(self):
        self.seen = set()
        return super().__enter__()

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        self.seen.add(operation)
        return operation(*args, **(kwargs or {}))


def test_an_update_reads_nothing_back_from_the_device(prepared):
    plan = make_plan(prepared, SMALL | {"clip_norm": 1.0}, micro_batch_tokens=800, precision="bf16")
    corpus, engine = train_split(plan), make_engine(plan)
    with Operations() as operations:
        engine.update(corpus, unlike_batches(corpus), 0)
    waiting = {torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape}
    assert torch.ops.aten._fused_adamw_.default in operations.seen
    assert not [each for each in operations.seen if waiting & set(each.tags)]


def test_training_leaves_out_cudnns_attention_and_then_allows_it_again(prepared):
    plan, allowed = make_plan(prepared), []
    corpus, engine = train_split(plan), make_engine(plan)
    engine.model.encoder.register_forward_hook(
        lambda *_: allowed.append(torch.backends.cuda.cudnn_sdp_enabled())
    )
    engine.update(corpus, corpus.batches[:1], 0)
    assert allowed == [False]
    assert torch.backends.cuda.cudnn_sdp_enabled()


@dataclass(frozen=True)
class GroupWithOneShortOfMemory(ProcessGroup):
    answers: list = field(default_factory=lambda: [True])

    def any(self, flag):
        return flag or bool(self.answers and self.answers.pop())


def test_another_process_running_out_of_memory_makes_this_one_start_over(prepared):
    plan = make_plan(prepared, SMALL | {"adam_eps": 1e-4})
    corpus = train_split(plan)
    alone, together = (
        make_engine(plan),
        make_engine(plan, GroupWithOneShortOfMemory),
    )
    for engine in (alone, together):
        engine.update(corpus, unlike_batches(corpus), 0)
    assert together.micro_batch_tokens <= 100
    torch.testing.assert_close(gradients(together.model), gradients(alone.model))
    torch.testing.assert_close(weights_of(together.model), weights_of(alone.model))


def test_deterministic_holds_while_training_and_no_longer(prepared, monkeypatch):
    real, seen = NativeEngine.update, []

    def watching(self, *arguments):
        seen.append(torch.are_deterministic_algorithms_enabled())
        return real(self, *arguments)

    monkeypatch.setattr(NativeEngine, "update", watching)
    prepared("train", *QUICK, *GREEDY, "--set", "max_updates=2", "--set", "deterministic=true")
    assert seen == [True, True]
    assert not torch.are_deterministic_algorithms_enabled()
