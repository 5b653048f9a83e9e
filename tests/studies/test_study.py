"""The study format, and the shipped studies against the paper's own tables."""

import pytest

from mlsctl.errors import MlsctlError
from mlsctl.files import shipped_names
from mlsctl.papers.published import load_paper
from mlsctl.studies.grid import changes_from
from mlsctl.studies.study import load_study
from mlsctl.studies.trials import arms_by_dataset, find_corpora, find_trials
from mlsctl.training.settings import format_betas
from mlsctl.workspace import Workspace


@pytest.fixture
def trials(tmp_path):
    def of(study):
        workspace = Workspace(tmp_path / "experiments")
        return find_trials(workspace, study, find_corpora(workspace, study))

    return of


@pytest.fixture
def write(tmp_path):
    def write(text, name="mine.yaml"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)
        return str(tmp_path / name)

    return write


def cell(trial):
    settings = trial.configuration.settings
    row = settings.label + (f" {format_betas(settings.betas)}" if settings.betas else "")
    return trial.corpus.name, row, settings.alpha


def published_cells(number):
    return {
        (column.recipe, row, 0 if row in ("Transformer", "VS") else column.alpha)
        for column in load_paper().tables[number].columns
        for row in column.values
    }


@pytest.mark.parametrize("number", [1, 3, 4, 5, 6])
def test_a_tables_study_trains_its_published_cells_and_no_others(trials, number):
    study = load_study(f"mls-table{number}")
    assert sorted(map(cell, trials(study))) == sorted(published_cells(number))
    assert study.report.tables == (number,)


def test_table_2_needs_its_datasets_and_no_run(trials):
    study = load_study("mls-table2")
    assert trials(study) == []
    assert list(study.grids[0].data) == [each.recipe for each in load_paper().tables[2].columns]


def test_the_paper_trains_each_cell_once_with_the_papers_settings(trials):
    study = load_study("mls-paper")
    found = trials(study)
    assert sorted(map(cell, found)) == sorted(set().union(*map(published_cells, [1, 3, 4, 5, 6])))
    assert {trial.preset for trial in found} == {"base"}
    epochs = {trial.corpus.name: trial.configuration.settings.epochs for trial in found}
    assert epochs.pop("iwslt14-deen") == 20
    assert set(epochs.values()) == {50}
    assert (study.report.tables, study.report.claims) == ((1, 2, 3, 4, 5, 6), True)


@pytest.mark.parametrize("name", shipped_names("studies"))
def test_every_shipped_study_resolves(trials, name):
    assert load_study(name).description
    assert all(trial.error is None for trial in trials(load_study(name)))


def test_on_one_corpus_the_paper_is_fourteen_runs_a_seed_in_order_of_seed(trials):
    changes = changes_from({}, data=["demo"], preset="tiny", seeds=3)
    found = trials(load_study("mls-paper").with_changes(changes))
    assert [each.configuration.settings.seed for each in found] == [1] * 14 + [2] * 14 + [3] * 14
    assert {(each.corpus.name, each.preset) for each in found} == {("demo", "tiny")}


def test_alpha_and_betas_multiply_only_the_variants_that_have_them(trials, write):
    study = write("data: demo\nvariants: [vs, mls, wls]\nalpha: [.1, .2]\nbetas: [1:1:0, [2,1,1]]")
    assert [cell(each)[1:] for each in trials(load_study(study))] == [
        ("VS", 0),
        ("MLS", 0.1),
        ("MLS", 0.2),
        ("WLS 1/2,1/2,0", 0.1),
        ("WLS 1/2,1/4,1/4", 0.1),
        ("WLS 1/2,1/2,0", 0.2),
        ("WLS 1/2,1/4,1/4", 0.2),
    ]


def test_settings_come_from_the_top_then_the_grid_then_the_command_line(trials, write):
    text = """
    data: demo
    variants: MLS
    seeds: [7]
    settings: {epochs: 2, lr: 0.1, dropout: 0.1}
    grids: [{settings: {lr: 0.2, dropout: 0.2}}, {variants: LS}]
    """
    study = load_study(write(text)).with_changes(changes_from({"dropout": "0.3", "alpha": "0.4"}))
    settings = [trial.configuration.settings for trial in trials(study)]
    assert [(s.label, s.seed, s.epochs, s.lr, s.dropout, s.alpha) for s in settings] == [
        ("MLS", 7, 2, 0.2, 0.3, 0.4),
        ("LS", 7, 2, 0.1, 0.3, 0.4),
    ]


def test_a_study_moves_those_it_includes_and_finds_files_beside_itself(trials, write):
    write("extends: demo", "sub/corpus.yaml")
    write("width: 16", "sub/model.yaml")
    write("variants: MLS\nalpha: 0.2\nreport: {tables: 6}", "sub/other.yaml")
    text = "include: [mls-table1, other.yaml]\ndata: corpus.yaml\npreset: model.yaml\nseeds: 2"
    study = load_study(write(text, "sub/mine.yaml"))
    found = trials(study)
    assert len(found) == 10
    assert {(m.corpus.name, m.configuration.settings.width) for m in found} == {("corpus", 16)}
    assert study.report.tables == (1, 6)


def arms_of(trials):
    return {arm.name: arm for arms in arms_by_dataset(trials).values() for arm in arms}


