import signal
import threading
import time
from collections import Counter
from itertools import pairwise

import pytest
import torch
from sacrebleu import CHRF
from scipy.stats import chisquare
from torch.overrides import TorchFunctionMode

from mlsctl.data.dictionary import EOS, PAD
from mlsctl.decoding.decode import Member, decode, force_decode
from mlsctl.decoding.sampling import _draw, _least_in_nucleus
from mlsctl.decoding.search import SearchState
from mlsctl.decoding.settings import DecodingSettings
from mlsctl.errors import MlsctlError
from mlsctl.models.attention import TargetCache
from mlsctl.models.fconv import FConv
from mlsctl.models.settings import ModelSettings
from mlsctl.models.transformer import Transformer

SIZE = 12
SOURCES = [[4 + (line * step) % 8 for step in range(1 + line % 7)] + [EOS] for line in range(24)]


@pytest.fixture(scope="module")
def model():
    torch.manual_seed(3)
    settings = ModelSettings(encoder_layers=1, decoder_layers=1, width=16, ffn_width=16, heads=2)
    return Transformer(settings, SIZE, SIZE).eval()


def run(model, sources=SOURCES, batch_size=None, first_line=0, max_positions=64, **settings):
    settings = DecodingSettings(**{"max_len_b": 8} | settings)
    return decode(
        model if isinstance(model, list) else [Member(model)],
        sources,
        settings,
        join=join,
        max_positions=max_positions,
        batch_size=batch_size,
        first_line=first_line,
    )


def join(ids):
    return " ".join(f"word{each}" for each in ids)


def tokens(found):
    return [[hypothesis.tokens for hypothesis in line] for line in found]


@torch.no_grad()
def log_probs_after(model, source, prefix):
    hidden = model(torch.tensor([source]), torch.tensor([[EOS, *prefix]]))[0]
    return torch.nn.functional.linear(hidden, *model.output_layer()).log_softmax(-1)


@pytest.mark.parametrize(
    "settings", [{"beam": 4, "nbest": 3, "max_len_a": 1.5}, {"temperature": 1, "nbest": 2}]
)
def test_batching_changes_nothing(model, settings):
    assert tokens(run(model, batch_size=1, **settings)) == tokens(run(model, **settings))


@pytest.mark.parametrize("settings", [{"beam": 4}, {"temperature": 1}])
def test_batches_in_parallel_give_the_same_and_leave_the_threads_alone(model, settings):
    expected, before = tokens(run(model, **settings)), torch.get_num_threads()
    torch.set_num_threads(3)
    try:
        assert tokens(run(model, batch_size=5, **settings)) == expected
        assert torch.get_num_threads() == 3
    finally:
        torch.set_num_threads(before)


def test_ctrl_c_does_not_wait_for_the_batches_in_progress(model, monkeypatch):
    real, steps, once = SearchState.next_log_probs, [], threading.Lock()

    def endless(self):
        if self.length == 2 and once.acquire(blocking=False):
            signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
        time.sleep(0.01)
        steps.append(self.length)
        log_probs = real(self)
        log_probs[:, EOS] = -torch.inf
        return log_probs

    monkeypatch.setattr(SearchState, "next_log_probs", endless)
    monkeypatch.setattr(torch, "get_num_threads", lambda: 2)
    monkeypatch.setattr(torch, "set_num_threads", lambda count: None)
    inherited = signal.signal(signal.SIGINT, signal.default_int_handler)  # A job may ignore it.
    try:
        with pytest.raises(KeyboardInterrupt):
            run(model, batch_size=5, max_positions=256, max_len_b=200)
    finally:
        signal.signal(signal.SIGINT, inherited)
    assert max(steps) < 200


def test_the_paths_of_other_devices_give_the_same(model, monkeypatch):
    expected = tokens(run(model, beam=4, nbest=4))
    monkeypatch.setattr(TargetCache, "_attend_in_place", TargetCache._attend_to_copies)
    monkeypatch.setattr("mlsctl.models.attention._FUSED_FROM_LENGTH", 0)
    monkeypatch.setattr(torch.backends.cpu, "get_cpu_capability", lambda: "DEFAULT")
    assert tokens(run(model, beam=4, nbest=4)) == expected


