"""A folder that fairseq-preprocess wrote, and what the user can tell of how it was made."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Self

from mlsctl.data.adopt import adopt_data_bin
from mlsctl.data.dataset import Dataset
from mlsctl.data.dictionary import Dictionary
from mlsctl.data.layout import Layout, Vocab
from mlsctl.data.text import TextSettings
from mlsctl.errors import MlsctlError
from mlsctl.workspace import Workspace


@dataclass(frozen=True)
class DataBin:
    folder: Path
    src: str = ""
    tgt: str = ""
    codes: Sequence[Path] = ()
    """One file for both languages, or the source's and the target's."""
    text: TextSettings | None = None
    references: Mapping[str, str | Path] = field(default_factory=dict)
    """For each split that is to be scored, the prefix of its two text files."""

    def with_languages(self, src: str | None = None, tgt: str | None = None) -> Self:
        """Fill in a language that is not given: from these, or else from the files' names."""
        if not self.folder.is_dir():
            raise MlsctlError(
                f"{self.folder}: no such folder.", "Give fairseq-preprocess's output."
            )
        src, tgt = self.src or src, self.tgt or tgt
        dictionaries = self.folder.glob("dict.*.txt")
        languages = [path.stem.removeprefix("dict.") for path in dictionaries]
        pairs = [
            (source, target)
            for source in languages
            for target in languages
            if source != target and src in (None, source) and tgt in (None, target)
        ]
        if len(pairs) > 1:
            directions = {path.name.split(".")[1] for path in self.folder.glob("*.*.idx")}
            pairs = [pair for pair in pairs if "-".join(pair) in directions]
        if len(pairs) != 1:
            raise MlsctlError(
                f"{self.folder} has no dict.{src or 'SRC'}.txt and dict.{tgt or 'TGT'}.txt of one "
                f"clear direction. Its dictionaries: {', '.join(sorted(languages)) or 'none'}.",
                "Give fairseq-preprocess's output, and name the languages with --src and --tgt.",
            )
        return replace(self, src=pairs[0][0], tgt=pairs[0][1])

    def dictionaries(self) -> tuple[Dictionary, Dictionary]:
        source, target = (self.folder / f"dict.{lang}.txt" for lang in (self.src, self.tgt))
        return Dictionary.load(source), Dictionary.load(target)

    @property
    def vocab(self) -> Vocab:
        source, target = self.dictionaries()
        return "shared" if source == target else "separate"

    def adopt(self, workspace: Workspace, check: Callable[[Layout], None] | None = None) -> Dataset:
        """Its copy in the workspace. Models of the same data-bin share one."""
        return adopt_data_bin(
            workspace,
            f"imported-{self.src}{self.tgt}",
            self.folder,
            self.src,
            self.tgt,
            codes=self.find_codes(),
            text=self.text,
            references=self.references,
            check=check,
        )

    def find_codes(self) -> tuple[Path, Path] | None:
        if len(self.codes) > 2:
            raise MlsctlError(
                "--codes is given more than twice.", "Give the source's, then the target's."
            )
        if [path.suffix for path in self.codes] == [f".{self.tgt}", f".{self.src}"]:
            raise MlsctlError(
                f"By their names, the codes are for {self.tgt} to {self.src}, and the data is "
                f"{self.src} to {self.tgt}.",
                "Give the source's --codes first, then the target's.",
            )
        if self.codes:
            return self.codes[0], self.codes[-1]
        # As our export names them, and as fairseq's published models do.
        for names in ((f"codes.{self.src}", f"codes.{self.tgt}"), ("bpecodes",) * 2, ("code",) * 2):
            source, target = (self.folder / name for name in names)
            if source.is_file() and target.is_file():
                return source, target
        return None
