import statistics
from collections import Counter

import pytest
import sacrebleu

from mlsctl.cli import output
from mlsctl.metrics.significance import compare
from mlsctl.reports.selection import select
from tests.reports.fabrication import (
    LS,
    LS_VS,
    MLS,
    SENTENCES,
    TRANSFORMER,
    VS,
    WLS,
    cells,
    only_column,
    references,
    table,
)


def bleu(run, split="test", lines=slice(None)):
    hypotheses = run.reported(split).text_file.read_text().splitlines()
    return sacrebleu.corpus_bleu(hypotheses[lines], [references(split)[lines]]).score


def test_a_cell_is_the_runs_score_and_its_test_names_what_it_compared(cli, lab):
    baseline, masked = lab.run(LS_VS, 0.4), lab.run(MLS, 0.2)

    found = cells(only_column(table(cli, 3)))

    assert list(found) == ["Transformer", "VS", "LS", "LS+VS", "MLS"]
    assert found["LS+VS"]["bleu_compound"] == pytest.approx(bleu(baseline))
    assert found["LS+VS"]["comparison"] is None
    assert found["VS"]["status"] == "not run"
    test = found["MLS"]["comparison"]
    expected = compare(*([run.reported().score("bleu_compound")] for run in (baseline, masked)))
    assert test["difference"] == pytest.approx(bleu(masked) - bleu(baseline))
    assert (test["p_value"], tuple(test["interval"])) == (expected.p_value, expected.interval)
    named = [test[key] for key in ("metric", "test", "baseline", "test_set", "seeds")]
    assert named == ["bleu_compound", "randomisation", "LS+VS", "demo/test", 1]


def test_one_seed_gets_a_dagger_and_no_star(cli, lab):
    lab.run(LS_VS, 0.4)
    masked = lab.run(MLS, 0.2)

    test = cells(only_column(table(cli, 3)))["MLS"]["comparison"]

    assert test["p_value"] < 0.01
    assert (test["stars"], test["verdict"]) == ("", "inconclusive")
    assert f"{bleu(masked):.2f}†\n" in cli("report", "--table", 3).out


def test_seeds_give_mean_deviation_and_stars_and_are_paired_within_a_vocabulary(cli, lab):
    lab.seeds(LS_VS, 0.5), lab.seeds(LS, 0.5)
    scores = [bleu(run) for run in lab.seeds(MLS, 0.2)]

    found, text = cells(only_column(table(cli, 3))), cli("report", "--table", 3).out

    assert f"{statistics.mean(scores):.2f} ± {statistics.stdev(scores):.2f} (3)**\n" in text
    assert [found[row]["comparison"]["paired"] for row in ("MLS", "LS")] == [True, False]
    printed = [0.33, 0.29, 0.48, 0.45, 0.47, 0.16, 0.19, 0.32, 0.29, 0.04, 0.28, 0.33, 0.46]
    assert found["MLS"]["comparison"]["paper_effect"] == round(statistics.mean(printed), 2)


def test_several_test_sets_get_a_column_each_and_one_for_all(cli, lab):
    lab.run(LS_VS)
    run, splits = lab.run(MLS, 0.2), ("test", "valid")

    columns = table(cli, 3, "--split=test", "--split=valid")["blocks"][0]["columns"]

    outputs = [line for split in splits for line in run.reported(split).texts()]
    joined = sacrebleu.corpus_bleu(outputs, [[*references("test"), *references("valid")]]).score
    assert [column["split"] for column in columns] == [*splits, "all"]
    assert [cells(column)["MLS"]["bleu_compound"] for column in columns] == pytest.approx(
        [bleu(run), bleu(run, "valid"), joined]
    )


def test_scores_of_two_signatures_are_not_tested_and_a_note_says_why(cli, lab):
    lab.run(LS_VS), lab.run(MLS, 0.1, signature="|newer:yes")
    found = table(cli, 3)
    assert cells(only_column(found))["MLS"]["comparison"] is None
    assert any(note.startswith("MLS is not tested") for note in found["notes"])


def test_a_score_that_lost_its_statistics_is_shown_and_not_tested(cli, lab):
    lab.run(LS_VS)
    run = lab.run(MLS, 0.1)
    (run.reported().folder / "statistics.safetensors").unlink()
    cell = cells(only_column(table(cli, 3)))["MLS"]
    assert (cell["bleu_compound"], cell["comparison"]) == (pytest.approx(bleu(run)), None)


