"""One stored decoding of a split, with its scores. Written whole, and never changed."""

import hashlib
import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

from mlsctl.errors import DamagedFileError, MlsctlError, suggest
from mlsctl.files import file_sha256, write_json, written_aside
from mlsctl.runs.records import EvaluationRecord
from mlsctl.runs.shapes import read_record

if TYPE_CHECKING:
    from mlsctl.decoding.settings import DecodingSettings
    from mlsctl.metrics.statistics import Score

FINAL = "final"
"""The averaged model, where a checkpoint is named."""

STATISTICS_FILE = "statistics.safetensors"
_RECORD_FILE, _TEXT_FILE, _LINES_FILE = "evaluation.json", "hypotheses.txt", "hypotheses.jsonl"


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
        return self.folder / _TEXT_FILE

    @cached_property
    def record(self) -> EvaluationRecord:
        return cast(EvaluationRecord, read_record(self.folder / _RECORD_FILE, EvaluationRecord))

    @property
    def values(self) -> dict[str, float]:
        return {metric: score["value"] for metric, score in self.record["scores"].items()}

    @property
    def parts(self) -> dict[str, range]:
        """The lines of each direction of a multilingual test set."""
        return {name: range(*bounds) for name, bounds in self.record["parts"].items()}

    def score(self, metric: str, part: str | None = None) -> "Score":
        """A score with the per-sentence statistics that significance tests resample."""
        from safetensors.numpy import load

        from mlsctl.metrics.statistics import Score

        if metric not in self.values:
            raise MlsctlError(f"There is no metric '{metric}'.", suggest(metric, self.values))
        statistics = load(self._intact(STATISTICS_FILE)).get(metric)
        if statistics is None:
            raise DamagedFileError(f"{self.folder / _RECORD_FILE} is damaged.")
        whole = Score(metric, self.record["scores"][metric]["signature"], statistics)
        return whole.part(self.parts[part]) if part else whole

    def lines(self) -> list[Line]:
        return [_line(**json.loads(row)) for row in self._intact(_LINES_FILE).splitlines()]

    def texts(self) -> list[str]:
        """The translations that were scored, as `text_file` has them."""
        return self._intact(_TEXT_FILE).decode().split("\n")[:-1]

    def to_json(self) -> dict[str, Any]:
        record = self.record
        return {
            "key": self.key,
            "split": record["split"],
            "checkpoint": record["checkpoint"],
            "decoding": record["decoding"],
            **self.values,
            "signatures": {name: score["signature"] for name, score in record["scores"].items()},
        }

    def write(
        self, description: Mapping[str, Any], lines: Sequence[Line], scores: Mapping[str, "Score"]
    ) -> None:
        from safetensors.numpy import save

        contents = {
            _TEXT_FILE: _as_bytes([line.translations[0].text for line in lines]),
            _LINES_FILE: _as_bytes(
                [json.dumps(asdict(line), ensure_ascii=False) for line in lines]
            ),
            STATISTICS_FILE: save(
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
            write_json(folder / _RECORD_FILE, record)

    def _intact(self, name: str) -> bytes:
        """A file's content, provided that it still has its recorded hash."""
        path = self.folder / name
        content = path.read_bytes() if path.is_file() else None
        if content is None or hashlib.sha256(content).hexdigest() != self.record["files"].get(name):
            raise DamagedFileError(f"{path} is missing or damaged.")
        return content


def _line(source: str, reference: str, translations: list[dict[str, Any]]) -> Line:
    return Line(source, reference, [Translation(**fields) for fields in translations])


def _as_bytes(lines: Sequence[str]) -> bytes:
    return "".join(f"{line}\n" for line in lines).encode()
