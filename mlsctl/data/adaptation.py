"""A dataset's text as an existing model reads it: with that model's tokeniser, subwords and ids."""

import logging
from collections.abc import Iterable, Iterator
from dataclasses import fields
from itertools import islice
from pathlib import Path
from typing import Any

from mlsctl import progress
from mlsctl.data.binarize import MAX_UNKNOWN_PERCENT, binarize_like
from mlsctl.data.dataset import Dataset, Description, list_datasets, publish
from mlsctl.data.layout import SIDES, DatasetPaths, Side
from mlsctl.data.text import PlainProcessor, TextProcessor
from mlsctl.errors import MlsctlError
from mlsctl.files import fingerprint, hash_files, link_or_copy, staging_folder
from mlsctl.workspace import Workspace

log = logging.getLogger(__name__)


def find_adapted(workspace: Workspace, dataset: Dataset, original: Dataset) -> Dataset | None:
    """The version of `dataset` that a model of `original` reads, if there is one yet."""
    _check_fit(dataset, original)
    if _reading(dataset, dataset) == _reading(original, dataset):
        return dataset
    if original.adapted and original.adapted["text"] == dataset.sha256:
        return original
    origin = _origin(dataset, original)
    versions = (each for each in list_datasets(workspace, True) if each.name == dataset.name)
    return next((v for v in versions if v.adapted == origin and not v.damaged_files()), None)


def adapt(workspace: Workspace, dataset: Dataset, original: Dataset) -> Dataset:
    """Make that version, with the same pairs in each split. The current one stays current."""
    log.info("Preparing %s with the subwords and dictionaries of %s.", dataset.name, original.ref)
    with staging_folder(workspace.root, "adapted", workspace.lock_file("adapt", "text")) as scratch:
        layout = DatasetPaths(scratch, dataset.src, dataset.tgt)
        with progress.task("Tokenising again"):
            _write_text(layout, dataset, original)
        for side in SIDES:
            if file := original.subword_model(side).file:
                name = original.subword_class.file_name(layout.lang(side))
                link_or_copy(file, layout.folder / name)
        facts = binarize_like(layout, list(dataset.pairs), original)
        files = hash_files(layout.folder)
        values = {each.name: getattr(dataset, each.name) for each in fields(Description)}
        values |= {
            "text": {
                lang: original.text[lang] | {"tokenized": own["tokenized"]}
                for lang, own in dataset.text.items()
            },
            "settings": _settings(dataset, original),
            "vocabulary": facts.pop("vocabulary"),
            "summary": dataset.summary | facts | {"overlap": dataset.overlap_counts},
            "files": files,
            "stages": [],
            "changed_settings": sorted({*dataset.changed_settings, "codes"}),
            "adapted": _origin(dataset, original),
        }
        paths = {name: layout.folder / name for name in files}
        made = publish(workspace, Description(**values), paths, current=False)
    _report_unknown(made)
    return made


def _check_fit(dataset: Dataset, original: Dataset) -> None:
    if dataset.tgt != original.tgt or not {*dataset.src_languages} <= {*original.src_languages}:
        ours, theirs = (f"{'+'.join(d.src_languages)} to {d.tgt}" for d in (dataset, original))
        raise MlsctlError(
            f"{dataset.name} is {ours}, and the parent run translates {theirs}.",
            "Fine-tune on text of the same languages, under the same codes.",
        )
    for lang, own in dataset.text.items():
        if own["lowercase"] and not original.text[lang]["lowercase"]:
            raise MlsctlError(
                f"The {lang} text of {dataset.name} is lower-cased, and the parent run's is not.",
                "Prepare it with --set lowercase=false.",
            )


def _reading(dataset: Dataset, of: Dataset) -> list[Any]:
    """All that decides which ids `dataset` gives to raw text in the languages of `of`."""
    layout, kind = dataset.layout, dataset.subword_class
    paths = [layout.dictionary(vocab, side) for vocab in dataset.vocabs for side in SIDES]
    names = [path.relative_to(dataset.folder).as_posix() for path in paths]
    names += [kind.file_name(layout.lang(side)) for side in SIDES]
    text = [
        _raw_processor(dataset, lang, split).settings.model_dump(exclude_defaults=True)
        for lang in of.text
        for split in ("train", "test")
    ]
    return [kind.__name__, [dataset.files.get(name) for name in names], text]


