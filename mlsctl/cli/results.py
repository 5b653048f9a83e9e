"""The commands that give results: `compare`, `score`, `report` and `diagnose`."""

from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from mlsctl.cli.app import HelpPanel, app
from mlsctl.cli.options import (
    BatchSizeOption,
    BeamOption,
    BertCommand,
    BertOption,
    BleuTokenizerOption,
    CaptionOption,
    DeviceOption,
    EncodingOption,
    EpsilonOption,
    FormatOption,
    JsonFlag,
    LengthPenaltyOption,
    MbrOption,
    OutputOption,
    PronounsOption,
    RunsArgument,
    SamplingSeedOption,
    TemperatureOption,
    TopKOption,
    TopPOption,
    UnsmoothOption,
)
from mlsctl.cli.output import output_file, print_json, print_line, print_note
from mlsctl.errors import MlsctlError
from mlsctl.processes import tune_allocator

BaselineOption = Annotated[
    str | None, typer.Option(metavar="ARM", help="The arm to test against. By default the first.")
]
MarginOption = Annotated[
    float | None,
    typer.Option(help="The equivalence margin: the smallest difference that matters."),
]
SignificanceTestOption = Annotated[
    Literal["randomisation", "sacrebleu-bootstrap"],
    typer.Option(
        metavar="NAME",
        help="The significance test for single systems: randomisation, or sacrebleu-bootstrap, "
        "which gives too many false positives.",
    ),
]
MetricsOption = Annotated[
    list[str] | None,
    typer.Option(
        "--metric",
        metavar="KEY|FILE.py:NAME",
        help="Only this metric, built in or your own. Repeatable: the verdict is on the first.",
    ),
]
LowerIsBetterOption = Annotated[
    list[str] | None,
    typer.Option(metavar="NAME", help="Lower is better for these --scores. Repeatable."),
]
MetricOptionsOption = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="options.KEY=VALUE", help="An argument of your own --metric."),
]
ExamplesOption = Annotated[
    int,
    typer.Option(
        min=0,
        metavar="N",
        show_default=False,
        help="Show the N sentences on which each arm is best and worst against the baseline.",
        rich_help_panel="Output",
    ),
]


@app.command(rich_help_panel=HelpPanel.RESULTS)
def compare(
    names: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[NAME=]RUNS",
            show_default=False,
            help="Runs' names or patterns, the baseline first. Each run is an arm, but "
            "NAME=PATTERN makes one arm of the seeds that match. A repeated NAME adds to its arm.",
        ),
    ] = None,
    by: Annotated[
        list[str] | None,
        typer.Option(metavar="KEY", help="Make an arm of each value of a setting. Repeatable."),
    ] = None,
    baseline: BaselineOption = None,
    where: Annotated[
        list[str] | None,
        typer.Option(metavar="KEY=VALUE", help="Only runs with this setting. Repeatable."),
    ] = None,
    split: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="test (the default), valid or another set. Repeatable."),
    ] = None,
    ensembles: Annotated[
        list[str] | None,
        typer.Option(
            "--ensemble",
            metavar="ARM",
            help="Add the row ARM-ensemble, an ensemble of that arm's seeds. Repeatable.",
        ),
    ] = None,
    metrics: MetricsOption = None,
    scores: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME=PATTERN",
            help="Sentence-level scores from another tool, as in 'comet={run}.{split}.txt'. "
            "Missing files are listed, each with the translations to score.",
        ),
    ] = None,
    lower_is_better: LowerIsBetterOption = None,
    margin: MarginOption = None,
    test: SignificanceTestOption = "randomisation",
    beam: BeamOption = None,
    length_penalty: LengthPenaltyOption = None,
    temperature: TemperatureOption = None,
    top_k: TopKOption = None,
    top_p: TopPOption = None,
    epsilon: EpsilonOption = None,
    mbr: MbrOption = None,
    unsmooth: UnsmoothOption = None,
    seed: SamplingSeedOption = None,
    assignments: Annotated[
        list[str] | None,
        typer.Option(
            "--set",
            metavar="KEY=VALUE",
            help="Any decoding setting, or options.KEY of your own --metric. Repeatable.",
            rich_help_panel="Decoding",
        ),
    ] = None,
    batch_size: BatchSizeOption = None,
    device: DeviceOption = None,
    examples: ExamplesOption = 0,
    form: FormatOption = None,
    output: OutputOption = None,
    caption: CaptionOption = None,
    as_json: JsonFlag = False,
) -> None:
    """Test runs, or arms of seeds, against a baseline, and show what differs in their settings."""
    from mlsctl.api import comparison
    from mlsctl.cli.views.results import choose_format, show_table
    from mlsctl.settings import command_line_overrides

    chosen = choose_format(form, as_json, output)
    tune_allocator()
    decoding = command_line_overrides(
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
    )
    table = comparison.compare(
        names or [],
        by=by or [],
        baseline=baseline,
        where=where or [],
        splits=split or ["test"],
        ensembles=ensembles or [],
        metrics=metrics,
        options=decoding.pop("options", None),
        scores=scores or [],
        lower_is_better=lower_is_better or [],
        margin=margin,
        decoding=decoding,
        test=test,
        examples=examples,
        caption=caption or "",
        device=device,
        batch_size=batch_size,
    )
    show_table(table, chosen, output)


