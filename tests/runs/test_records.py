import math

import pytest

from mlsctl.errors import DamagedFileError
from mlsctl.files import read_json, write_json
from mlsctl.runs.records import EvaluationRecord, Outcome, RunRecord, read_record
from tests.compatibility.formats import FORMATS

RUN = FORMATS[0] / "workspace" / "runs" / "ls"


@pytest.mark.parametrize(
    "fields",
    [{"epochs": "3"}, {"epochs": True}, {"training_seconds": math.nan}, {"status": ""}, {"new": 1}],
)
def test_a_wrong_value_is_refused_and_never_converted(tmp_path, fields):
    write_json(tmp_path / "outcome.json", fields)
    with pytest.raises(DamagedFileError, match=r"outcome\.json is damaged"):
        read_record(tmp_path / "outcome.json", Outcome)


def test_what_is_hashed_or_shown_keeps_its_order_and_types():
    settings = read_record(RUN / "run.json", RunRecord).settings
    assert repr(settings) == repr(read_json(RUN / "run.json")["settings"])
    path = min(RUN.glob("evaluations/*/evaluation.json"))
    assert repr(read_record(path, EvaluationRecord)) == repr(read_json(path))