@pytest.mark.parametrize("settings", [{"beam": 3}, {"temperature": 0.5, "top_k": 5}])
def test_probabilities_are_the_models_own(model, settings):
    for source, (best,) in zip(SOURCES, run(model, **settings), strict=True):
        every = log_probs_after(model, source, best.tokens[:-1])
        expected = [every[step, token].item() for step, token in enumerate(best.tokens)]
        assert best.log_probs == pytest.approx(expected, abs=1e-4)
        assert best.score == pytest.approx(sum(expected) / len(expected), abs=1e-4)


def test_a_beam_wide_enough_finds_the_best_translation(model):
    words = [token for token in range(SIZE) if token not in (PAD, EOS)]
    every = [[a, EOS] for a in words] + [[a, b, EOS] for a in words for b in words]

    def total(candidate):
        return log_probs_after(model, SOURCES[3], candidate[:-1])[
            range(len(candidate)), candidate
        ].sum()

    for penalty in (0, 1):
        (found,) = run(model, [SOURCES[3]], beam=120, max_len_b=2, length_penalty=penalty)[0]
        assert found.tokens == max(every, key=lambda each: total(each) / len(each) ** penalty)


@pytest.mark.parametrize(
    "settings", [{"temperature": 0}, {"temperature": 1, "top_k": 1}, {"temperature": 1e-60}]
)
def test_other_ways_to_be_greedy(model, settings):
    assert tokens(run(model, **settings)) == tokens(run(model, beam=1))


@pytest.mark.parametrize(
    ("temperature", "top_k", "top_p"),
    [(1, None, None), (0.6, None, None), (1, 4, None), (2, None, 0.7)],
)
def test_samples_follow_the_models_distribution(model, temperature, top_k, top_p):
    logits = log_probs_after(model, SOURCES[5], [])[0].double() / temperature
    logits[[PAD, EOS]] = -torch.inf
    ranked, order = logits.softmax(0).sort(descending=True)
    count = top_k or (int((ranked.cumsum(0) < top_p).sum()) + 1 if top_p else SIZE - 2)
    limits = {"temperature": temperature, "top_k": top_k, "top_p": top_p, "max_len_b": 1}

    drawn = Counter(line[0].tokens[0] for line in run(model, [SOURCES[5]] * 4000, **limits))

    observed = [drawn[token] for token in order[:count].tolist()]
    assert sum(observed) == 4000
    assert chisquare(observed, 4000 * ranked[:count] / ranked[:count].sum()).pvalue > 0.01


def test_later_tokens_follow_it_too(model):
    found = run(model, [SOURCES[5]] * 6000, temperature=1, max_len_b=2)
    first = Counter(line[0].tokens[0] for line in found).most_common(1)[0][0]
    drawn = Counter(line[0].tokens[1] for line in found if line[0].tokens[0] == first)
    allowed = [token for token in range(SIZE) if token != PAD]
    expected = log_probs_after(model, SOURCES[5], [first])[1, allowed].double().softmax(0)
    assert chisquare([drawn[token] for token in allowed], expected * drawn.total()).pvalue > 0.01


def test_a_sample_depends_on_its_seed_and_line_number_alone(model):
    whole = tokens(run(model, temperature=1))
    assert tokens(run(model, SOURCES[10:], first_line=10, temperature=1)) == whole[10:]
    assert tokens(run(model, temperature=1, sampling_seed=2)) != whole


def test_empty_and_overlong_lines_keep_their_place(model, caplog):
    empty, long, cut = run(model, [[EOS], [5] * 30 + [EOS], [5] * 9 + [EOS]], max_positions=10)
    assert empty[0].tokens == [EOS]
    assert long[0].tokens == cut[0].tokens
    assert "1 line(s) were cut; the first is line 2" in caplog.text


