"""Decoding with one set of weights: sentences a second beside fairseq and CTranslate2."""

import logging
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path

from benchmarks.bench import Bench
from benchmarks.processes import started, worker_command
from benchmarks.results import Result
from benchmarks.timing import alternate, seconds_for
from mlsctl.decoding.decode import Member, decode
from mlsctl.decoding.settings import DecodingSettings
from mlsctl.models.devices import set_threads
from mlsctl.models.weights import load_model
from mlsctl.runs.exporting import FAIRSEQ_FILE, export_run
from mlsctl.runs.plan import plan_run
from mlsctl.runs.store import Run
from mlsctl.runs.train import train

log = logging.getLogger(__name__)

ROUNDS = 3
BEAM, LONGEST = 5, 64
SHARED, SIDE_BY_SIDE = "CTranslate2, one batch at a time", "CTranslate2, a batch a thread"
SEARCH, SAMPLING, MBR = f"beam {BEAM}", "sampling at T=1", "MBR over 16, epsilon 0.02"
TARGETS = {
    (SEARCH, "fairseq"): 2.0,
    (SEARCH, SHARED): 1.0,
    (SEARCH, SIDE_BY_SIDE): 1.0,
    (SAMPLING, "fairseq's sampling"): 3.0,
    (SAMPLING, SEARCH): 2.0,
    (MBR, SEARCH): 5.0,
}
BATCH_SIZES, SAMPLING_BATCH_SIZES = (32, 64, 128), (64, 128, 256)
TRIAL_SENTENCES = 256
# Half an epoch in small batches, after which a model's sentences have about their natural length.
TRAINING = {"smoothing": "mls", "batch_tokens": 768, "max_updates": 300, "average": 1}
TRAINING |= {"warmup": 60, "lr": 0.001, "dropout": 0}

Sentences = Sequence[Sequence[int]]
Translate = Callable[[Sentences], Sentences]
"""From sources with EOS to the best translations without."""


def measure(bench: Bench) -> list[Result]:
    run = _trained_run(bench)
    test, _ = bench.dataset.binarized("test", run.settings.vocab)
    sources = [test[line].tolist() for line in range(min(len(test), bench.sentences))]
    with bench.scratch() as folder:
        export_run(run, "fairseq", folder / "fairseq")
        export_run(run, "ctranslate2", folder / "ctranslate2")
        checkpoint = folder / "fairseq" / FAIRSEQ_FILE
        command = worker_command("generate", checkpoint, BEAM, LONGEST, in_fairseq=True)
        with started(command, bench.threads) as fairseq:
            candidates = {
                SEARCH: _mlsctl(run, bench.threads, beam=BEAM),
                SAMPLING: _mlsctl(run, bench.threads, temperature=1),
                MBR: _mlsctl(run, bench.threads, mbr=16, epsilon=0.02),
                "fairseq": _fairseq(fairseq, BATCH_SIZES, sampling=False),
                "fairseq's sampling": _fairseq(fairseq, SAMPLING_BATCH_SIZES, sampling=True),
                SHARED: _ctranslate2(run, folder / "ctranslate2", 1, bench.threads),
                SIDE_BY_SIDE: _ctranslate2(run, folder / "ctranslate2", bench.threads, 1),
            }
            return _compare(candidates, sources, bench.rounds or ROUNDS)


