"""The options that several commands share."""

from pathlib import Path
from typing import Annotated, Any

import typer
from typer.core import TyperCommand

BertOption = Annotated[
    str | None,
    typer.Option(
        "--bert",
        metavar="[MODEL]",
        help="Also fine-tune a BERT discriminator: a name on Hugging Face or a folder. "
        "By default bert-base-cased for English, and bert-base-multilingual-cased otherwise.",
    ),
]
"""Given without a model it is the empty string, provided that the command is a `BertCommand`."""

PronounsOption = Annotated[
    Path | None,
    typer.Option(
        "--pronouns", metavar="FILE", help="More pronouns: YAML with lists `female` and `male`."
    ),
]


def _decoding_option(*names: str, help: str, **more: Any) -> Any:
    return typer.Option(*names, help=help, rich_help_panel="Decoding", **more)


CheckpointOption = Annotated[
    str,
    typer.Option(help="final (the averaged model), best, last, epoch-N, or a snapshot update-N."),
]
BeamOption = Annotated[int | None, _decoding_option(help="Width of the beam search. By default 5.")]
LengthPenaltyOption = Annotated[
    float | None,
    _decoding_option(help="Exponent of length normalisation. By default 1; 0 turns it off."),
]
TemperatureOption = Annotated[
    float | None,
    _decoding_option(help="Sample at this temperature instead of searching. 0 is greedy."),
]
TopKOption = Annotated[int | None, _decoding_option(help="Sample among the k likeliest tokens.")]
TopPOption = Annotated[
    float | None,
    _decoding_option(help="Sample among the likeliest tokens that hold this probability."),
]
SamplingSeedOption = Annotated[
    int | None, _decoding_option("--seed", help="For sampling. By default 1.")
]
NbestOption = Annotated[
    int | None, _decoding_option(help="Translations for each line. By default 1.")
]
BatchSizeOption = Annotated[
    int | None,
    _decoding_option(min=1, help="Sentences decoded at once. It changes only the speed."),
]


class BertCommand(TyperCommand):
    """Lets `--bert` stand alone. Typer has no option whose value may be left out."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        completed = [
            "--bert=" if word == "--bert" and following.startswith("-") else word
            for word, following in zip(args, [*args[1:], "-"], strict=False)
        ]
        return super().parse_args(ctx, completed)
