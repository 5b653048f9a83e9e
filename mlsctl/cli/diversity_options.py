"""The options of the diversity panel, for the commands that show it."""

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


class BertCommand(TyperCommand):
    """Lets `--bert` stand alone. Typer has no option whose value may be left out."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        completed = [
            "--bert=" if word == "--bert" and following.startswith("-") else word
            for word, following in zip(args, [*args[1:], "-"], strict=False)
        ]
        return super().parse_args(ctx, completed)
