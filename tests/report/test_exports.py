"""Every accuracy in the tables, recomputed from predictions.csv alone."""

import csv
import json
from dataclasses import replace

import pandas as pd
import pytest

from robustpath.analysis.summary import Analysis, results_table
from robustpath.report.exports import exports

KEYS = ["classifier", "defence", "attack", "threat", "norm", "eps"]


def read(path):
    return pd.read_csv(path, keep_default_na=False)


@pytest.fixture(scope="module")
def tiles(report):
    tiles = read(report / "predictions.csv")
    share = tiles["correct_draws"] / tiles["draws"]
    return tiles.assign(mean=share, vote=1.0 * (tiles["prediction"] == tiles["label"]), worst=1.0 * (share == 1))


def worst_case(tiles, classifier, defence, eps, rule="mean"):
    pair = tiles[(tiles["classifier"] == classifier) & (tiles["defence"] == defence)]
    attacked = pair[(pair["eps"] == eps) & (pair["target"] == "")]
    return attacked.pivot(index="id", columns="attack", values=rule).dropna().min(axis=1)


def test_results(report, tiles):
    results, conditions = read(report / "results.csv"), tiles.groupby(KEYS)
    assert list(results)[:12] == [*KEYS, "rule", "n", "accuracy", "ci_low", "ci_high", "synthetic"]
    assert len(results) == 3 * conditions.ngroups
    for row in results.itertuples(index=False):
        records = conditions.get_group(tuple(row[:6]))
        clean = conditions.get_group((*row[:2], "none", "none", "none", 0)).set_index("id")
        assert (row.n, row.accuracy) == (len(records), pytest.approx(records[row.rule].mean()))
        assert row.clean_accuracy == pytest.approx(clean[row.rule][records["id"]].mean())
        assert row.ci_low <= row.accuracy <= row.ci_high
        assert row.interval == ("group" if records["group"].nunique() >= 5 else "tile")
        assert row.failed_check == (row.classifier == "wasa" and row.attack == "pgd")
        assert row.targeted == (row.attack == "aimed")
        if row.targeted:
            assert float(row.target_success) == pytest.approx((records["target_draws"] / records["draws"]).mean())


def test_headline(report, tiles):
    headline = read(report / "tables/headline.csv")
    assert set(headline["defence"]) == {"none", "sawr", "joint"}
    for row in headline.itertuples():
        scores = worst_case(tiles, row.classifier, row.defence, row.eps, row.rule)
        assert (row.n, row.accuracy) == (len(scores), pytest.approx(scores.mean()))


def test_differences(report, tiles):
    differences = read(report / "tables/differences.csv")
    assert differences["protocol"].value_counts().to_dict() == {"headline": 6 + 1, "paper": 6 * 2 * 2}
    for row in differences.itertuples():
        used = tiles[tiles["attack"].isin(["pgd", "autoattack"])] if row.protocol == "paper" else tiles
        first = worst_case(used, row.first_classifier, row.first_defence, row.eps)
        paired = (first - worst_case(used, row.second_classifier, row.second_defence, row.eps)).dropna()
        assert (row.n, row.difference) == (len(paired), pytest.approx(paired.mean()))
        assert (row.verdict == "unclear") == (row.ci_low <= 0 <= row.ci_high)


def test_per_class(report, tiles):
    means = tiles.groupby([*KEYS, "label"])["mean"].mean()
    for row in read(report / "tables/per_class.csv").itertuples(index=False):
        if row.attack == "worst case":
            expected = worst_case(tiles[tiles["label"] == row.label], row.classifier, row.defence, row.eps).mean()
        else:
            expected = means[tuple(row[:7])]
        assert row.accuracy == pytest.approx(expected)


def test_the_page_prints_those_figures(report):
    page = (report / "report.md").read_text(encoding="utf-8").replace("\N{DAGGER}", "").replace("**", "")
    results = read(report / "results.csv").query("rule == 'mean' and not 0 < eps < 3 / 255")
    for row in pd.concat([results, read(report / "tables/headline.csv").query("rule == 'mean'")]).itertuples():
        assert f"| {100 * row.accuracy:.1f} ({100 * row.ci_low:.1f}\N{EN DASH}{100 * row.ci_high:.1f}) |" in page


def test_metrics_lead_with_the_headline_and_give_none_without_an_adaptive_attack(report, tiles):
    metrics = json.loads((report / "metrics.json").read_text())
    headline = metrics["headline"]
    assert (next(iter(metrics)), metrics["synthetic"], metrics["failed_checks"]) == ("headline", True, 2)
    expected = worst_case(tiles, "resnet50", "sawr", 4 / 255).mean()
    assert headline["resnet50"]["sawr"]["accuracy"] == pytest.approx(expected, abs=1e-4)
    assert headline["resnet50"]["oscp"] == headline["wasa"]["sawr"] == "not attacked adaptively"
    assert headline["wasa"]["none"]["doubt"] == "a sanity check failed"
    assert "colour" in metrics["clean"] and "colour" not in headline


def test_no_cell_is_a_formula_and_every_table_is_marked_synthetic(report):
    for path in report.rglob("*.csv"):
        rows = list(csv.DictReader(path.read_text(encoding="utf-8").splitlines()))
        assert {row["synthetic"] for row in rows} <= {"True"}
        assert not any(cell.startswith(("=", "@", "+")) for row in rows for cell in row.values())
    assert {"'=A1", "NA", "<b>&_50%"} < set(read(report / "predictions.csv")["label"])


def test_the_same_records_give_the_same_bytes_whatever_the_timings(evaluation, report):
    written = exports(Analysis(replace(evaluation, timings={})))
    assert len(written) == 19
    assert all(content == (report / name).read_bytes() for name, content in written.items())


def test_the_results_table_is_results_csv(evaluation, report):
    pd.testing.assert_frame_equal(results_table(evaluation), pd.read_csv(report / "results.csv"))


def test_every_table_with_a_budget_says_whether_it_was_rounded(report):
    tables = [read(path) for path in report.rglob("*.csv")]
    assert [table["rounded"].all() for table in tables if "eps" in table] == [True] * 11


def test_fidelity_is_the_mean_over_tiles_and_purified_clean_ones_name_no_classifier(evaluation, report):
    table = read(report / "fidelity.csv")
    clean = table[table["attack"] == "none"]
    assert (set(clean["classifier"]), list(clean["defence"])) == ({"none"}, list(evaluation.defences))
    measured = [trial.fidelity["ssim"].mean() for trial in evaluation.trials if trial.fidelity]
    assert list(table["ssim"]) == pytest.approx(measured)
