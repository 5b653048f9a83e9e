"""Datasets and recipes on the terminal."""

import json
import shlex
from collections.abc import Sequence
from typing import Any

from mlsctl.cli.output import print_fields, print_line, print_table
from mlsctl.data.dataset import Dataset
from mlsctl.data.dictionary import TEXT_CLASSES
from mlsctl.data.layout import SIDES
from mlsctl.data.recipe import Recipe

_CLASSES = [kind.label for kind in TEXT_CLASSES]
_REASONS = {
    "empty": "with an empty side",
    "too_long": "too long",
    "ratio": "too unequal in length",
    "long_word": "with a word over 1,000 characters",
    "too_many_subwords": "too long in subwords",
    "subword_ratio": "too unequal in subwords",
    "repeats_drawn": "repeating a drawn sentence",
    "overlap": "also in a validation or test set",
    "balance": "to balance the datasets",
}
_SAMPLE_CHARACTERS = 80

_FACTS = ("name", "description", "src", "tgt", "preset", "source", "terms", "unconfirmed")


def dataset_json(dataset: Dataset) -> dict[str, Any]:
    keys = ["name", "version", "sha256", "recipe", "src", "tgt", "is_sample", "is_synthetic"]
    return {
        **{
            key: getattr(dataset, key) for key in [*keys, "changed_settings", "pairs", "directions"]
        },
        **dataset.summary,
        "overlap": dataset.overlap_counts,
        "subwords": dataset.subwords,
        **dataset.vocabulary,
    }


def print_dataset(dataset: Dataset, round_trip_bleu: float | None = None) -> None:
    print_line(_title(dataset), "bold")
    print_line()
    header = ["split", "pairs", f"unknown {dataset.src}", f"unknown {dataset.tgt}", "also in train"]
    print_table(header, [_split_row(dataset, split) for split in dataset.pairs])
    print_line()
    print_fields(_fields(dataset))
    if round_trip_bleu is not None:
        print_line(
            f"\nA model that writes every token right would score {round_trip_bleu:.1f} BLEU on "
            "the test set, as tokenising cannot be undone. --set subwords=sentencepiece keeps raw "
            "text as it is."
        )
    print_line(f"\nNext: mlsctl train --data {shlex.quote(dataset.name)}")


def print_vocabulary(dataset: Dataset) -> None:
    vocabulary = dataset.vocabulary
    rows = [
        [
            label,
            f"{vocabulary[label]:,}",
            f"{vocabulary['shares'][label]:.1f}%",
            *(f"{vocabulary['running_text'][side][label]:.1f}%" for side in SIDES),
        ]
        for label in _CLASSES
    ]
    print_line(_title(dataset), "bold")
    print_line()
    header = ["class", "tokens", "share", f"of {dataset.src} text", f"of {dataset.tgt} text"]
    print_table(header, rows)
    print_line()
    examples = [(label, " ".join(vocabulary["examples"][label])) for label in _CLASSES]
    print_fields(examples, title="Most frequent")


def _title(dataset: Dataset) -> str:
    marks = [f"{'+'.join(dataset.src_languages)} to {dataset.tgt}"]
    marks += ["synthetic"] * dataset.is_synthetic
    marks += ["a sample, not the full corpus"] * dataset.is_sample
    return f"{dataset.ref} ({', '.join(marks)})"


def _split_row(dataset: Dataset, split: str) -> list[str]:
    unknown, overlap = dataset.summary["unknown_rate"]["shared"], dataset.overlap_counts
    return [
        split,
        f"{dataset.pairs[split]:,}",
        *(f"{unknown[side][split]:.2f}%" for side in SIDES),
        f"{overlap[split]['pairs']:,}" if split in overlap else "",
    ]


def _fields(dataset: Dataset) -> list[tuple[str, str]]:
    summary, vocabulary = dataset.summary, dataset.vocabulary
    dropped = [f"{count:,} {_REASONS[reason]}" for reason, count in summary["dropped"].items()]
    directions = dataset.directions.get("train", {})
    drawn = [
        f"{n:,} for {split}" for split, n in dataset.pairs.items() if split not in summary["read"]
    ]
    sources = [
        f"{counts['sources'] - counts['pairs']:,} of {split}, with another target"
        for split, counts in dataset.overlap_counts.items()
        if counts["sources"] > counts["pairs"]
    ]
    size = "BPE merges" if dataset.subwords == "bpe" else "SentencePiece"
    unit = "" if size == "BPE merges" else " pieces"
    fields = {
        "read": f"{summary['read']['train']:,} training pairs",
        **_sample_pair(dataset),
        "held out": ", ".join(drawn),
        "dropped": ", ".join(dropped) or "none",
        "source in train": ", ".join(sources),
        "directions": ", ".join(f"{count:,} {name}" for name, count in directions.items()),
        size: ", ".join(f"{summary['merges'][side]:,} {side}{unit}" for side in SIDES),
        "dictionaries": ", ".join(f"{n:,} {kind}" for kind, n in summary["dictionaries"].items()),
        "token classes": ", ".join(f"{vocabulary['shares'][c]:.1f}% {c}" for c in _CLASSES),
        "unlike recipe": ", ".join(dataset.changed_settings),
    }
    return [(name, value) for name, value in fields.items() if value]


def _sample_pair(dataset: Dataset) -> dict[str, str]:
    """One look at it shows whether the right columns were read as the right languages."""
    sides = (dataset.sentences("valid", side, "plain") for side in SIDES)
    pair = next(filter(all, zip(*sides, strict=True)), ("", ""))
    return {
        f"sample {lang}": text[:_SAMPLE_CHARACTERS] + "…" * (len(text) > _SAMPLE_CHARACTERS)
        for lang, text in zip((dataset.src, dataset.tgt), pair, strict=True)
    }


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