def test_holm_counts_every_comparison_of_the_table(cli, lab):
    lab.run(LS_VS, 0.3), lab.run(LS_VS, 0.3, alpha=0.3)
    lab.run(MLS, 0.1), lab.run(MLS, 0.29, alpha=0.3), lab.run(LS, 0.31)

    tests = [
        cell["comparison"]
        for block in table(cli, 3)["blocks"]
        for cell in block["columns"][0]["cells"]
        if cell["comparison"]
    ]

    smallest = min(tests, key=lambda test: test["p_value"])
    assert len(tests) == 3
    assert smallest["p_holm"] == pytest.approx(3 * smallest["p_value"])


def test_each_alpha_has_a_block_and_unsmoothed_rows_serve_all(cli, lab):
    plain = lab.run(TRANSFORMER)
    lab.run(LS_VS, alpha=0.1), lab.run(MLS, alpha=0.3)

    first, second = table(cli, 3)["blocks"]

    assert (first["alpha"], second["alpha"]) == (0.1, 0.3)
    for block in (first, second):
        assert cells(block["columns"][0])["Transformer"]["runs"][0]["name"] == plain.name
    assert cells(second["columns"][0])["MLS"]["comparison"] is None


def test_runs_with_other_settings_are_never_compared(cli, lab):
    lab.run(LS_VS), lab.run(MLS, dropout=0.2)

    first, second = table(cli, 3)["blocks"]

    assert (first["settings"], second["settings"]) == ({}, {"dropout": 0.2})
    assert "dropout=0.2" in second["title"]
    assert cells(second["columns"][0])["MLS"]["comparison"] is None


def test_datasets_with_one_preset_stand_side_by_side_though_a_recipe_adjusts_it(cli, lab):
    lab.dataset("talks", training={"demo": {"epochs": 2}})
    lab.dataset("news")
    lab.run(LS_VS), lab.run(LS_VS, data="talks"), lab.run(LS_VS, data="news", epochs=3)

    together, apart = table(cli, 3)["blocks"]

    assert [column["data"] for column in together["columns"]] == ["demo", "talks"]
    assert [column["data"] for column in apart["columns"]] == ["news"]


@pytest.mark.parametrize("other", [{"beam": 1}, {"source": "other"}])
def test_no_column_mixes_decodings_or_test_sets(cli, lab, other):
    lab.run(LS_VS), lab.run(MLS, 0.1, **other)

    found = table(cli, 3)

    first, second = found["blocks"][0]["columns"]
    assert first["title"] != second["title"]
    assert [cells(first)[row]["status"] for row in ("LS+VS", "MLS")] == ["finished", "n/a"]
    assert [cells(second)[row]["status"] for row in ("LS+VS", "MLS")] == ["n/a", "finished"]
    assert cells(second)["MLS"]["comparison"] is None
    assert not [command for command in found["commands"] if "--smoothing mls" in command]


def test_two_runs_of_one_identity_count_once_and_the_better_is_not_picked(cli, lab):
    lab.run(MLS, name="crashed", status="failed")
    first = lab.run(MLS, 0.4, name="first")
    lab.run(MLS, 0.1, name="again")

    cell = cells(only_column(table(cli, 3)))["MLS"]

    assert [run["name"] for run in cell["runs"]] == ["first"]
    assert cell["bleu_compound"] == pytest.approx(bleu(first))
    assert any(note.startswith("again is left out") for note in table(cli, 3)["notes"])


@pytest.mark.parametrize("part", [["--table", 3], ["--table", 6], ["--claims"]])
def test_a_decoding_that_all_columns_share_is_not_in_their_names(cli, lab, part):
    lab.multilingual("several-languages")
    for variant in (LS_VS, MLS):
        lab.run(variant, data="several-languages", beam=4, length_penalty=0.6)

    lines = cli("report", *part).out.splitlines()

    assert sum("beam4-length_penalty0.6" in line for line in lines) == 1
    assert all(len(line) <= 80 for line in lines if "nrefs" not in line)


def test_claims_that_are_too_wide_are_folded_and_lose_no_word(cli, lab, monkeypatch):
    lab.multilingual("several-languages")
    for variant in (LS_VS, MLS):
        lab.run(variant, data="several-languages")

    def words(width):
        monkeypatch.setattr(output.stdout, "width", width)
        text = cli("report", "--claims").out
        return max(map(len, text.splitlines())), Counter(text.replace("─", "").split())

    (widest, folded), (_, whole) = words(68), words(200)
    assert widest <= 68
    assert folded == whole


def test_datasets_that_were_decoded_differently_say_so_in_their_columns(cli, lab):
    lab.dataset("news")
    lab.run(MLS), lab.run(MLS, data="news", beam=4)

    [block] = table(cli, 3)["blocks"]

    assert "beam4" not in block["title"]
    assert ["beam4" in column["title"] for column in block["columns"]] == [False, True]


