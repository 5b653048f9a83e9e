import csv
import io
import shutil
import subprocess
from unittest import mock

import pytest
from sacrebleu.metrics import BLEU, CHRF

from mlsctl.analysis.comparison import Experiment
from mlsctl.api.comparison import compare, score
from mlsctl.errors import MlsctlError
from mlsctl.metrics.base import Score
from tests.analysis.test_experiment import METRIC, PAIRED, arm, multi30k
from tests.reports import fabrication
from tests.reports.fabrication import LS, LS_VS, MLS, outputs, references

ARMS = "base=*-ls+vs*", "mls=*-mls*"


@pytest.fixture
def runs(lab):
    return lab.seeds(LS_VS, 0.4), lab.seeds(MLS, 0.2)


@pytest.fixture
def files(tmp_path, monkeypatch):
    """Three seeds of two systems."""
    monkeypatch.chdir(tmp_path)
    (tmp_path / "ref.en").write_text("\n".join(references("test")) + "\n")
    for name, errors in (("a", 0.4), ("b", 0.3)):
        for seed in (1, 2, 10):
            lines = [each.text for each in outputs("test", errors, seed)[0]]
            (tmp_path / f"{name}{seed}.en").write_text("\n".join(lines) + "\n")
    return "score", "--ref", "ref.en"


def main_test(result):
    found = result.json
    wanted = found["metrics"][0], found["test_sets"][-1]
    return next(c for c in found["comparisons"] if (c["metric"], c["test_set"]) == wanted)


def test_the_known_paired_values_come_through_the_command(cli, lab):
    for name, seeds in multi30k().items():
        for seed, rows in enumerate(seeds, 1):
            translations, scores = outputs("test", 0.3, seed)
            stored = translations, scores | {METRIC: Score(METRIC, "", rows)}
            with mock.patch.object(fabrication, "outputs", return_value=stored):
                lab.run(LS_VS, name=f"{name}-{seed}", seed=seed)
    for baseline, other, interval, p_value in PAIRED:
        arms = f"a={baseline}-?", f"b={other}-?"
        found = main_test(cli("compare", *arms, "--metric", METRIC, "--json"))
        assert found["interval"] == pytest.approx(interval, abs=1e-3)
        assert found["p_value"] == pytest.approx(p_value, abs=1e-4)


def test_arms_get_a_verdict_in_80_columns(cli, runs):
    found = main_test(cli("compare", *ARMS, "--json"))
    means = [sum(run.reported().values["bleu"] for run in seeds) / 3 for seeds in runs]
    assert found["difference"] == pytest.approx(means[1] - means[0])
    described = [found[key] for key in ("arm", "baseline", "metric", "seeds", "paired", "verdict")]
    assert described == ["mls", "base", "bleu", 3, True, "better"]

    out = cli("compare", *ARMS).out
    row = next(line for line in out.splitlines() if line.startswith("mls"))
    assert f"{means[1]:.2f} ± " in row
    assert row.endswith("better")
    assert all(len(line) <= 80 for line in out.splitlines() if "nrefs:" not in line)
    assert "smoothing  ls" in out
    assert out == f"{compare({'base': runs[0], 'mls': '*-mls*'}, workspace=cli.workspace.root)}\n"


def test_by_where_and_a_repeated_name_make_the_same_arms(cli, lab, runs):
    lab.seeds(MLS, 0.3, count=2, dropout=0.25)
    dropout = runs[0][0].settings.dropout
    expected = main_test(cli("compare", *ARMS, "--where", f"dropout={dropout}", "--json"))
    by = "--by", "smoothing", "--baseline", "ls", "--where", f"dropout={dropout}"
    joined = ARMS[0], *(f"mls={run.name}" for run in runs[1]), f"mls={runs[1][0].name}"
    for arguments in (by, joined):
        assert main_test(cli("compare", *arguments, "--json"))["p_value"] == expected["p_value"]


def test_a_number_names_the_baseline_however_it_is_written(cli, lab):
    lab.seeds(MLS, 0.3, count=2, dropout=0.1), lab.seeds(MLS, 0.2, count=2, dropout=0.25)
    found = cli("compare", "--by", "dropout", "--baseline", ".250", "--json").json
    assert found["baseline"]["name"] == "0.25"
    refusal = cli.refuses("compare", "--by", "dropout,smoothing", "--baseline", "0.1")
    assert "'0.1, mls', '0.25, mls'" in refusal


def test_a_wide_table_keeps_p_beside_its_difference(cli, runs):
    for length in range(10, 40, 4):
        arms = ARMS[0], f"{'m' * length}=*-mls*", "--split", "test", "--split", "valid"
        latex = cli("compare", *arms, "--format", "latex").out
        assert latex.count(r"$\Delta$ & p") == 2