@app.command(rich_help_panel=HelpPanel.RESULTS, cls=BertCommand)
def score(
    references: Annotated[
        list[Path] | None,
        typer.Option(
            "--ref",
            metavar="FILE",
            help="References: text, .sgm, WMT's XML, or a corpus as zip or Parquet. Repeatable.",
        ),
    ] = None,
    hypotheses: Annotated[
        list[str] | None,
        typer.Option(
            "--hyp",
            metavar="[NAME=]FILE",
            help="A system's output: text, .sgm, WMT's XML, a fairseq-generate log or an n-best "
            "list. Repeatable: later ones are tested against the first. NAME=PATTERN makes one "
            "arm, with a file for each seed.",
        ),
    ] = None,
    source: Annotated[
        Path | None,
        typer.Option(
            "--src",
            metavar="FILE",
            help="The source sentences, for the copy rate and your own --metric.",
        ),
    ] = None,
    lang: Annotated[
        str | None,
        typer.Option(
            metavar="CODE",
            help="The target language. By default detected from the reference's name or script.",
        ),
    ] = None,
    src_lang: Annotated[
        str | None,
        typer.Option(metavar="CODE", help="The source language, if --ref holds both languages."),
    ] = None,
    columns: Annotated[
        str | None,
        typer.Option(metavar="SRC,TGT", help="The two columns of such a --ref, as in 2,1."),
    ] = None,
    num_refs: Annotated[
        int | None,
        typer.Option(min=1, metavar="N", help="Each line of --ref has N tab-separated references."),
    ] = None,
    bleu_tokenizer: BleuTokenizerOption = None,
    tokenized: Annotated[
        bool, typer.Option("--tokenized", help="References and outputs are tokenised already.")
    ] = False,
    remove_bpe: Annotated[
        bool,
        typer.Option(
            "--remove-bpe",
            help="Join @@ subwords, except for ECE. SentencePiece pieces are always joined.",
        ),
    ] = False,
    lowercase: Annotated[bool, typer.Option("--lowercase", help="Ignore case.")] = False,
    confidences: Annotated[
        list[Path] | None,
        typer.Option(
            "--confidence",
            metavar="FILE",
            help="The probability of each token of a --hyp, for ECE. One file for each.",
        ),
    ] = None,
    paired: Annotated[
        bool, typer.Option("--paired", help="The arms' files are the same seeds, in order.")
    ] = False,
    baseline: BaselineOption = None,
    metrics: MetricsOption = None,
    assignments: MetricOptionsOption = None,
    scores: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME=FILE",
            help="Sentence-level scores from another tool: COMET's output, or a column. Give "
            "one for each --hyp file, in order, or a pattern such as 'human={hyp}.txt'. "
            "Without --hyp and --ref, each file is a system.",
        ),
    ] = None,
    lower_is_better: LowerIsBetterOption = None,
    contrastive: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE", help="The reference in the other gender, for gender accuracy."
        ),
    ] = None,
    margin: MarginOption = None,
    test: SignificanceTestOption = "randomisation",
    diversity: Annotated[
        bool, typer.Option("--diversity", help="Add the diversity and gender measures.")
    ] = False,
    bert: BertOption = None,
    pronouns: PronounsOption = None,
    encoding: EncodingOption = None,
    examples: ExamplesOption = 0,
    form: FormatOption = None,
    output: OutputOption = None,
    caption: CaptionOption = None,
    as_json: JsonFlag = False,
) -> None:
    """Score any system's files, and test whether systems differ."""
    from mlsctl.api import comparison
    from mlsctl.cli.views.results import check_not_input, choose_format, show_table

    chosen = choose_format(form, as_json, output)
    table = comparison.score(
        hypotheses or [],
        references or [],
        source=source,
        confidences=confidences or (),
        lang=lang,
        src_lang=src_lang,
        columns=columns,
        num_refs=num_refs,
        bleu_tokenizer=bleu_tokenizer,
        tokenized=tokenized,
        remove_bpe=remove_bpe,
        lowercase=lowercase,
        encoding=encoding,
        diversity=diversity,
        bert=bert,
        pronouns=pronouns,
        paired=paired,
        baseline=baseline,
        metrics=metrics,
        options=_metric_options(assignments),
        scores=scores or [],
        lower_is_better=lower_is_better or [],
        contrastive=contrastive,
        margin=margin,
        test=test,
        examples=examples,
        caption=caption or "",
    )
    read = [*(references or ()), *table.files.hypotheses, *(confidences or ())]
    read += [Path(each.partition("=")[2]) for each in scores or ()]
    check_not_input(output, filter(None, [*read, source, pronouns, contrastive]))
    show_table(table, chosen, output)