def test_running_out_of_memory_splits_the_batch(model, monkeypatch):
    expected, real = tokens(run(model)), model.start_decoding

    def with_room_for(sentences):
        def limited(source):
            if len(source) > sentences:
                raise RuntimeError("DefaultCPUAllocator: can't allocate memory")
            return real(source)

        monkeypatch.setattr(model, "start_decoding", limited)

    with_room_for(5)
    assert tokens(run(model)) == expected
    with_room_for(0)
    with pytest.raises(MlsctlError, match="Out of memory"):
        run(model)


@pytest.mark.parametrize("method", [{"beam": 3, "nbest": 3}, {"temperature": 2, "nbest": 3}])
def test_a_hypothesis_knows_whether_it_reached_its_limit(model, method):
    found = run(model, max_len_a=1, max_len_b=1, **method)
    marks = [
        (hypothesis.reached_limit, len(hypothesis.tokens) - 1 == len(source) + 1)
        for source, line in zip(SOURCES, found, strict=True)
        for hypothesis in line
    ]
    assert all(marked == is_full for marked, is_full in marks)
    assert any(marked for marked, _ in marks)


@pytest.fixture(scope="module")
def fconv():
    torch.manual_seed(4)
    layers = {"encoder_convolutions": "16:3", "decoder_convolutions": "16:3x2"}
    settings = ModelSettings(arch="fconv", width=16, output_width=16, tie="none", **layers)
    return FConv(settings, SIZE, SIZE).eval()


PRIOR = torch.arange(SIZE) / sum(range(SIZE))


def first_probs(model):
    probs = log_probs_after(model, SOURCES[5], [])[0].double().exp()
    probs[[PAD, EOS]] = 0
    return probs


@pytest.mark.parametrize(
    ("settings", "weights"),
    [
        ({"unsmooth": 1}, lambda p: (p - 0.2 * PRIOR).clamp(min=0)),
        ({"unsmooth": 2, "temperature": 3}, lambda p: (p - 0.4 * PRIOR).clamp(min=0) ** (1 / 3)),
        ({"epsilon": 0.04}, lambda p: p * (p >= 0.04)),
        ({"epsilon": 0.04, "temperature": 2}, lambda p: (p * (p >= 0.04)).sqrt()),
    ],
)
def test_samples_follow_the_changed_distribution(model, settings, weights):
    expected = weights(first_probs(model))
    kept = expected.nonzero()[:, 0].tolist()
    assert 1 < len(kept) < SIZE - 2
    settings = {"temperature": 1, "max_len_b": 1, "nbest": 1000} | settings
    found = run([Member(model, 0.2 * PRIOR)], [SOURCES[5]] * 3, **settings)
    drawn = Counter(each.tokens[0] for line in found for each in line)
    assert chisquare([drawn[t] for t in kept], 3000 * expected[kept] / expected.sum()).pvalue > 0.01


@pytest.mark.parametrize("size", [5, 27, 100, 1001])
def test_a_draw_reaches_every_part_of_the_vocabulary(size):
    torch.manual_seed(size)
    weights = (torch.rand(2, size) + 0.5) * (torch.arange(size) % 3 != 2)
    evenly_spread = torch.quasirandom.SobolEngine(3).draw(2**16)
    drawn = _draw(weights, torch.ones(2**16, dtype=torch.long), evenly_spread)
    shares, kept = drawn.bincount(minlength=size) / 2**16, weights[1] > 0
    torch.testing.assert_close(shares, weights[1] / weights[1].sum(), atol=2e-4, rtol=0)
    assert not shares[~kept].any()
    extremes = torch.tensor([[0.0] * 3, [1 - 2**-24] * 3])
    assert _draw(weights, torch.tensor([1, 1]), extremes).tolist() == [0, kept.nonzero().max()]


def test_a_wide_nucleus_is_found_too():
    torch.manual_seed(0)
    probs = (torch.randn(6, 400) * torch.arange(1, 7)[:, None]).softmax(1)
    ranked = probs.sort(descending=True).values
    counts = (ranked.cumsum(1) < 0.9).sum(1, keepdim=True)
    assert counts.min() < 64 < counts.max()
    assert torch.equal(_least_in_nucleus(probs, 0.9), ranked.gather(1, counts))