def test_other_shapes_are_not_paired(cli, lab):
    lab.seeds(LS_VS, 0.4), lab.seeds(LS, 0.2)
    assert not main_test(cli("compare", "--by", "vocab", "--json"))["paired"]
    assert "Welch" in cli("compare", "--by", "vocab").out


def test_test_sets_that_overlap_are_not_joined():
    def experiment(parts):
        seeds = arm("a", multi30k()["ls"], parts=parts)
        for name, lines in parts.items():
            first = seeds.on(name)[0]
            first.sources = first.references = first.translations = [*map(str, range(1000)[lines])]
        return Experiment([seeds], list(parts), [METRIC])

    assert experiment({"a": slice(500), "b": slice(490, None)}).columns == ["a", "b", "all"]
    with pytest.raises(MlsctlError, match="'a' and 'part' share 100 sentence pairs"):
        experiment({"a": slice(None), "part": slice(100)})


def test_a_copy_of_a_file_is_not_another_seed(cli, files, tmp_path):
    text = "".join(f"This is line {number}.\n" for number in range(100))
    for name in ("ref.en", "c1.en", "c2.en"):
        (tmp_path / name).write_text(text)
    assert "c1.en and c2.en have the same translations" in cli.refuses(*files, "--hyp", "c=c?.en")


def test_several_test_sets_are_joined(cli, runs):
    asked = "compare", *ARMS, "--split", "test", "--split", "valid"
    found = cli(*asked, "--json").json
    assert found["test_sets"] == ["test", "valid", "all"]
    [joined] = [s for s in found["arms"][1]["scores"] if s["test_set"] == "all"][:1]
    lines = [line for split in ("test", "valid") for line in runs[1][0].reported(split).lines()]
    texts = [line.translations[0].text for line in lines], [[line.reference for line in lines]]
    assert joined["values"][0] == pytest.approx(BLEU().corpus_score(*texts).score)
    rows = list(csv.DictReader(io.StringIO(cli(*asked, "--format", "csv").out)))
    assert (len(rows), float(rows[8]["value"])) == (12, joined["mean"])


def test_seeds_that_differ_only_in_reaching_the_limit_are_one_arm(cli, lab):
    for seed in (1, 2):
        lab.run(LS_VS, seed=seed, max_len_b=20, cut=seed - 1), lab.run(MLS, seed=seed, max_len_b=20)
    assert "length limit: base 1 of 120; otherwise 0" in cli("compare", *ARMS).out


def test_bad_arms_are_refused_by_their_cause(cli, lab, runs):
    lab.run(LS, name="broken", status="failed"), lab.run(LS, name="far", source="other")
    for arguments, message in [
        ([ARMS[0], "new=*rdrop*"], "In the arm 'new': No run matches '*rdrop*'"),
        (["both=demo*", "far"], "'both' mixes settings"),
        ([*ARMS, "x=broken"], "broken (failed)"),
        ([*ARMS, "x=far"], "different 'test' sets"),
        ([*ARMS, "--baseline", "old"], "'old' is not one of the arms"),
        ([*ARMS, "again=*-s1-*"], "is in two arms"),
        ([*ARMS, "--where", "seed=9"], "No run of the arm 'base' has seed=9"),
        ([*ARMS, "--margin", "-1"], "margin must be a positive number"),
        ([*ARMS, "--metric", "blue"], "Did you mean 'bleu'?"),
        ([*ARMS, "--split", "tset"], "Did you mean 'test'?"),
        (["--by", "dropuot"], "Did you mean 'dropout'?"),
        (["--by", "lr"], "there is one arm"),
    ]:
        assert message in cli.refuses("compare", *arguments)


def test_files_of_seeds_are_tested_over_seeds_as_runs_are(cli, lab, files):
    for seed in (1, 2, 10):
        lab.run(LS_VS, 0.4, seed=seed), lab.run(MLS, 0.3, seed=seed)
    arms = "--hyp", "old=a*.en", "--hyp", "new=b*.en"
    welch, paired = (cli(*files, *arms, *more, "--json") for more in ([], ["--paired"]))
    assert (main_test(welch)["test"], main_test(welch)["seeds"]) == ("welch-seeds-and-test-set", 3)
    assert paired.json["arms"][0]["members"] == ["a1.en", "a2.en", "a10.en"]
    expected = main_test(cli("compare", *ARMS, "--json"))
    assert main_test(paired)["p_value"] == pytest.approx(expected["p_value"])
    assert "new has 2" in cli.refuses(*files, *arms[:3], "new=b?.en", "--paired")
    assert "No file matches 'c*'" in cli.refuses(*files, *arms[:3], "new=c*")


