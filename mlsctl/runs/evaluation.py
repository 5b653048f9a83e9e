"""One stored decoding of a split, with its scores. Written whole, and never changed."""

import hashlib
import json
import logging
import re
import shlex
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, field, replace
from functools import cache, cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from mlsctl.errors import DamagedFileError, MlsctlError, suggest
from mlsctl.files import atomic_write, file_sha256, fingerprint, remove_folder, write_json
from mlsctl.runs import legacy
from mlsctl.runs.records import EvaluationRecord, read_record, record_sha256

if TYPE_CHECKING:
    from mlsctl.data.dataset import Dataset
    from mlsctl.data.testsets import AddedSet
    from mlsctl.decoding.settings import DecodingSettings
    from mlsctl.metrics.base import Array, Score
    from mlsctl.runs.store import Run

log = logging.getLogger(__name__)

FINAL = "final"
"""The averaged model, where a checkpoint is named."""

STATISTICS_FILE = "statistics.safetensors"
_RECORD_FILE, _TEXT_FILE, _LINES_FILE = "evaluation.json", "hypotheses.txt", "hypotheses.jsonl"

_KEY = re.compile(r"(.+)-(final|epoch-\d+|update-\d+)-((?:beam|sample)\d.*)")
_SETTING = re.compile(r"([a-z_]+)(-?\d[\d.]*(?:e[+-]\d+)?)")


def evaluation_key(split: str, checkpoint: str, decoding: "DecodingSettings") -> str:
    return f"{split}-{checkpoint}-{decoding.label}"


def settings_in_key(key: str) -> dict[str, str]:
    """The decoding settings that a key names, as `--set` takes them."""
    named = _SETTING.findall(match[3]) if (match := _KEY.fullmatch(key)) else []
    return {"temperature" if name == "sample" else name: value for name, value in named}


def limit_in_key(key: str) -> dict[str, str | None]:
    """The length limit that a key names, which is only one that the user set."""
    named = settings_in_key(key)
    return {setting: named.get(setting) for setting in ("max_len_a", "max_len_b")}


def is_final_on(key: str, split: str) -> bool:
    """Whether a key is that of the final model on this split."""
    match = _KEY.fullmatch(key)
    return match is not None and match.group(1, 2) == (split, FINAL)


@cache
def split_sha256(dataset: "Dataset", split: str) -> str:
    """Scores may be compared only if this is the same."""
    sources = list(dataset.sentences(split, "source", "plain"))
    return fingerprint([sources, *dataset.references(split, "plain")])


@dataclass(frozen=True)
class Translation:
    text: str
    """Detokenised and unescaped."""
    tokenized: str
    subwords: list[str]
    log_probs: list[float]
    """The model's natural log-probability of each subword, and last of EOS."""
    score: float
    """What ranks it among the translations of its line."""
    reached_limit: bool = False
    """The length limit ended it, so it may be cut short."""


@dataclass(frozen=True)
class Line:
    source: str
    reference: str
    translations: list[Translation]
    """The one that is scored comes first."""


@dataclass(frozen=True)
class RecordedScore:
    """A score without its statistics, which a published run may lack."""

    metric: str
    value: float
    signature: str


