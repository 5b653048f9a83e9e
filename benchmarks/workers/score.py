"""Score files with one tool, and print the values, the CPU time and the peak memory."""

import io
import json
import re
import sys
import time
from contextlib import redirect_stdout, suppress
from pathlib import Path


def by_mlsctl(reference: str, *systems: str) -> dict[str, list[float]]:
    from mlsctl.cli.main import main

    with redirect_stdout(io.TextIOWrapper(printed := io.BytesIO(), write_through=True)):
        with suppress(SystemExit):
            main(["score", "--json", "--ref", reference, *(f"--hyp={each}" for each in systems)])
        sys.stdout.flush()
        scored = json.loads(printed.getvalue())["systems"]
    return {metric: [each[metric] for each in scored] for metric in scored[0]["signatures"]}


def by_sacrebleu(*files: str) -> dict[str, list[float]]:
    """It gets its tokens from mlsctl's tokeniser, which is faster than sacremoses."""
    from sacrebleu import BLEU, CHRF

    from mlsctl.data.text import TextProcessor
    from mlsctl.metrics.scores import split_compounds

    plain = [Path(name).read_text("utf-8").splitlines() for name in files]
    tokenize = TextProcessor("en").tokenize
    tokenized = [list(map(tokenize, text)) for text in plain]
    split = [list(map(split_compounds, text)) for text in tokenized]
    unsmoothed = {"tokenize": "none", "smooth_method": "none", "force": True}
    values = {}
    for metric, kind, options, (reference, *systems) in (
        ("bleu", BLEU, {}, plain),
        ("bleu_tok", BLEU, unsmoothed, tokenized),
        ("bleu_compound", BLEU, unsmoothed, split),
        ("chrf", CHRF, {}, plain),
        ("chrf_pp", CHRF, {"word_order": 2, "eps_smoothing": True}, split),
    ):
        tool = kind(references=[reference], **options)
        values[metric] = [tool.corpus_score(lines, None).score for lines in systems]
        del tool  # Or two metrics' n-grams would be in memory at once.
    return values


if __name__ == "__main__":
    tool, *files = sys.argv[1:]
    values = by_mlsctl(*files) if tool == "mlsctl" else by_sacrebleu(*files)
    # getrusage's peak would count the parent's memory before the exec.
    [peak] = re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())
    report = {"seconds": time.process_time(), "megabytes": int(peak) * 1024 / 1e6}
    print(json.dumps(report | {"values": values}))