def _compare(
    candidates: Mapping[str, Mapping[str, Translate]], sources: Sentences, rounds: int
) -> list[Result]:
    ways = {name: _fastest(options, sources) for name, options in candidates.items()}
    outputs: dict[str, Sentences] = {}

    def sentences_a_second(name: str) -> float:
        translate = candidates[name][ways[name]]
        return len(sources) / seconds_for(lambda: outputs.update({name: translate(sources)}))

    contenders = {name: partial(sentences_a_second, name) for name in candidates}
    rates = alternate(contenders, rounds, warm_up=False)

    def note(ours: str, peer: str) -> str:
        lengths = [sum(map(len, outputs[name])) / len(sources) for name in (ours, peer)]
        text = f"Ours have {lengths[0]:.1f} subwords on average, and the peer's {lengths[1]:.1f}."
        if ours == SEARCH:
            same = sum(a == b for a, b in zip(outputs[ours], outputs[peer], strict=True))
            text += f" {same:,} of {len(sources):,} lines are identical."
        if len(candidates[peer]) > 1:
            text += f" {peer} with {ways[peer]}, the fastest of {len(candidates[peer])} tried."
        return text

    def row(ours: str, peer: str, target: float) -> Result:
        is_cost = ours == MBR
        own, theirs = ([1000 / r if is_cost else r for r in rates[name]] for name in (ours, peer))
        return Result(
            title=f"{ours} on `small`",
            unit="ms a sentence" if is_cost else "sentences/s",
            kind="cost" if is_cost else "rate",
            ours=own,
            peer=f"our {peer}" if peer == SEARCH else peer,
            theirs=theirs,
            target=target,
            note=note(ours, peer),
        )

    return [row(*pair, target) for pair, target in TARGETS.items()]


def _fastest(options: Mapping[str, Translate], sources: Sentences) -> str:
    """Tried on sentences of middling length, which need as little padding as the whole set's."""
    start = max(len(sources) - TRIAL_SENTENCES, 0) // 2
    trial = sorted(sources, key=len)[start : start + TRIAL_SENTENCES]
    seconds = {}
    for way, translate in options.items():
        translate(trial[:2])
        seconds[way] = seconds_for(partial(translate, trial))
        log.info("  %s: %.0f sentences/s", way, len(trial) / seconds[way])
    return min(seconds, key=seconds.__getitem__)


def _trained_run(bench: Bench) -> Run:
    settings = TRAINING | {"beam": 1, "max_len_b": LONGEST, "threads": bench.threads}
    return train(
        plan_run(bench.workspace, bench.dataset, settings, preset="small", name="decoding")
    )


def _mlsctl(run: Run, threads: int, **changes: float) -> dict[str, Translate]:
    source, target = run.dataset().dictionaries(run.settings.vocab)
    members = [Member(load_model(run.settings, source, target, run.model_file))]
    settings = DecodingSettings.parse(changes | {"max_len_b": LONGEST})
    subwords = run.dataset().subword_model("target")

    def translate(sources: Sentences) -> Sentences:
        set_threads(threads)  # CTranslate2 changes this process's number of OpenMP threads.
        found = decode(
            members,
            sources,
            settings,
            max_positions=run.settings.max_positions,
            join=lambda tokens: subwords.join(target.decode(tokens)),
        )
        return [list(best.tokens[:-1]) for best, *_ in found]

    return {"its default batches": translate}


def _fairseq(
    call: Callable[..., Sentences], sizes: Sequence[int], *, sampling: bool
) -> dict[str, Translate]:
    def translate(size: int, sources: Sentences) -> Sentences:
        return call("translate", sources=sources, batch_size=size, sampling=sampling)

    return {f"batches of {size}": partial(translate, size) for size in sizes}


def _ctranslate2(run: Run, folder: Path, batches: int, threads: int) -> dict[str, Translate]:
    """With this many `batches` in progress, and `threads` for each."""
    from ctranslate2 import Translator

    source, target = run.dataset().dictionaries(run.settings.vocab)
    translator = Translator(
        str(folder), compute_type="float32", inter_threads=batches, intra_threads=threads
    )

    def translate(size: int, sources: Sentences) -> Sentences:
        found = translator.translate_batch(
            [source.decode(ids[:-1]) for ids in sources],
            max_batch_size=size,
            beam_size=BEAM,
            max_decoding_length=LONGEST,
        )
        return [target.encode(each.hypotheses[0])[:-1] for each in found]

    return {f"batches of {size}": partial(translate, size) for size in BATCH_SIZES}
