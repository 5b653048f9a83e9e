"""The options that several commands share."""

import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any, Literal

import typer
from typer.core import TyperCommand

from mlsctl.errors import MlsctlError

_NAMED_PREFIX = re.compile(r"([\w-]+)=(.+)")

JsonFlag = Annotated[bool, typer.Option("--json", help="Print the result as JSON.")]
RunsArgument = Annotated[
    list[str],
    typer.Argument(metavar="RUN", help="Run names, unique prefixes or patterns."),
]
DataOption = Annotated[
    str | None,
    typer.Option("--data", help="The dataset. Optional if the workspace has only one."),
]
SetOption = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="KEY=VALUE", help="Change any setting. Repeatable."),
]
ConfigOption = Annotated[
    Path | None, typer.Option("--config", metavar="FILE", help="Settings as a YAML file.")
]
DeviceOption = Annotated[
    str | None,
    typer.Option("--device", help="cpu, cuda, cuda:N or mps. By default the best available."),
]
BetasOption = Annotated[
    str | None,
    typer.Option(metavar="T,C,S", help="WLS's weights for target, common and source tokens."),
]
EncodingOption = Annotated[
    str | None, typer.Option(metavar="NAME", help="The encoding of the text, if it is not UTF-8.")
]
DownloadsOption = Annotated[
    Path | None,
    typer.Option("--from", metavar="DIR", help="Take a recipe's downloads from this folder."),
]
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

BleuTokenizerOption = Annotated[
    str | None,
    typer.Option(
        metavar="NAME",
        help="13a, intl, zh, ja-mecab, ko-mecab, char or none. By default the target language's.",
    ),
]
PronounsOption = Annotated[
    Path | None,
    typer.Option(
        "--pronouns", metavar="FILE", help="Extra pronouns: YAML with lists `female` and `male`."
    ),
]

FormatOption = Annotated[
    Literal["text", "markdown", "latex", "csv", "json", "html"] | None,
    typer.Option(
        "--format",
        metavar="NAME",
        help="text, markdown, latex, csv, json or html. By default from --output's extension, "
        "or else text.",
        rich_help_panel="Output",
    ),
]
OutputOption = Annotated[
    Path | None, typer.Option(metavar="FILE", help="Write to a file.", rich_help_panel="Output")
]
CaptionOption = Annotated[
    str | None,
    typer.Option(
        metavar="TEXT", help="Your own caption, in place of the title.", rich_help_panel="Output"
    ),
]


def _decoding_option(*names: str, help: str, **more: Any) -> Any:
    return typer.Option(*names, help=help, rich_help_panel="Decoding", **more)


CheckpointOption = Annotated[
    str,
    typer.Option(help="final (the averaged model), best, last, epoch-N, or a snapshot update-N."),
]
BeamOption = Annotated[int | None, _decoding_option(help="Beam size. By default 5.")]
LengthPenaltyOption = Annotated[
    float | None,
    _decoding_option(help="Exponent of length normalisation. By default 1; 0 turns it off."),
]
TemperatureOption = Annotated[
    float | None,
    _decoding_option(help="Sample at this temperature instead of searching. 0 is greedy."),
]
TopKOption = Annotated[int | None, _decoding_option(help="Sample from the k most probable tokens.")]
TopPOption = Annotated[
    float | None,
    _decoding_option(help="Nucleus sampling with this probability mass."),
]
EpsilonOption = Annotated[
    float | None,
    _decoding_option(help="Sample from tokens with at least this probability, such as 0.02."),
]
MbrOption = Annotated[
    int | None,
    _decoding_option(metavar="N", help="Minimum Bayes risk decoding by chrF over N samples."),
]
UnsmoothOption = Annotated[
    float | None,
    _decoding_option(
        metavar="K", help="Subtract K times the run's label smoothing from its predictions."
    ),
]
SamplingSeedOption = Annotated[
    int | None, _decoding_option("--seed", help="Random seed for sampling. By default 1.")
]
NbestOption = Annotated[int | None, _decoding_option(help="Translations per line. By default 1.")]
BatchSizeOption = Annotated[
    int | None,
    _decoding_option(min=1, help="Sentences per batch. It affects only speed."),
]


def name_and_prefix(test: str) -> tuple[str | None, str]:
    """Of a `--test`. One that is a file has no name, whatever it holds."""
    spelled = None if os.path.lexists(test) else _NAMED_PREFIX.fullmatch(test)
    return (spelled[1], spelled[2]) if spelled else (None, test)


def named_tests(tests: Sequence[str], taken: Sequence[str] = ()) -> dict[str, str]:
    """The prefix of each test set, which is called as it says or after its file."""
    named: dict[str, str] = {}
    for given, prefix in map(name_and_prefix, tests):
        name = given or Path(prefix).name.split(".")[0]
        if name in (*taken, *named):
            raise MlsctlError(f"Two test sets are called '{name}'.", "Give --test NAME=PREFIX.")
        named[name] = prefix
    return named


def is_one_run(names: Sequence[str]) -> bool:
    """A pattern's JSON has the layout of several runs, however many it matches."""
    return len(names) == 1 and not re.search(r"[*?[]", names[0])


class BertCommand(TyperCommand):
    """Lets `--bert` stand alone. Typer has no option whose value may be left out."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        completed = [
            "--bert=" if word == "--bert" and following.startswith("-") else word
            for word, following in zip(args, [*args[1:], "-"], strict=False)
        ]
        return super().parse_args(ctx, completed)
