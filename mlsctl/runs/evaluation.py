"""One stored decoding of a split, with its scores. Written whole, and never changed."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from mlsctl.errors import DamagedFileError, MlsctlError, suggest
from mlsctl.files import file_sha256, read_json, write_json, written_aside

if TYPE_CHECKING:
    from mlsctl.decoding.settings import DecodingSettings
    from mlsctl.metrics.statistics import Score

FINAL = "final"
"""The averaged model, where a checkpoint is named."""


def evaluation_key(split: str, checkpoint: str, decoding: "DecodingSettings") -> str:
    return f"{split}-{checkpoint}-{decoding.label}"


@dataclass(frozen=True)
class Translation:
    text: str
    """Detokenised and unescaped."""
    tokenized: str
    subwords: list[str]
    log_probs: list[float]
    """The model's natural log-probability of each subword, and last of the end mark."""
    score: float
    """What ranks it among the translations of its line."""


@dataclass(frozen=True)
class Line:
    source: str
    reference: str
    translations: list[Translation]
    """The one that is scored comes first."""


@dataclass(frozen=True)
class Evaluation:
    folder: Path

    @property
    def key(self) -> str:
        return self.folder.name

    @property
    def exists(self) -> bool:
        return self.folder.is_dir()

    @property
    def text_file(self) -> Path:
        return self.folder / "hypotheses.txt"

    @cached_property
    def record(self) -> dict[str, Any]:
        """`split`, `checkpoint`, `decoding`, `test_set` (a hash of its text), `parts`, `scores`."""
        return read_json(self.folder / "evaluation.json")

    @property
    def values(self) -> dict[str, float]:
        return {metric: score["value"] for metric, score in self.record["scores"].items()}

    @property
    def parts(self) -> dict[str, range]:
        """The lines of each direction of a multilingual test set."""
        return {name: range(*bounds) for name, bounds in self.record["parts"].items()}

    def score(self, metric: str, part: str | None = None) -> "Score":
        """A score with the per-sentence statistics that significance tests resample."""
        from safetensors import SafetensorError, safe_open

        from mlsctl.metrics.statistics import Score

        if metric not in self.values:
            raise MlsctlError(f"There is no metric '{metric}'.", suggest(metric, self.values))
        path = self.folder / "statistics.safetensors"
        try:
            with safe_open(path, "numpy") as file:
                statistics = file.get_tensor(metric)
        except (SafetensorError, FileNotFoundError) as error:
            raise DamagedFileError(f"{path} is missing or damaged.") from error
        whole = Score(metric, self.record["scores"][metric]["signature"], statistics)
        return whole.part(self.parts[part]) if part else whole

    def lines(self) -> list[Line]:
        path = self.folder / "hypotheses.jsonl"
        try:
            return [_line(**json.loads(row)) for row in path.read_bytes().splitlines()]
        except (ValueError, TypeError, FileNotFoundError) as error:
            raise DamagedFileError(f"{path} is missing or damaged.") from error

    def to_json(self) -> dict[str, Any]:
        described = {key: self.record[key] for key in ("split", "checkpoint", "decoding")}
        signatures = {metric: score["signature"] for metric, score in self.record["scores"].items()}
        return {"key": self.key, **described, **self.values, "signatures": signatures}

    def write(
        self, description: Mapping[str, Any], lines: Sequence[Line], scores: Mapping[str, "Score"]
    ) -> None:
        from safetensors.numpy import save

        contents = {
            self.text_file.name: _as_bytes([line.translations[0].text for line in lines]),
            "hypotheses.jsonl": _as_bytes(
                [json.dumps(asdict(line), ensure_ascii=False) for line in lines]
            ),
            "statistics.safetensors": save(
                {metric: score.statistics.copy(order="C") for metric, score in scores.items()}
            ),
        }
        summary = {
            metric: {"value": score.value, "signature": score.signature}
            for metric, score in scores.items()
        }
        with written_aside(self.folder) as folder:
            folder.mkdir()
            for name, content in contents.items():
                (folder / name).write_bytes(content)
            hashes = {name: file_sha256(folder / name) for name in contents}
            record = {**description, "scores": summary, "files": hashes}
            write_json(folder / "evaluation.json", record)


def _line(source: str, reference: str, translations: list[dict[str, Any]]) -> Line:
    return Line(source, reference, [Translation(**fields) for fields in translations])


def _as_bytes(lines: Sequence[str]) -> bytes:
    return "".join(f"{line}\n" for line in lines).encode()
