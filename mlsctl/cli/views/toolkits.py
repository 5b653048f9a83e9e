"""What `import`, `export` and `plugin` print."""

import shlex
from pathlib import Path
from typing import Any

from mlsctl.cli.output import print_json, print_line, print_wrapped
from mlsctl.cli.views.runs import describe_model, print_evaluations, reported_evaluations
from mlsctl.runs.exporting import FAIRSEQ_FILE
from mlsctl.runs.store import Run
from mlsctl.runs.summary import describe
from mlsctl.training.fairseq.install import expected_python, launcher
from mlsctl.training.fairseq.to_fairseq import Options, as_arguments


def show_imported(run: Run, as_json: bool) -> None:
    if as_json:
        print_json(describe(run))
        return
    print_line(f"{run.name} ({run.record.label})", "bold")
    print_line(f"{describe_model(run)}, from {run.record.imported_from}")
    print_line()
    if reported := reported_evaluations(run):
        print_evaluations(reported, "Split")
    else:
        print_wrapped(
            "It has no scores, since references cannot be rebuilt from a data-bin. "
            "For scores, import it with --test PREFIX, or give it any test set."
        )
        print_line(f"To score: mlsctl evaluate {shlex.quote(run.name)} --test NAME=PREFIX")
        print_line(f"To translate: mlsctl translate {shlex.quote(run.name)} < FILE")


def show_exported(folder: Path, description: dict[str, Any], as_json: bool) -> None:
    files = sorted(path.name for path in folder.iterdir())
    if as_json:
        print_json(description | {"folder": str(folder), "files": files})
        return
    print_line(f"Wrote {folder}", "bold")
    print_wrapped(", ".join(files))
    print_line()
    is_bpe = description["subwords"] == "bpe"
    form = "tokenised and split into subwords" if is_bpe else "split into SentencePiece's pieces"
    print_line(f"It reads text that is {form} ({description['src']}):")
    if description["toolkit"] == "fairseq":
        languages = {"source_lang": description["src"], "target_lang": description["tgt"]}
        options = as_arguments({"path": folder / FAIRSEQ_FILE, **languages})
        print_line(shlex.join([*launcher(expected_python(), "interactive"), str(folder), *options]))
    else:
        print_line(f"ctranslate2.Translator({str(folder)!r}).translate_batch([subwords])")


def show_plugin(data_bin: Path, options: Options, as_json: bool) -> None:
    arguments = [str(data_bin), *as_arguments(options)]
    if as_json:
        paths = {"data_bin": data_bin, "user_dir": options["user_dir"]}
        paths["prior"] = options["smoothing_prior"]
        print_json({key: str(path) for key, path in paths.items()} | {"arguments": arguments})
        return
    print_line("Add your model's and optimiser's options to:")
    print_line(shlex.join(["fairseq-train", *arguments]))