@pytest.mark.parametrize(
    "settings",
    [{"unsmooth": 1000}, {"unsmooth": 1000, "temperature": 1}, {"epsilon": 1}],
)
def test_the_likeliest_token_is_always_kept(model, settings):
    member = Member(model, torch.full((SIZE,), 0.01))
    assert tokens(run([member], **settings)) == tokens(run(model, beam=1))


@pytest.mark.parametrize("settings", [{"beam": 3, "nbest": 3}, {"temperature": 1, "nbest": 5}])
def test_an_ensemble_has_the_mean_of_its_members_probabilities(model, fconv, settings):
    members = [Member(model), Member(fconv)]
    found = run(members, SOURCES[:8], **settings)
    pairs = [(source, h) for source, line in zip(SOURCES, found, strict=False) for h in line]
    sources, targets = [source for source, _ in pairs], [h.tokens for _, h in pairs]
    forced = force_decode(members, sources, targets, max_positions=64)
    for (source, each), scored in zip(pairs, forced, strict=True):
        mean = sum(log_probs_after(m, source, each.tokens[:-1]).exp() for m in (model, fconv)) / 2
        expected = mean.log()[range(len(each.tokens)), each.tokens].tolist()
        assert each.log_probs == pytest.approx(expected, abs=1e-4)
        assert scored == pytest.approx(expected, abs=1e-4)


def test_mbr_chooses_the_sample_with_the_highest_mean_chrf(model):
    chrf = CHRF()
    samples, chosen = (
        run(model, SOURCES[:8], temperature=1, nbest=6),
        run(model, SOURCES[:8], mbr=6),
    )
    for drawn, (best,) in zip(samples, chosen, strict=True):
        texts = [join(each.written()[0]) for each in drawn]
        means = {a: sum(chrf.sentence_score(a, [b]).score for b in texts) / 6 for a in texts}
        assert best.score == pytest.approx(max(means.values()), abs=1e-3)
        assert best.score == pytest.approx(means[join(best.written()[0])], abs=1e-3)


def test_more_samples_or_a_longer_limit_leave_a_sample_as_it_was(model):
    few, many = run(model, temperature=1), run(model, temperature=1, nbest=4, max_len_b=20)
    whole = [(a[0].tokens, b[0].tokens) for a, b in zip(few, many, strict=True)]
    assert all(a[:-1] == b[: len(a) - 1] for a, b in whole)


class Reads(TorchFunctionMode):
    """Counts the calls that would wait for a GPU."""

    WAITING = frozenset(
        [
            "item",
            "tolist",
            "numpy",
            "cpu",
            "nonzero",
            "masked_select",
            "repeat_interleave",
            "unique",
            "equal",
            "__bool__",
            "__int__",
            "__float__",
            "__index__",
            "__array__",
        ]
    )
    count = 0

    def __torch_function__(self, function, types, args=(), kwargs=None):
        name = function.__name__
        if name in ("__getitem__", "__setitem__"):
            index = args[1] if isinstance(args[1], tuple) else [args[1]]
            self.count += any(getattr(each, "dtype", None) == torch.bool for each in index)
        self.count += name in self.WAITING
        return function(*args, **kwargs or {})


@pytest.mark.parametrize(
    "settings", [{"beam": 4}, {"temperature": 0.7, "top_k": 5}, {"mbr": 3, "epsilon": 0.02}]
)
def test_a_step_reads_from_the_device_once(model, fconv, settings, monkeypatch):
    real, before_each_step = SearchState.next_log_probs, []

    def counted(self):
        before_each_step.append(reads.count)
        return real(self)

    monkeypatch.setattr(SearchState, "next_log_probs", counted)
    members = [Member(model, 0.1 * PRIOR), Member(fconv, 0.1 * PRIOR)]
    with Reads() as reads:
        run(members, unsmooth=1, max_len_a=1, max_len_b=2, **settings)
    assert len(before_each_step) > 5
    assert {after - before for before, after in pairwise(before_each_step)} == {1}
