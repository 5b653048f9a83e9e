"""`mlsctl score`: any system's files."""

from pathlib import Path
from typing import Annotated

import typer

from mlsctl.cli.app import EncodingOption, JsonFlag, Panel, SignificanceTestOption, app
from mlsctl.cli.diversity_options import BertCommand, BertOption, PronounsOption
from mlsctl.cli.output import print_json


@app.command(rich_help_panel=Panel.RESULTS, cls=BertCommand)
def score(
    references: Annotated[
        list[Path],
        typer.Option("--ref", metavar="FILE", help="A reference: text or .sgm. Repeatable."),
    ],
    hypotheses: Annotated[
        list[Path],
        typer.Option(
            "--hyp",
            metavar="FILE",
            help="A system's output: text, .sgm or a fairseq-generate log. "
            "Repeatable: later ones are tested against the first.",
        ),
    ],
    source: Annotated[
        Path | None,
        typer.Option("--src", metavar="FILE", help="The source sentences, for the copy rate."),
    ] = None,
    lang: Annotated[
        str | None,
        typer.Option(
            metavar="CODE",
            help="The target language. By default told from the reference, or else en.",
        ),
    ] = None,
    tokenized: Annotated[
        bool, typer.Option("--tokenized", help="References and outputs are tokenised already.")
    ] = False,
    remove_bpe: Annotated[
        bool, typer.Option("--remove-bpe", help="Join subwords (@@) for every score but ECE.")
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
    test: SignificanceTestOption = "randomisation",
    diversity: Annotated[
        bool, typer.Option("--diversity", help="Add the diversity and gender measures.")
    ] = False,
    bert: BertOption = None,
    pronouns: PronounsOption = None,
    encoding: EncodingOption = None,
    as_json: JsonFlag = False,
) -> None:
    """Score any system's files, and test whether systems differ."""
    from mlsctl.cli.views.scored_files import print_scored_files, scored_files_json
    from mlsctl.metrics.systems.diversity import DiversityOptions
    from mlsctl.metrics.systems.scoring import score_files

    wants_panel = diversity or bert is not None or pronouns is not None
    result = score_files(
        hypotheses,
        references,
        source=source,
        confidences=confidences or (),
        lang=lang,
        tokenized=tokenized,
        remove_bpe=remove_bpe,
        lowercase=lowercase,
        encoding=encoding,
        test=test,
        diversity=DiversityOptions(bert, pronouns) if wants_panel else None,
    )
    if as_json:
        print_json(scored_files_json(result))
    else:
        print_scored_files(result)
