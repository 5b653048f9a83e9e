"""`mlsctl recipes`."""

from typing import Annotated

import typer

from mlsctl.cli.app import JsonFlag, Panel, app
from mlsctl.cli.output import print_json


@app.command(rich_help_panel=Panel.DATA)
def recipes(
    name: Annotated[
        str | None,
        typer.Argument(metavar="NAME", help="Show this recipe, or YAML file, in full."),
    ] = None,
    as_json: JsonFlag = False,
) -> None:
    """List the corpora that `prepare` knows, or show one's source, terms and settings."""
    from mlsctl.cli.views.recipes import print_recipe, print_recipes, recipe_json
    from mlsctl.data.recipe import list_recipes, load_recipe

    if name and as_json:
        print_json(recipe_json(load_recipe(name)))
    elif name:
        print_recipe(load_recipe(name))
    elif as_json:
        print_json([recipe_json(recipe) for recipe in list_recipes()])
    else:
        print_recipes(list_recipes())