def _metric_options(assignments: list[str] | None) -> Any:
    from mlsctl.settings import parse_assignments

    given = parse_assignments(assignments or [])
    for key in sorted(given.keys() - {"options"}):
        raise MlsctlError(f"--set {key}: unknown setting.", f"Write options.{key} for a metric's.")
    return given.get("options")


def _option(panel: str, *names: str, **more: Any) -> Any:
    return typer.Option(*names, rich_help_panel=panel, show_default=False, **more)


_WHAT, _WHICH, _HOW = "What to report", "From which runs", "In what form"


@app.command(rich_help_panel=HelpPanel.RESULTS)
def report(
    tables: Annotated[
        list[int] | None,
        _option(_WHAT, "--table", metavar="1..6", help="One of the paper's tables. Repeatable."),
    ] = None,
    figure: Annotated[
        str | None,
        _option(_WHAT, metavar="NAME", help="Draw a figure, such as venn, alpha or diversity."),
    ] = None,
    claims: Annotated[
        bool, _option(_WHAT, "--claims", help="Judge each published claim by the runs.")
    ] = False,
    html: Annotated[
        Path | None, _option(_WHAT, metavar="FILE", help="Write everything as one page.")
    ] = None,
    published: Annotated[
        bool, _option(_WHAT, "--published", help="Show the paper's numbers too.")
    ] = False,
    metric: Annotated[
        str | None,
        _option(_WHAT, help="Such as bleu, chrf or FILE.py:NAME. The paper uses bleu_compound."),
    ] = None,
    assignments: MetricOptionsOption = None,
    split: Annotated[
        list[str] | None,
        _option(_WHAT, metavar="NAME", help="valid, or a further test set. Repeatable."),
    ] = None,
    data: Annotated[
        list[str] | None, _option(_WHICH, metavar="NAME", help="Only this dataset. Repeatable.")
    ] = None,
    where: Annotated[
        list[str] | None,
        _option(_WHICH, metavar="KEY=VALUE", help="Filter by setting, preset or name. Repeatable."),
    ] = None,
    form: Annotated[
        Literal["text", "markdown", "latex", "csv"] | None,
        _option(_HOW, "--format", help="By default from --output's extension, or else text."),
    ] = None,
    caption: Annotated[
        str | None, _option(_HOW, metavar="TEXT", help="Your own caption, in place of the title.")
    ] = None,
    output: Annotated[
        Path | None,
        _option(_HOW, metavar="FILE", help="Write to a file. A figure can be .png, .svg or .pdf."),
    ] = None,
    as_json: JsonFlag = False,
) -> None:
    """Tables, figures and claims from the runs that exist. By default, your runs compared."""
    from mlsctl import api
    from mlsctl.cli.views.results import check_outputs, choose_format, show_report
    from mlsctl.reports.report import Report

    chosen = choose_format(form, as_json, output)
    is_printed = bool(tables or claims) or not (figure or html)
    if output and figure and is_printed:
        raise MlsctlError("--output names one file.", "Ask for the figure in a command of its own.")
    if not is_printed and (form or (output and not figure)):
        raise MlsctlError(
            f"{'--format' if form else '--output'} is for tables and claims.",
            "Add --table or --claims. A figure's format is the ending of its --output.",
        )
    figure_file = (output or Path(f"{figure}.png")) if figure else None
    text_file = None if figure else output
    check_outputs({"--figure": figure_file, "--html": html, "--output": text_file})
    if text_file and chosen == "html":
        if html:
            raise MlsctlError("--html and --output would each write a page.", "Keep one.")
        html, text_file, is_printed = text_file, None, False
    result = api.report(
        tables=tables or [],
        claims=claims,
        data=data or [],
        where=where or [],
        metric=metric,
        options=_metric_options(assignments),
        splits=split or [],
        published=published,
        html=html and output_file(html),
        figures={figure: output_file(figure_file)} if figure and figure_file else None,
    )
    files = [output_file(path) for path in (figure_file, html) if path]
    for path in files:
        print_note(f"Wrote {path}")
    if chosen == "json" and (is_printed or as_json):
        shown = (result if is_printed else Report()).to_json()
        print_json(shown | {"files": list(map(str, files))}, text_file)
    elif is_printed:
        show_report(result, chosen, text_file, caption or "")