@dataclass(frozen=True)
class Evaluation:
    run: "Run"
    key: str
    added_scores: Mapping[str, "Score"] = field(default_factory=dict, compare=False, kw_only=True)
    """Scores by further metrics, which are no part of what is stored."""

    def __repr__(self) -> str:
        name = f"Evaluation {self.run.name}, {self.key}"
        with suppress(MlsctlError, OSError):
            scores = ", ".join(
                f"{metric} {value:{'.4g' if metric in self.added_scores else '.2f'}}"
                for metric, value in self.values.items()
            )
            return f"<{name}: {scores}>"
        return f"<{name}>"

    @property
    def folder(self) -> Path:
        return self.run.folder / "evaluations" / self.key

    @property
    def exists(self) -> bool:
        return self.folder.is_dir()

    @property
    def text_file(self) -> Path:
        return self.folder / _TEXT_FILE

    @cached_property
    def record(self) -> EvaluationRecord:
        """Refused if it is not what was written."""
        record = self._unchecked_record
        if "sha256" in record:
            is_intact = record["sha256"] == record_sha256(record)
        else:
            is_intact = legacy.is_intact(self, record)
        if not is_intact:
            raise self._damage(_RECORD_FILE, "is damaged or was edited")
        if "sha256" in record and (fault := self._misplacement(record)):
            raise self._damage(_RECORD_FILE, fault)
        if "sha256" not in record and self._has_other_test_set(record):
            data = f"'{record['split']}' of {self.run.record.data.ref}"
            raise self._damage(_RECORD_FILE, f"has scores on other text than the {data}")
        return record

    def dataset(self) -> "Dataset":
        """The run's, with the test set that this was made on. Nothing is fetched."""
        from mlsctl.data.testsets import ExtendedDataset

        dataset, added = self.run.dataset(), self.added_sets()
        return ExtendedDataset.of(dataset, added) if added else dataset

    def added_sets(self) -> list["AddedSet"]:
        """Each direction of its test set, checked, unless that is the dataset's own."""
        from mlsctl.data.testsets import AddedSet

        name, run, hashes = self.record["split"], self.run, self.record.get("added", {})
        found = [AddedSet.load(run.workspace, name, src, run.record.data.tgt) for src in hashes]
        if {each.src: each.sha256 for each in found} != hashes:
            raise DamagedFileError(
                f"{run.name} was scored on other text than the test set '{name}' has now.",
                f"Restore {run.workspace.testsets / name} from a copy.",
            )
        return found

    @property
    def pairs(self) -> int:
        """The size of its test set."""
        own = self.run.record.data.pairs.get(self.record["split"])
        return own or len(self.statistics()["bleu"])

    @property
    def has_first_layout(self) -> bool:
        """Whether a release up to 0.2.0 stored it."""
        return "sha256" not in self.record

    @cached_property
    def decoding(self) -> "DecodingSettings":
        return self._parsed(self.record)

    @cached_property
    def decoding_name(self) -> str:
        """The decoding as a table's column knows it: without a limit that cut no output short."""
        free = self.decoding.without_limit()
        if legacy.has_default_limit(self.record):
            # Such runs shared a column when they were made. Only a known difference parts them.
            return self.decoding.label if legacy.was_cut_short(self) else free.label
        return free.label if self.count_at_limit == 0 else self.decoding.label

    @cached_property
    def count_at_limit(self) -> int | None:
        """The scored translations that reached the length limit. None if nothing tells."""
        if "reached_limit" in self.record:
            return self.record["reached_limit"]
        return legacy.count_at_limit(self)

    def has_output_of(self, decoding: "DecodingSettings") -> bool:
        """Whether it is this decoding, or differs only in a former default that cut nothing."""
        # Most are told apart without the cost of checking their records.
        recorded = self._parsed(self._unchecked_record)
        if recorded.without_limit().label != decoding.without_limit().label:
            return False
        if self.decoding.label == decoding.label:
            return True
        if not legacy.has_default_limit(self.record) or decoding != decoding.without_limit():
            return False
        return legacy.was_cut_short(self) is False

    @property
    def values(self) -> dict[str, float]:
        stored = {metric: score["value"] for metric, score in self.record["scores"].items()}
        return stored | {metric: score.value for metric, score in self.added_scores.items()}

    def with_scores(self, scores: Mapping[str, "Score"]) -> Self:
        return replace(self, added_scores={**self.added_scores, **scores}) if scores else self

    @property
    def parts(self) -> dict[str, range]:
        """The lines of each direction of a multilingual test set."""
        return {name: range(*bounds) for name, bounds in self.record["parts"].items()}

    def score(self, metric: str, part: str | None = None) -> "Score":
        """A score with the per-sentence statistics that significance tests resample."""
        from mlsctl.metrics.base import Score

        if metric not in self.values:
            raise MlsctlError(f"There is no metric '{metric}'.", suggest(metric, self.values))
        whole = self.added_scores.get(metric) or Score(
            metric, self.record["scores"][metric]["signature"], self.statistics()[metric]
        )
        return whole.part(self.parts[part]) if part else whole

    def recorded_scores(self) -> dict[str, RecordedScore]:
        return {name: RecordedScore(name, **each) for name, each in self.record["scores"].items()}

    def statistics(self) -> dict[str, "Array"]:
        """Each metric's per-sentence statistics."""
        from safetensors.numpy import load

        return load(self._read_checked(STATISTICS_FILE))

    def lines(self) -> list[Line]:
        _ = self.record
        return [_line(**json.loads(row)) for row in self._read_checked(_LINES_FILE).splitlines()]

    def texts(self) -> list[str]:
        """The translations that were scored, as `text_file` has them."""
        _ = self.record
        return self._read_checked(_TEXT_FILE).decode().split("\n")[:-1]

    def to_json(self) -> dict[str, Any]:
        """`scores` has every score. Each also stands under its own name, unless that is taken."""
        record = self.record
        facts = {
            "key": self.key,
            "split": record["split"],
            "checkpoint": record["checkpoint"],
            "decoding": record["decoding"],
            "reached_limit": self.count_at_limit,
            "overlap": self.run.overlap(record["split"]),
            "scores": self.values,
            "signatures": {name: score["signature"] for name, score in record["scores"].items()}
            | {name: score.signature for name, score in self.added_scores.items()},
        }
        return facts | {name: value for name, value in self.values.items() if name not in facts}

    def write(
        self, description: Mapping[str, Any], lines: Sequence[Line], scores: Mapping[str, "Score"]
    ) -> None:
        """It takes the place of a damaged one under the same key."""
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
        with atomic_write(self.folder) as folder:
            folder.mkdir()
            for name, content in contents.items():
                (folder / name).write_bytes(content)
            hashes = {name: file_sha256(folder / name) for name in contents}
            reached = sum(line.translations[0].reached_limit for line in lines)
            record = {**description, "scores": summary, "reached_limit": reached, "files": hashes}
            record["run_id"] = self.run.record.id
            record["weights_sha256"] = self.run.outcome.weights_sha256
            write_json(folder / _RECORD_FILE, record | {"sha256": record_sha256(record)})
            if self.exists:
                remove_folder(self.folder)

    @property
    def has_statistics(self) -> bool:
        """A published run may keep an evaluation's record alone."""
        others = (STATISTICS_FILE, _TEXT_FILE, _LINES_FILE)
        return any((self.folder / name).exists() for name in others)

    def check_files(self) -> None:
        for name in self.record["files"]:
            self._read_checked(name)

    def can_be_reused(self) -> bool:
        """Otherwise the caller decodes again, so damage gets only a warning."""
        if not self.exists:
            return False
        try:
            self.check_files()
        except DamagedFileError as error:
            log.warning("%s It is made again.", error.cause)
            return False
        return True

    @property
    def remedy(self) -> str:
        """How to make it again once it is damaged or deleted."""
        if not (match := _KEY.fullmatch(self.key)):
            return "Delete its folder."
        words = ["mlsctl", "evaluate", self.run.name, "--split", match[1]]
        words += ["--checkpoint", match[2]] * (match[2] != FINAL)
        for setting, value in settings_in_key(self.key).items():
            words += ["--set", f"{setting}={value}"]
        return f"`{shlex.join(words)}` makes it again."

    @cached_property
    def _unchecked_record(self) -> EvaluationRecord:
        try:
            return read_record(self.folder / _RECORD_FILE, EvaluationRecord)
        except DamagedFileError:
            raise self._damage(_RECORD_FILE) from None

    def _parsed(self, record: EvaluationRecord) -> "DecodingSettings":
        from mlsctl.decoding.settings import DecodingSettings

        try:
            return DecodingSettings.parse(record["decoding"])
        except MlsctlError:
            raise self._damage(_RECORD_FILE) from None

    def _read_checked(self, name: str) -> bytes:
        """A file's content, provided that it still has its recorded hash."""
        path = self.folder / name
        content = path.read_bytes() if path.is_file() else None
        recorded = self._unchecked_record["files"].get(name)
        if content is None or hashlib.sha256(content).hexdigest() != recorded:
            raise self._damage(name)
        return content

    def _damage(self, name: str, fault: str = "is missing or damaged") -> DamagedFileError:
        return DamagedFileError(f"{self.folder / name} {fault}.", self.remedy)

    def _misplacement(self, record: EvaluationRecord) -> str:
        """Why an intact record does not belong in this folder, if it does not."""
        key = f"{record['split']}-{record['checkpoint']}-{record['decoding_label']}"
        if not re.fullmatch(rf"{re.escape(key)}(-\d+)?", self.key):
            return f"is the record of {key}"
        if record.get("run_id", self.run.record.id) != self.run.record.id:
            return f"was made by another run than {self.run.name}"
        # A repeat has the id of its original.
        if len({record.get("weights_sha256"), self.run.outcome.weights_sha256} - {None}) > 1:
            return f"was made with other weights than those of {self.run.name}"
        return ""

    def _has_other_test_set(self, record: EvaluationRecord) -> bool:
        """Release 0.2.0 scored against references without checking their hash."""
        with suppress(MlsctlError, OSError):
            if (dataset := self.run.dataset()).sha256 == self.run.record.data.sha256:
                return split_sha256(dataset, record["split"]) != record["test_set"]
        return False


@dataclass(frozen=True, repr=False)
class EnsembleEvaluation(Evaluation):
    """Of several runs' final models together. The first run keeps it, under all their hashes."""

    others: tuple["Run", ...]

    @property
    def folder(self) -> Path:
        weights = [run.outcome.weights_sha256 for run in (self.run, *self.others)]
        return self.run.folder / "ensembles" / fingerprint(weights)[:12] / self.key

    @property
    def remedy(self) -> str:
        return "Delete its folder, and it is decoded again."


def _line(source: str, reference: str, translations: list[dict[str, Any]]) -> Line:
    return Line(source, reference, [Translation(**fields) for fields in translations])


def _as_bytes(lines: Sequence[str]) -> bytes:
    return "".join(f"{line}\n" for line in lines).encode()
