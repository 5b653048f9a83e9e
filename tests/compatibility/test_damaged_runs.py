"""Whatever happens to one run's files, the others are still listed and reported."""

import json
import math
from contextlib import contextmanager
from itertools import islice

import pytest

from mlsctl.errors import DamagedFileError, MlsctlError
from mlsctl.files import FORMAT_VERSION
from mlsctl.reports.page.provenance import provenance
from mlsctl.reports.page.results import sentences
from mlsctl.reports.report import build_report, own_tables
from mlsctl.reports.selection import select
from mlsctl.runs.diagnosis.records import Sweep
from mlsctl.runs.records import Environment, EvaluationRecord, Outcome, RunRecord, read_record
from mlsctl.runs.store import Run
from mlsctl.runs.verification import verify

SWEEP = "diagnostics/sweep-valid.json"
SCHEMAS = {
    "run.json": RunRecord,
    "outcome.json": Outcome,
    "environment.json": Environment,
    "evaluations/test*/evaluation.json": EvaluationRecord,
    SWEEP: Sweep,
}
OTHERS = ["metrics.jsonl", "model.safetensors", "evaluations/test*/hypotheses.txt"]
OTHERS += ["evaluations/test*/hypotheses.jsonl", "evaluations/test*/statistics.safetensors"]


@contextmanager
def replaced(path, content):
    original = path.read_bytes()
    path.unlink()
    if content is not None:
        path.write_bytes(content)
    yield
    path.write_bytes(original)


def assert_others_are_unharmed(cli):
    assert "mls" in [run["name"] for run in cli("runs", "--json").json]
    assert "mls" in cli("runs").out
    selection = select(cli.workspace)
    try:
        built = build_report(selection, [2, 3, 6], claims=True)
    except MlsctlError as error:  # No verdict may rest on fewer seeds than were diagnosed.
        assert SWEEP in error.cause
        built = build_report(selection, [2, 3, 6])
    report = json.dumps(built.to_json(), allow_nan=False)
    assert '"name": "mls", "seed": 1, "status": "finished"' in report
    assert "mls" in provenance(selection).body
    found = sentences(own_tables(selection))
    assert found is None or "MLS" in found.body


@pytest.mark.parametrize("name", [*SCHEMAS, *OTHERS])
def test_a_file_is_cut_emptied_replaced_or_lost(released, name):
    path = released.file(f"runs/ls/{name}")
    half = path.read_bytes()[: path.stat().st_size // 2]
    newer = b'{"format": %d}' % (FORMAT_VERSION + 1)
    for content in (half, b"", b"[1]", None, *[newer] * (".json" in name)):
        with replaced(path, content):
            assert_others_are_unharmed(released)
            assert name == SWEEP or not verify(Run(released.workspace, "ls")).passed, content


def with_one_wrong_value(record, depth=2):
    """Inside a nested object, the first few keys stand for the rest."""
    for key, value in islice(record.items(), None if depth == 2 else 5):
        yield record | {key: [None] if isinstance(value, str) else "text"}
        if isinstance(value, float):
            yield record | {key: math.nan}
        if isinstance(value, dict) and depth:
            yield from (record | {key: inner} for inner in with_one_wrong_value(value, depth - 1))


@pytest.mark.slow
@pytest.mark.parametrize(("name", "schema"), SCHEMAS.items())
def test_a_value_has_the_wrong_type(released, name, schema):
    """Either the file counts as damaged, which the test above covers, or the value does no harm."""
    path = released.file(f"runs/ls/{name}")
    for record in with_one_wrong_value(json.loads(path.read_bytes())):
        with replaced(path, json.dumps(record).encode()):
            try:
                read_record(path, schema)
            except DamagedFileError as error:
                assert str(path) in error.cause
            else:
                assert_others_are_unharmed(released)


def test_a_log_has_values_of_the_wrong_type(released):
    path = released.file("runs/ls/metrics.jsonl")
    rows = [json.loads(line) for line in path.read_text().splitlines()]
    for key in ("epoch", "update", "nll"):
        with replaced(path, "".join(json.dumps(row | {key: "x"}) + "\n" for row in rows).encode()):
            assert_others_are_unharmed(released)