@app.command(rich_help_panel=HelpPanel.RESULTS, cls=BertCommand)
def diagnose(
    names: RunsArgument,
    temperatures: Annotated[
        str | None,
        typer.Option(
            metavar="T,T,...",
            help="Sample at these temperatures. 0 is greedy.",
            rich_help_panel="Decoding",
        ),
    ] = None,
    beams: Annotated[
        str | None,
        typer.Option(
            metavar="B,B,...", help="Search with these beam sizes.", rich_help_panel="Decoding"
        ),
    ] = None,
    unsmooth: Annotated[
        str | None,
        typer.Option(
            metavar="K,K,...",
            help="Also sample with K times the run's smoothing subtracted.",
            rich_help_panel="Decoding",
        ),
    ] = None,
    epsilon: Annotated[
        str | None,
        typer.Option(
            metavar="E,E,...",
            help="Also use epsilon sampling with these thresholds.",
            rich_help_panel="Decoding",
        ),
    ] = None,
    mbr: Annotated[
        str | None,
        typer.Option(
            metavar="N,N,...",
            help="Also use MBR over N samples, at each --epsilon or else at 0.02.",
            rich_help_panel="Decoding",
        ),
    ] = None,
    length_penalty: LengthPenaltyOption = None,
    split: Annotated[
        str | None,
        typer.Option(
            metavar="NAME",
            help="By default valid for the sweep, and test for the comparison at matched BLEU.",
        ),
    ] = None,
    match: Annotated[
        bool, typer.Option(help="Compare sampling with beam search at matched BLEU.")
    ] = True,
    bert: BertOption = None,
    pronouns: PronounsOption = None,
    batch_size: BatchSizeOption = None,
    device: DeviceOption = None,
    as_json: JsonFlag = False,
) -> None:
    """Sweep sampling and beam search, and measure diversity and gender bias.

    Without --temperatures or --beams: temperatures 0 to 1 by 0.1, and beams 1 to 10.
    """
    from mlsctl import api
    from mlsctl.cli.views.diagnosis import print_diagnosis
    from mlsctl.settings import command_line_overrides

    settings = command_line_overrides(
        None,
        [],
        temperatures=temperatures,
        beams=beams,
        unsmooth=unsmooth,
        epsilon=epsilon,
        mbr=mbr,
        length_penalty=length_penalty,
        split=split,
        match=match,
        bert=bert,
        pronouns=pronouns,
    )
    tune_allocator()
    found = api.diagnose_each(names, settings, device, batch_size)
    if as_json:
        print_json({"runs": [diagnosis.to_json() for diagnosis in found]})
        return
    for diagnosis in found:
        print_diagnosis(diagnosis)
    print_line("Figures: mlsctl report --figure diversity (or pronouns, matched-bleu)", "dim")