def test_a_file_is_a_file_whatever_its_name_holds(cli, files, tmp_path):
    shutil.copy("b1.en", "x=a*.en")
    found = cli(*files, "--hyp", "a1.en", "--hyp", "x=a*.en", "--json").json
    assert [system["name"] for system in found["systems"]] == ["a1.en", "x=a*.en"]
    found = cli(*files, "--hyp", "lr=1=a1.en", "--hyp", "new=x=a*.en", "--json").json
    assert [arm["members"] for arm in found["arms"]] == [["a1.en"], ["x=a*.en"]]
    assert found["arms"][0]["name"] == "lr=1"
    assert "overwrite" in cli.refuses(*files, "--hyp", "a1.en", "--output", tmp_path / "ref.en")


def test_examples_are_the_sentences_that_differ_most(files):
    table = score({"old": "a*.en", "new": "b*.en"}, ["ref.en"], examples=2)

    def mean(errors, line):
        texts = (outputs("test", errors, seed)[0][line].text for seed in (1, 2, 10))
        return sum(CHRF().sentence_score(t, [references("test")[line]]).score for t in texts) / 3

    order = sorted(range(60), key=lambda line: mean(0.4, line) - mean(0.3, line))
    found = table.to_json()["examples"]
    assert [each["line"] - 1 for each in found] == [*order[:2], *order[:-3:-1]]
    for form, marked in [("text", "[wrong"), ("markdown", "**wrong"), ("html", "<mark>wrong")]:
        assert marked in table.render(form)


def test_names_and_captions_stay_text(files):
    table = score({"<b>": "a1.en", "&": "b1.en"}, ["ref.en"], lowercase=True, caption="<i>Ours.")
    for page in (table.render("html"), table._repr_html_()):
        assert ">&lt;i&gt;Ours. Scores are lower-cased.</h" in page
        assert "<b>" not in page


def test_a_string_is_not_taken_for_a_list():
    for call in (lambda: score("a.en", ["r"]), lambda: compare("ab"), lambda: compare(splits="x")):
        with pytest.raises(MlsctlError, match="must be a list"):
            call()


def test_what_is_no_file_or_run_is_refused(tmp_path):
    with pytest.raises(MlsctlError, match="A list is not the path of a file"):
        score([["A dog."]], [["A dog."]])
    with pytest.raises(MlsctlError, match="None is not a run"):
        compare({"a": None}, workspace=tmp_path)


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex and booktabs")
def test_latex_compiles_and_fits_the_page(cli, runs, tmp_path):
    asked = "compare", ARMS[0], "[α_1] & 5%=*-mls*", "--caption", "100% of $x_1$"
    cli(*asked, "--output", tmp_path / "one.tex", "--examples", 1)
    cli(*asked, "--output", tmp_path / "two.tex", "--split", "test", "--split", "valid")
    cli("compare", runs[0][0].name, runs[1][0].name, "--output", tmp_path / "three.tex")
    (tmp_path / "paper.tex").write_text(
        r"\documentclass{article}\usepackage[margin=2.5cm]{geometry}\usepackage{booktabs}"
        r"\begin{document}\input{one}\input{two}\input{three}\end{document}"
    )
    command = ["pdflatex", "-interaction=nonstopmode", "-halt-on-error", "paper.tex"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout[-2000:]
    assert "Overfull" not in done.stdout


def test_the_presets_own_settings_are_the_baseline_whichever_run_is_older(cli, lab):
    lab.seeds(MLS, 0.2), lab.seeds(LS_VS, 0.4)
    assert cli("compare", "--by", "smoothing", "--json").json["baseline"]["name"] == "ls"
    lab.seeds(LS_VS, 0.3, activation="gelu")
    [own] = cli("report", "--json").json["experiments"]
    assert own["baseline"]["name"] == "relu, LS+VS α=0.1"


def test_models_that_learned_nothing_are_not_equivalent(cli, lab):
    lab.seeds(LS_VS, 1.0), lab.seeds(MLS, 1.0)
    result = cli("compare", *ARMS, "--margin", 5, "--json")
    assert max(map(abs, main_test(result)["interval"])) < 5
    assert main_test(result)["verdict"] == "inconclusive"
    assert "below 1 BLEU" in result.json["arms"][1]["sample_size"]["text"]


@pytest.mark.parametrize("form", ["text", "latex"])
def test_an_equivalent_arm_is_given_the_interval_that_decided_it(lab, form):
    lab.seeds(LS_VS, 0.3), lab.seeds(MLS, 0.31)
    table = compare(ARMS, margin=30, workspace=lab.workspace)
    [effect] = table.main_effects
    assert effect.verdict == "equivalent"
    low, high = effect.comparison.equivalence_interval
    assert high < effect.comparison.interval[1]
    assert f"{low:+.2f}, {high:+.2f}] at 90" in " ".join(table.render(form).split())