def test_an_arms_own_settings_win_and_another_decoding_is_no_other_run(trials, write):
    write("width: 16", "sub/model.yaml")
    text = """
    data: demo
    settings: {dropout: 0.1, smoothing: mls}
    arms:
      greedy: {decode: {beam: 1}}
      base:
      more: {dropout: 0.3}
      both: {dropout: 0.3, beam: 2}
      narrow: {preset: model.yaml, prepare: {merges: 50}}
    """
    study = load_study(write(text, "sub/mine.yaml")).with_changes(changes_from({"dropout": "0.2"}))
    base, more, narrow = found = trials(study)
    assert [[arm.name for arm in trial.arms] for trial in found] == [
        ["base", "greedy"],
        ["more", "both"],
        ["narrow"],
    ]
    assert list(arms_of(found)) == ["greedy", "base", "more", "both", "narrow"]
    assert [trial.configuration.settings.dropout for trial in found] == [0.2, 0.3, 0.2]
    assert {trial.configuration.settings.label for trial in found} == {"MLS"}
    assert (base.configuration.decoding.beam, more.arms[1].decoding.beam) == (5, 2)
    assert (narrow.configuration.settings.width, narrow.corpus.merges) == (16, 50)
    assert study.report.tables == ()


def test_a_name_that_stands_for_several_settings_gains_them(trials, write):
    study = load_study(write("data: demo\nvariants: [VS, MLS]\nalpha: [0.1, 0.3]"))
    assert list(arms_of(trials(study))) == ["VS", "MLS alpha=0.1", "MLS alpha=0.3"]


def test_a_function_in_a_file_is_found_beside_the_study(write, tmp_path):
    text = "settings: {a: my.py:f}\narms: {mine: {b: lib/my.py:g, c: package.module:h}}"
    [grid] = load_study(write(text, "sub/mine.yaml")).grids
    assert grid.settings == {"a": f"{tmp_path}/sub/my.py:f"}
    assert grid.arms["mine"] == {"b": f"{tmp_path}/sub/lib/my.py:g", "c": "package.module:h"}


TWO_ARMS = "data: demo\narms: {a: {}, b: {dropout: 0.3}}\n"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("data: demo", "has no variants"),
        ("data: demo\narms: {a: {dropuot: 0.3}}", "arm 'a': Unknown setting 'dropuot'"),
        ("data: demo\narms: {a: {prepare: {merge: 9}}}", "arm 'a': 'merge' is not"),
        ("data: demo\narms: {a: {prepare: {merges: x}}}", "arm 'a': The setting 'merges'"),
        ("data: demo\narms: {a: {decode: {dropout: 0}}}", "'dropout' is not a setting of decoding"),
        ("data: demo\narms: {a: {decode: greedy}}", "'decode' should hold settings"),
        ("data: demo\narms: {a: {seed: 2}}", "arm 'a' sets 'seed'"),
        ("data: demo\narms: {a: {}, b: {decode: {beam: 5}}}", "'a' and 'b' are the same"),
        ("data: demo\nvariants: MLS\narms: {b: {smoothing: mls}}", "'MLS' and 'b' are the same"),
        ("data: multi30k-deen\narms: {a: {}, b: {prepare: {merges: 4000}}}", "are the same"),
        ("variants: MLS\nsettings: {vocab: separate}", "variants choose 'vocab'"),
        (TWO_ARMS + "baseline: c", "baseline 'c' is not one of the arms"),
        (TWO_ARMS + "margin: -1", "margin"),
        (TWO_ARMS + "tests: [test, test]", "'test' is there twice"),
        (TWO_ARMS + "looks: [4, 8]\nseeds: 4", "both `looks` and seeds"),
        (TWO_ARMS + "looks: [8, 4]", "must be increasing"),
        (TWO_ARMS + "looks: [1, 4]", "at one seed"),
        ("data: demo\nvariants: MLS\nlooks: [2, 4]", "need an arm to test"),
        ("variant: MLS", "Did you mean 'variants'"),
        ("variants: [MSL]", "one of Transformer, VS, LS, LS\\+VS, WLS, MLS"),
        ("variants: MLS\nalpha: [0.1, 1]", "alpha.1"),
        ("variants: WLS\nbetas: [1/2, 1/2, 0]", "three weights"),
        ("variants: MLS\nseeds: 0", "number of seeds"),
        ("variants: MLS\nsettings: {seed: 2}", "the study's `seeds`"),
        ("variants: MLS\nreport: {tables: 7}", "report.tables"),
        ("variants: MLS\nreport: {metric: blue}", "one of bleu"),
        ("include: mine.yaml", "includes itself"),
        ("include: mls-tabel1", "Did you mean 'mls-table1'"),
        ("include: mls-table1\nalpha: 0.3", "'alpha' belongs to no grid"),
        ("variants: MLS\ndata: dmeo", "Did you mean 'demo'"),
        ("variants: MLS\ndata: demo\nsettings: {epoch: 1}", "Did you mean 'epochs'"),
        ("variants: [MLS, VS]\ndata: demo\nseeds: 9000", "18,000 cells"),
        ("variants: MLS\ndata: demo\ngrids: [{}, {settings: {precision: bf16}}]", "'precision'"),
        ("variants: MLS\ndata: demo\ngrids: [{}, {settings: {snapshots: 2}}]", "'snapshots'"),
        (
            "variants: MLS\ndata: demo\ngrids: [{diagnose: true}, {diagnose: {beams: 2}}]",
            "two ways",
        ),
    ],
)
def test_a_mistake_is_explained(trials, write, text, message):
    with pytest.raises(MlsctlError, match=message):
        trials(load_study(write(text)))
