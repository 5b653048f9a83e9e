"""The commands that compute with a model: `train`, `translate` and `evaluate`."""

import json
import sys
from collections.abc import Iterator
from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated

import typer

from mlsctl.cli.app import HelpPanel, app
from mlsctl.cli.options import (
    BatchSizeOption,
    BeamOption,
    BetasOption,
    CheckpointOption,
    ConfigOption,
    DataOption,
    DeviceOption,
    DownloadsOption,
    EncodingOption,
    EpsilonOption,
    JsonFlag,
    LengthPenaltyOption,
    MbrOption,
    NbestOption,
    RunsArgument,
    SamplingSeedOption,
    SetOption,
    TemperatureOption,
    TopKOption,
    TopPOption,
    UnsmoothOption,
    is_one_run,
    named_tests,
)
from mlsctl.cli.output import STANDARD_OUTPUT, print_json
from mlsctl.files import writing_to
from mlsctl.processes import tune_allocator

if TYPE_CHECKING:
    from mlsctl.runs.evaluation import Translation


@app.command(rich_help_panel=HelpPanel.RUNS)
def train(
    data: DataOption = None,
    init: Annotated[
        str | None,
        typer.Option(metavar="RUN", help="Fine-tune this run, on --data or else on its own."),
    ] = None,
    smoothing: Annotated[
        str | None,
        typer.Option(
            metavar="NAME", help="none, ls (the default), wls, mls, unigram, or FILE.py:NAME."
        ),
    ] = None,
    loss: Annotated[
        str | None,
        typer.Option(
            metavar="FILE.py:NAME",
            help="Your own loss. --set options.KEY=VALUE gives its arguments.",
        ),
    ] = None,
    alpha: Annotated[
        float | None, typer.Option(help="The smoothing weight. By default 0.1.")
    ] = None,
    betas: BetasOption = None,
    vocab: Annotated[
        str | None,
        typer.Option(metavar="shared|separate", help="The vocabulary. By default shared."),
    ] = None,
    preset: Annotated[
        str | None,
        typer.Option(help="A model and optimiser, such as tiny or base. By default the recipe's."),
    ] = None,
    seed: Annotated[int | None, typer.Option(help="Random seed. By default 1.")] = None,
    epochs: Annotated[
        int | None, typer.Option(help="By default the preset's, or enough for twice the warm-up.")
    ] = None,
    name: Annotated[
        str | None, typer.Option(help="The run's name. By default made from its settings.")
    ] = None,
    engine: Annotated[
        str | None, typer.Option(metavar="native|fairseq", help="The trainer. By default native.")
    ] = None,
    device: DeviceOption = None,
    devices: Annotated[
        int | None, typer.Option(help="GPUs, or CPU processes, for data parallelism.")
    ] = None,
    assignments: SetOption = None,
    config: ConfigOption = None,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Show the run and its cost, and write nothing.")
    ] = False,
    as_json: JsonFlag = False,
) -> None:
    """Train a model, average its last checkpoints, decode and score.

    The same command again resumes the run, or says that it is done.
    """
    from mlsctl import api
    from mlsctl.cli.views.training import show_plan, show_trained
    from mlsctl.settings import command_line_overrides

    overrides = command_line_overrides(
        config,
        assignments or [],
        data=data,
        init=init,
        preset=preset,
        name=name,
        smoothing=smoothing,
        loss=loss,
        alpha=alpha,
        betas=betas,
        vocab=vocab,
        seed=seed,
        epochs=epochs,
        engine=engine,
        device=device,
        devices=devices,
    )
    tune_allocator()
    if dry_run:
        with api.plan(config=overrides) as plan:
            show_plan(plan, as_json)
        return
    run = api.train(config=overrides)

    from mlsctl.training.distributed import is_torchrun_worker

    if not is_torchrun_worker():
        show_trained(run, as_json)