def _origin(dataset: Dataset, original: Dataset) -> dict[str, str]:
    classes = original.files.get(original.layout.classes.name)
    return {"text": dataset.sha256, "to": fingerprint([_reading(original, dataset), classes])}


def _settings(dataset: Dataset, original: Dataset) -> dict[str, Any]:
    """Those that a dataset reads back. Whether text came tokenised is a fact of the new text."""
    ours, theirs = (each.settings.get("test_text", {}) for each in (dataset, original))
    of_tests = {key: value for key, value in theirs.items() if key != "tokenized"}
    of_tests |= {key: value for key, value in ours.items() if key == "tokenized"}
    return {"subwords": original.subwords, "test_text": of_tests}


def _raw_processor(dataset: Dataset, lang: str, split: str) -> TextProcessor:
    side: Side = "target" if lang == dataset.tgt else "source"
    settings = dataset.processor(side, lang, split=split).settings
    raw = settings.model_copy(update={"tokenized": None})
    return dataset.subword_class.processor_class(lang, raw)


def _write_text(layout: DatasetPaths, dataset: Dataset, original: Dataset) -> None:
    def write(path: Path, lines: Iterable[str]) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("a", encoding="utf-8", newline="\n") as file:
            file.writelines(f"{line}\n" for line in lines)

    for split, size in dataset.pairs.items():
        parts = dataset.parts(split) or {f"{dataset.src_languages[0]}-{dataset.tgt}": range(size)}
        for direction, lines in parts.items():
            languages = direction.removesuffix(f"-{dataset.tgt}"), dataset.tgt
            for side, lang in zip(SIDES, languages, strict=True):
                old, new = (_raw_processor(each, lang, split) for each in (dataset, original))
                own = islice(dataset.sentences(split, side, "tokenized"), lines.start, lines.stop)
                if split == "train":  # Only its tokens are stored.
                    write(layout.text(split, side), _tokens(old, new, own))
                    continue
                plain = list(dataset.sentences(split, side, "plain"))[lines.start : lines.stop]
                write(layout.text(split, side), _tokens(old, new, own, plain))
                write(layout.text(split, side, "plain"), map(new.corpus_plain, plain))
    for split in dataset.splits:
        old, new = (_raw_processor(each, dataset.tgt, split) for each in (dataset, original))
        forms = dataset.references(split, "tokenized")[1:], dataset.references(split, "plain")[1:]
        for number, (tokenized, plain) in enumerate(zip(*forms, strict=True), 2):
            write(layout.reference(split, number, "tokenized"), _tokens(old, new, tokenized, plain))
            write(layout.reference(split, number, "plain"), map(new.corpus_plain, plain))


def _tokens(
    old: TextProcessor,
    new: TextProcessor,
    tokenized: Iterable[str],
    plain: Iterable[str] | None = None,
) -> Iterator[str]:
    """Moses' tokens are kept where both would make the same, since undoing them loses a little."""
    is_moses = not isinstance(old, PlainProcessor) and not isinstance(new, PlainProcessor)
    if is_moses and old.tokenizer_signature == new.tokenizer_signature:
        return map(new.lower if new.settings.lowercase else str, tokenized)
    return map(new.tokenize, map(old.detokenize, tokenized) if plain is None else plain)


def _report_unknown(dataset: Dataset) -> None:
    rates = dataset.summary["unknown_rate"][dataset.vocabs[0]]
    source, target = (rates[side]["train"] for side in SIDES)
    log.log(
        logging.WARNING if max(source, target) > MAX_UNKNOWN_PERCENT else logging.INFO,
        "In %s, %.2f%% of the %s and %.2f%% of the %s training subwords are unknown to the model.",
        *(dataset.ref, source, dataset.src, target, dataset.tgt),
    )
