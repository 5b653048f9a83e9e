"""Recipes, as a list and one by one."""

import json
from collections.abc import Sequence
from typing import Any

from mlsctl.cli.output import print_fields, print_line, print_table
from mlsctl.data.recipe import Recipe

_FACTS = ("name", "description", "src", "tgt", "preset", "source", "terms", "unconfirmed")


def recipe_json(recipe: Recipe) -> dict[str, Any]:
    return {
        **{key: getattr(recipe, key) for key in _FACTS},
        "expected": recipe.expected.model_dump(exclude_none=True),
        "combine": list(recipe.combine),
        "downloads": {
            key: [
                mirror.model_dump(exclude_none=True) | {"url": mirror.shown_url}
                for mirror in download.mirrors
            ]
            for key, download in recipe.used_downloads.items()
        },
        "settings": recipe.all_settings(),
    }


def print_recipes(recipes: Sequence[Recipe]) -> None:
    rows = [(recipe.name, recipe.preset, recipe.description) for recipe in recipes]
    print_table(["recipe", "preset", "corpus"], rows, left=3)
    print_line("\nSource, terms and settings: mlsctl recipes NAME", "dim")


def print_recipe(recipe: Recipe) -> None:
    expected = ", ".join(f"{key} {count:,}" for key, count in recipe.expected if count)
    facts = [(key, getattr(recipe, key)) for key in _FACTS[1:]]
    facts += [("expected pairs", expected), ("combines", ", ".join(recipe.combine))]
    print_fields([(key, value) for key, value in facts if value], title=recipe.name)
    if recipe.used_downloads:
        print_line("\nDownloads", "bold")
    for key, download in recipe.used_downloads.items():
        print_line(key, "dim")
        for mirror in download.mirrors:
            print_line(f"  {mirror.shown_url}{'' if mirror.checksums else ' (no checksum)'}")
    print_line()
    settings = [(key, json.dumps(value)) for key, value in recipe.all_settings().items()]
    print_fields(settings, title="Settings (change any with --set KEY=VALUE)")
