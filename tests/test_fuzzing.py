"""Whatever our parsers are given, they return a value or raise our own error.

The tests of formats, archives, dictionaries, betas and YAML fuzz theirs too.
"""

from contextlib import suppress

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mlsctl.analysis.selection import parse_where
from mlsctl.data.dataset import open_dataset
from mlsctl.data.indexed import IndexedFile, write_indexed
from mlsctl.data.readers.parallel import read_pairs
from mlsctl.data.readers.source import ReadOptions, Source
from mlsctl.data.recipe import Recipe, load_recipe
from mlsctl.errors import MlsctlError
from mlsctl.metrics.systems.files import read_text_file
from mlsctl.metrics.systems.logs import parse_generate_log
from mlsctl.runs.plan import plan_run
from mlsctl.settings import parse_assignments
from mlsctl.studies.grid import RunGrid, changes_from
from mlsctl.studies.study import load_study
from mlsctl.training.settings import GROUPS


def made_of(*pieces, most=12):
    return st.lists(st.sampled_from(pieces), max_size=most).map("".join)


MARKUP = made_of(
    *("<seg>", '<seg id="1">', "<seg id=2/>", "</seg>", "<SEG ", "<doc docid='", "<src>", ">", "<"),
    *("<!--", "-->", "<!ENTITY", "<![CDATA[", "]]>", "<talkid>", "<url>", "<title>", "</title>"),
    *("&amp;", "&#10;", "&#13;", "&#0;", "&#xD800;", "&#9999999;", "&#x", "é", " ", "\n", "\r"),
)


@pytest.mark.parametrize("kind", ["auto", "sgm", "iwslt-tags"])
@given(first=MARKUP, second=st.none() | MARKUP, around=st.sampled_from(["{}", "<seg>{}</seg>"]))
def test_markup(kind, first, second, around):
    sources = [Source.of_lines("a", [around.format(text)]) for text in (first, second or first)]
    with suppress(MlsctlError):
        for pair in read_pairs(sources, "de", "en", ReadOptions(format=kind)):
            assert b"\n" not in "".join(pair).encode()


NUMBERS = ["0", "1", "-1", "-0.5", "nan", "-inf", "1e999", "-1e999", "1e-320", "9" * 5000, "٣", "²"]
ENTRIES = st.tuples(
    st.sampled_from(["H-", "P-", "T-", "S-", ""]),
    st.sampled_from(["0", "0", "1", "00", "٠", "999999999", "9" * 5000, ""]),
    made_of("\t", "\t-1", " ", "a", "a@@ ", *NUMBERS, most=5),
).map("".join)


@given(lines=st.lists(ENTRIES, max_size=6))
def test_generate_logs(tmp_path_factory, lines):
    with suppress(MlsctlError):
        log = parse_generate_log(lines, "log")
        assert all(0 <= value <= 1 for row in log.confidences or [] for value in row)
    path = tmp_path_factory.getbasetemp() / "fuzzed-log"
    path.write_text("\n".join(["H-0\t-1\ta", *lines]), encoding="utf-8")
    with suppress(MlsctlError):
        assert read_text_file(Source.of_file(path), "systems").lines[0] == "a"


@given(
    suffix=st.sampled_from([".idx", ".bin"]),
    place=st.integers(0, 62),
    removed=st.sampled_from([0, 1, 4, 8, 99]),
    noise=st.sampled_from([b"", b"\xff" * 4, b"\xff" * 8, b"\0" * 7 + b"\x80"])
    | st.binary(max_size=8),
)
def test_indexed_files(tmp_path_factory, suffix, place, removed, noise):
    prefix = tmp_path_factory.getbasetemp() / "fuzzed-ids"
    write_indexed(prefix, [np.array([5, 6, 2, 2, 7, 2])], np.array([3, 1, 2]), 8)
    data = prefix.with_suffix(suffix).read_bytes()
    prefix.with_suffix(suffix).write_bytes(data[:place] + noise + data[place + removed :])
    with suppress(MlsctlError):
        ids = IndexedFile(prefix)
        assert [len(ids[at]) for at in range(len(ids))] == ids.lengths.tolist()


# "\udcff" is how Python passes on an argument that is not UTF-8.
WORDS = ["", "null", "true", "wls", "none", "demo", "en", "a", "\udcff", "~a", "../", "1/2,1/2,0"]
SCALARS = st.sampled_from(NUMBERS + WORDS)
VALUES = st.one_of(
    SCALARS,
    st.builds(str.format, st.sampled_from(["[{}]", "[[{}], null]", "{{{0}: {0}}}"]), SCALARS),
    made_of(*"[]{}:,/'\"&*!= ", *NUMBERS, *WORDS, most=6),
)


def assignments(*models):
    keys = [field.alias or name for model in models for name, field in model.model_fields.items()]
    endings = st.sampled_from(["", "", "", ".a", ".en", ".train", ".columns", ".encoding", "."])
    one = st.builds("{}{}={}".format, st.sampled_from(keys), endings, VALUES)
    return st.lists(one, min_size=1, max_size=2)


@given(words=assignments(*GROUPS))
def test_set_for_training(_prepared_once, words):
    workspace = _prepared_once.workspace
    with suppress(MlsctlError):
        plan = plan_run(workspace, open_dataset(workspace, None), parse_assignments(words))
        assert plan.settings.parse(plan.settings.model_dump(mode="json")) == plan.settings
    with suppress(MlsctlError):
        assert callable(parse_where(words))


@given(words=assignments(Recipe))
def test_set_for_preparing(words):
    with suppress(MlsctlError):
        assert isinstance(load_recipe("demo", parse_assignments(words)), Recipe)


@given(words=assignments(RunGrid))
def test_set_for_a_study(words):
    with suppress(MlsctlError):
        assert load_study("demo").with_changes(changes_from(parse_assignments(words))).grids
