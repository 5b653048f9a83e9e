"""Multi30k prepared without mlsctl: sacremoses, subword-nmt and fairseq-preprocess."""

import sys
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from benchmarks.bench import RECIPE, Bench
from benchmarks.processes import run, run_fairseq, worker_command
from mlsctl.data.corpora import find_inputs
from mlsctl.data.layout import Vocab
from mlsctl.data.recipe import load_recipe
from mlsctl.files import write_text

SPLITS = ("train", "valid", "test")

Item = TypeVar("Item")


@dataclass(frozen=True)
class ByHand:
    """The languages are processed side by side, and so are the dictionaries."""

    bench: Bench
    folder: Path

    def unpack(self) -> None:
        """The raw text, as plain files. This is not timed."""
        recipe = load_recipe(RECIPE)
        for split, [corpus] in find_inputs(recipe, self.bench.source_folder).items():
            sides = zip(*corpus.pairs(), strict=True)
            for lang, lines in zip(recipe.language_pair, sides, strict=True):
                write_text(self.text("raw", split, lang), "".join(f"{line}\n" for line in lines))

    def prepare(self, vocabs: Sequence[Vocab]) -> None:
        dataset = self.bench.dataset
        self._in_parallel(self._segment, [dataset.src, dataset.tgt])
        workers = max(self.bench.threads // len(vocabs), 1)
        self._in_parallel(lambda vocab: self._binarize(vocab, workers), vocabs)

    def text(self, form: str, split: str, lang: str) -> Path:
        return self.folder / f"{split}.{form}.{lang}"

    def codes(self, lang: str) -> Path:
        return self.folder / f"codes.{lang}"

    def data_bin(self, vocab: Vocab) -> Path:
        return self.folder / vocab

    def _segment(self, lang: str) -> None:
        paths = [self.text(form, split, lang) for split in SPLITS for form in ("raw", "tok")]
        run(worker_command("moses", lang, *paths), threads=1)
        tool, merges = Path(sys.executable).with_name("subword-nmt"), load_recipe(RECIPE).merges
        files = ["-i", self.text("tok", "train", lang), "-o", self.codes(lang)]
        run([tool, "learn-bpe", "-s", merges, *files], threads=1)
        for split in SPLITS:
            files = ["-i", self.text("tok", split, lang), "-o", self.text("bpe", split, lang)]
            run([tool, "apply-bpe", "-c", self.codes(lang), *files], threads=1)

    def _binarize(self, vocab: Vocab, workers: int) -> None:
        dataset = self.bench.dataset
        arguments = ["-s", dataset.src, "-t", dataset.tgt, "--destdir", self.data_bin(vocab)]
        arguments += [f"--{split}pref={self.folder / split}.bpe" for split in SPLITS]
        arguments += ["--joined-dictionary"] * (vocab == "shared")
        run_fairseq("preprocess", [*arguments, "--workers", workers], threads=1)

    def _in_parallel(self, work: Callable[[Item], None], items: Sequence[Item]) -> None:
        with ThreadPoolExecutor(self.bench.threads) as pool:
            list(pool.map(work, items))
