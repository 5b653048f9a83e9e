from typing import Annotated

import typer

from mlsctl.cli.app import DeviceOption, JsonFlag, Panel, app
from mlsctl.cli.decoding_options import BatchSizeOption, LengthPenaltyOption
from mlsctl.cli.diversity_options import BertCommand, BertOption, PronounsOption
from mlsctl.cli.output import print_json, print_line
from mlsctl.workspace import Workspace


@app.command(rich_help_panel=Panel.RESULTS, cls=BertCommand)
def diagnose(
    names: Annotated[
        list[str], typer.Argument(metavar="RUN", help="Runs' names, or enough of their starts.")
    ],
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
            metavar="B,B,...", help="Search with these beam widths.", rich_help_panel="Decoding"
        ),
    ] = None,
    length_penalty: LengthPenaltyOption = None,
    split: Annotated[
        str | None,
        typer.Option(
            metavar="NAME",
            help="What to measure on. By default the sweep takes valid, "
            "and the comparison at matched BLEU takes test.",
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
    from mlsctl.cli.views.diagnosis import print_diagnosis
    from mlsctl.runs.diagnosis.diagnose import check_can_diagnose
    from mlsctl.runs.diagnosis.diagnose import diagnose as diagnose_run
    from mlsctl.runs.diagnosis.settings import DiagnosisSettings
    from mlsctl.runs.store import find_run
    from mlsctl.settings import user_layer

    settings = DiagnosisSettings.parse(
        user_layer(
            None,
            [],
            temperatures=temperatures,
            beams=beams,
            length_penalty=length_penalty,
            split=split,
            match=match,
            bert=bert,
            pronouns=pronouns,
        )
    )
    runs = list(dict.fromkeys(find_run(Workspace.default(), name) for name in names))
    for run in runs:
        check_can_diagnose(run, settings)
    found = (diagnose_run(run, settings, device=device, batch_size=batch_size) for run in runs)
    if as_json:
        print_json({"runs": [diagnosis.to_json() for diagnosis in found]})
        return
    for diagnosis in found:
        print_diagnosis(diagnosis)
    print_line("Figures: mlsctl report --figure diversity (or pronouns, matched-bleu)", "dim")