def test_failed_and_unfinished_runs_are_shown_as_such(cli, lab):
    lab.run(LS_VS), lab.run(LS_VS, seed=2, status="failed", name="diverged")
    lab.run(MLS, status="failed"), lab.run(VS, status="running")
    alive = lab.run(LS, status="running")

    with alive.lock():
        found, text = table(cli, 3), cli("report", "--table", 3).out

    statuses = [cell["status"] for cell in only_column(found)["cells"]]
    assert statuses == ["not run", "interrupted", "running", "finished", "failed"]
    assert "diverged failed: The loss is NaN." in text
    assert "‡ Some of its seeds have no score." in text
    assert "mlsctl train --data demo --smoothing none" in found["commands"]
    assert (
        "mlsctl train --data demo --smoothing ls --alpha 0.1 --vocab separate"
        not in found["commands"]
    )


def test_an_imported_run_is_kept_apart_and_marked(cli, lab):
    lab.run(LS_VS)
    lab.run(MLS, imported_from="a.pt")

    ours, theirs = table(cli, 3)["blocks"]

    assert cells(ours["columns"][0])["MLS"]["status"] == "not run"
    assert "imported" in theirs["title"]
    assert theirs["columns"][0]["imported"]
    assert cells(theirs["columns"][0])["MLS"]["comparison"] is None


def test_multilingual_runs_are_scored_on_each_direction_and_on_both(cli, lab):
    lab.multilingual("both", is_sample=True)
    lab.run(LS_VS), lab.run(LS_VS, data="both")
    masked = lab.run(MLS, 0.2, data="both")

    bilingual, multilingual = table(cli, 3)["blocks"]

    assert bilingual["title"].startswith("(a)")
    assert multilingual["title"].startswith("(b)")
    half = SENTENCES // 2
    expected = {"DE,RO-EN": slice(None), "DE-EN": slice(half), "RO-EN": slice(half, None)}
    for column, (direction, lines) in zip(multilingual["columns"], expected.items(), strict=True):
        assert (column["direction"], column["sample"]) == (direction, True)
        assert list(cells(column)) == ["LS+VS", "MLS"]
        assert cells(column)["MLS"]["bleu_compound"] == pytest.approx(bleu(masked, lines=lines))
    assert "Sample: not the full corpus" in cli("report", "--table", 3).out


def test_table_2_shows_datasets_that_have_no_runs(cli, lab):
    lab.dataset("untrained")
    lab.run(LS_VS)
    counts = cli("vocab", "demo", "--json").json

    columns = table(cli, 2)["blocks"][0]["columns"]

    assert [column["data"] for column in columns] == ["demo", "untrained"]
    assert all(columns[1][key] == counts[key] for key in ("source", "common", "target"))
    assert sum(cell["share"] for cell in columns[0]["cells"]) == pytest.approx(100)


def test_python_callers_can_name_both_runs_and_datasets(lab):
    lab.dataset("untrained"), lab.dataset("unrelated")
    selection = select(lab.workspace, [lab.run(LS_VS)], data=["demo", "untrained"])
    assert [corpus.title for corpus in selection.corpora] == ["demo", "untrained"]


def test_table_4_has_bleu_and_chrf_at_each_alpha(cli, lab):
    lab.run(LS_VS), lab.run(MLS, 0.2, alpha=0.2), lab.run(LS_VS, 0.25, alpha=0.2)

    in_bleu, in_chrf = table(cli, 4)["blocks"]

    assert (in_bleu["metric"], in_chrf["metric"]) == ("bleu_compound", "chrf_pp")
    assert [column["alpha"] for column in in_chrf["columns"]] == [0.1, 0.2, 0.3, 0.5]
    baseline, masked = in_chrf["columns"][1]["cells"]
    gain = masked["chrf_pp"] - baseline["chrf_pp"]
    assert masked["comparison"]["difference"] == pytest.approx(gain)


def test_table_5_is_on_the_validation_set_and_takes_any_weights(cli, lab):
    lab.run(LS_VS)
    own = lab.run(WLS, 0.2, betas="2,2,1")

    found = cells(only_column(table(cli, 5)))

    assert len(found) == 7
    assert found["WLS 2/5,2/5,1/5"]["bleu_compound"] == pytest.approx(bleu(own, "valid"))
    assert found["WLS 2/5,2/5,1/5"]["comparison"]["test_set"] == "demo/valid"


def test_table_6_is_ece_whatever_the_metric(cli, lab):
    run = lab.run(MLS)
    cell = cells(only_column(table(cli, 6, "--metric", "chrf")))["MLS"]
    assert cell["ece"] == run.reported().values["ece"]