@app.command(rich_help_panel=HelpPanel.RUNS)
def translate(
    names: RunsArgument,
    checkpoint: CheckpointOption = "final",
    lang: Annotated[
        str | None, typer.Option(help="The source language, for a multilingual model.")
    ] = None,
    tokenized: Annotated[
        bool, typer.Option("--tokenized", help="The input is tokenised already.")
    ] = False,
    encoding: EncodingOption = None,
    beam: BeamOption = None,
    length_penalty: LengthPenaltyOption = None,
    temperature: TemperatureOption = None,
    top_k: TopKOption = None,
    top_p: TopPOption = None,
    epsilon: EpsilonOption = None,
    mbr: MbrOption = None,
    unsmooth: UnsmoothOption = None,
    seed: SamplingSeedOption = None,
    nbest: NbestOption = None,
    batch_size: BatchSizeOption = None,
    device: DeviceOption = None,
    assignments: SetOption = None,
    as_json: Annotated[
        bool, typer.Option("--json", help="Print a JSON object a line, with token probabilities.")
    ] = False,
) -> None:
    """Translate standard input, line for line. Several runs translate as an ensemble.

    With --nbest above 1, each row has a line number, a score and a translation.
    """
    from mlsctl.api.arguments import as_runs
    from mlsctl.api.model import Model
    from mlsctl.data.readers.lines import arriving_lines
    from mlsctl.settings import command_line_overrides

    run, *others = as_runs(names, None)
    model = Model(run, checkpoint, device, batch_size, tuple(others))
    settings = command_line_overrides(
        None,
        assignments or [],
        beam=beam,
        length_penalty=length_penalty,
        temperature=temperature,
        top_k=top_k,
        top_p=top_p,
        epsilon=epsilon,
        mbr=mbr,
        unsmooth=unsmooth,
        sampling_seed=seed,
        nbest=nbest,
    )
    decoding = model.decoding(settings)
    tune_allocator()

    from mlsctl.runs.translator import LINES_AT_A_TIME

    chunks = arriving_lines(sys.stdin.buffer, "standard input", encoding, LINES_AT_A_TIME)
    results = model.translator.translate_chunks(chunks, decoding, lang=lang, tokenized=tokenized)
    for number, translations in enumerate(results, start=1):
        with writing_to(STANDARD_OUTPUT):
            for row in _rows(number, translations, decoding.nbest, as_json):
                sys.stdout.buffer.write(f"{row}\n".encode())
            sys.stdout.buffer.flush()


def _rows(
    number: int, translations: list["Translation"], nbest: int, as_json: bool
) -> Iterator[str]:
    if as_json:
        record = {"line": number, "translations": [asdict(each) for each in translations]}
        yield json.dumps(record, ensure_ascii=False)
    elif nbest == 1:
        yield translations[0].text
    else:
        yield from (f"{number}\t{each.score:.4f}\t{each.text}" for each in translations)


@app.command(rich_help_panel=HelpPanel.RUNS)
def evaluate(
    names: RunsArgument,
    split: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME",
            help="valid, test (the default), or a test set that the workspace or a recipe has. "
            "Repeatable.",
        ),
    ] = None,
    test: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME=PREFIX",
            help="A new test set, which the workspace keeps: PREFIX.LANG files, or one table, "
            "TMX, XML or zip file. Repeatable.",
        ),
    ] = None,
    tokenized: Annotated[
        bool, typer.Option("--tokenized", help="The text of --test is tokenised already.")
    ] = False,
    encoding: EncodingOption = None,
    source_folder: DownloadsOption = None,
    metrics: Annotated[
        list[str] | None,
        typer.Option("--metric", metavar="FILE.py:NAME", help="Add your own metric. Repeatable."),
    ] = None,
    checkpoint: CheckpointOption = "final",
    beam: BeamOption = None,
    length_penalty: LengthPenaltyOption = None,
    temperature: TemperatureOption = None,
    top_k: TopKOption = None,
    top_p: TopPOption = None,
    epsilon: EpsilonOption = None,
    mbr: MbrOption = None,
    unsmooth: UnsmoothOption = None,
    seed: SamplingSeedOption = None,
    nbest: NbestOption = None,
    batch_size: BatchSizeOption = None,
    device: DeviceOption = None,
    assignments: SetOption = None,
    as_json: JsonFlag = False,
) -> None:
    """Score runs with another decoding or on another test set. Earlier results are kept."""
    from mlsctl.api.arguments import as_runs
    from mlsctl.api.model import Model, evaluate_each
    from mlsctl.cli.views.runs import print_evaluation, print_evaluations_of_runs
    from mlsctl.settings import command_line_overrides, merge

    models = [Model(run, checkpoint, device, batch_size) for run in as_runs(names, None)]
    splits = dict.fromkeys(split or ([] if test else ["test"])) | named_tests(test or [])
    settings = command_line_overrides(
        None,
        assignments or [],
        beam=beam,
        length_penalty=length_penalty,
        temperature=temperature,
        top_k=top_k,
        top_p=top_p,
        epsilon=epsilon,
        mbr=mbr,
        unsmooth=unsmooth,
        sampling_seed=seed,
        nbest=nbest,
        tokenized=tokenized or None,
    )
    if encoding:
        settings = merge(settings, {"read": {"encoding": encoding}})
    tune_allocator()
    found = evaluate_each(models, splits, settings, source_folder, metrics or [])
    if as_json:
        rows = [{"name": each.run.name, **each.to_json()} for each in found]
        is_one = is_one_run(names) and len(rows) == 1
        print_json(rows[0] if is_one else {"evaluations": rows})
    elif len(found) == 1:
        print_evaluation(found[0].run, found[0])
    else:
        print_evaluations_of_runs(found)
