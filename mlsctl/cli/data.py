"""The commands on data: `prepare`, `recipes` and `vocab`."""

from contextlib import suppress
from typing import Annotated, Any

import typer

from mlsctl.cli.app import HelpPanel, app
from mlsctl.cli.options import (
    BleuTokenizerOption,
    ConfigOption,
    DownloadsOption,
    EncodingOption,
    JsonFlag,
    SetOption,
    name_and_prefix,
    named_tests,
)
from mlsctl.cli.output import print_json, print_note
from mlsctl.errors import MlsctlError
from mlsctl.workspace import Workspace


def _prefixes(flag: str, text: str) -> Any:
    return typer.Option(flag, metavar="PREFIX", help=text)


@app.command(rich_help_panel=HelpPanel.DATA)
def prepare(
    recipe: Annotated[
        str,
        typer.Argument(
            metavar="NAME", help="A recipe's name, a YAML file, or a new name for your own text."
        ),
    ],
    source_folder: DownloadsOption = None,
    train: Annotated[
        list[str] | None,
        _prefixes("--train", "PREFIX.LANG files, or one table, TMX, XML or zip file. Repeatable."),
    ] = None,
    valid: Annotated[
        list[str] | None,
        _prefixes("--valid", "As --train. By default held out of the training text."),
    ] = None,
    test: Annotated[
        list[str] | None,
        _prefixes("--test", "As --valid. Repeat it, as PREFIX or NAME=PREFIX, for more sets."),
    ] = None,
    src: Annotated[str | None, typer.Option(metavar="LANG", help="The source language.")] = None,
    tgt: Annotated[str | None, typer.Option(metavar="LANG", help="The target language.")] = None,
    tokenized: Annotated[
        bool, typer.Option("--tokenized", help="The text is tokenised already.")
    ] = False,
    merges: Annotated[
        int | None,
        typer.Option(metavar="N", help="BPE merges, or SentencePiece pieces, per language."),
    ] = None,
    bleu_tokenizer: BleuTokenizerOption = None,
    encoding: EncodingOption = None,
    combine: Annotated[
        list[str] | None,
        typer.Option(
            metavar="DATASET", help="Concatenate datasets that share a target. Repeatable."
        ),
    ] = None,
    assignments: SetOption = None,
    config: ConfigOption = None,
    as_json: JsonFlag = False,
) -> None:
    """Make a dataset: download, clean, learn subwords and binarise.

    `mlsctl recipes` lists the recipes, and `mlsctl recipes NAME` shows one's settings.
    """
    from mlsctl import api
    from mlsctl.cli.views.data import dataset_json, print_dataset
    from mlsctl.settings import command_line_overrides
    from mlsctl.training.scoring import round_trip_bleu

    tests = test or []
    overrides = command_line_overrides(
        config,
        assignments or [],
        train=train or None,
        valid=valid or None,
        test=_main_test(tests[0]) if tests else None,
        more_tests=named_tests(tests[1:], taken=["test"]) or None,
        src=src,
        tgt=tgt,
        tokenized=tokenized or None,
        merges=merges,
        bleu_tokenizer=bleu_tokenizer,
        combine=combine or None,
    )
    dataset = api.prepare(recipe, source_folder=source_folder, encoding=encoding, config=overrides)
    best = None
    with suppress(MlsctlError):  # A BLEU that needs a missing extra is for `train` to refuse.
        best = round_trip_bleu(dataset)
    if as_json:
        print_json(dataset_json(dataset) | {"round_trip_bleu": best})
    else:
        print_dataset(dataset, best)


def _main_test(test: str) -> list[str]:
    name, prefix = name_and_prefix(test)
    if name not in (None, "test"):
        print_note(f"The first --test is the one that reports use, so '{name}' is called 'test'.")
    return [prefix]


@app.command(rich_help_panel=HelpPanel.DATA)
def recipes(
    name: Annotated[
        str | None,
        typer.Argument(metavar="NAME", help="Show this recipe, or YAML file, in full."),
    ] = None,
    as_json: JsonFlag = False,
) -> None:
    """List the corpora that `prepare` knows, or show one's source, terms and settings."""
    from mlsctl.cli.views.data import print_recipe, print_recipes, recipe_json
    from mlsctl.data.recipe import list_recipes, load_recipe

    if name and as_json:
        print_json(recipe_json(load_recipe(name)))
    elif name:
        print_recipe(load_recipe(name))
    elif as_json:
        print_json([recipe_json(recipe) for recipe in list_recipes()])
    else:
        print_recipes(list_recipes())


@app.command(rich_help_panel=HelpPanel.DATA)
def vocab(
    name: Annotated[
        str | None,
        typer.Argument(metavar="DATASET", help="Optional if the workspace has only one."),
    ] = None,
    as_json: JsonFlag = False,
) -> None:
    """Count a dataset's source, common and target tokens."""
    from mlsctl.cli.views.data import print_vocabulary
    from mlsctl.data.dataset import open_dataset

    dataset = open_dataset(Workspace.default(), name, option="`mlsctl vocab DATASET`")
    dataset.check_has_classes()
    if as_json:
        print_json({"name": dataset.name, "version": dataset.version, **dataset.vocabulary})
    else:
        print_vocabulary(dataset)
