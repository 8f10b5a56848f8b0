"""The manual's tables against the CSVs in docs/results, and those CSVs against one another."""

import pandas as pd
import pytest

from benchmarks.published.pages import CHECKOUT, MARKED, PAGES, with_current_tables
from benchmarks.published.tables import RESULTS


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_page_shows_the_published_figures(page):
    text = page.read_text(encoding="utf-8")
    assert text == with_current_tables(text), "run: python -m benchmarks.published"


def test_an_edited_figure_in_the_readme_is_put_right():
    readme = (CHECKOUT / "README.md").read_text(encoding="utf-8")
    headlines = pd.read_csv(RESULTS / "kather-quick/headline.csv").set_index(["classifier", "rule"])
    figure = f"**{100 * headlines.accuracy['robust', 'mean'].item():.1f}**"
    table = MARKED.search(readme)[0]
    edited = readme.replace(table, table.replace(figure, "**99.9**"))
    assert edited != readme and with_current_tables(edited) == readme


def test_the_folds_test_every_tile_once_and_add_up_to_the_reports_headline():
    folds = pd.read_csv(RESULTS / "kather-folds/by_fold.csv").query("tiles == 'all' and fold > 0")
    headlines = pd.read_csv(RESULTS / "kather-folds/headline.csv").query("rule == 'mean'").set_index("classifier")
    for name, part in folds.groupby("classifier"):
        assert part.n.sum() == 5000 and len(set("+".join(part.slides).split("+"))) == 10
        assert part.n @ part.attacked / 5000 == pytest.approx(headlines.accuracy[name])


def test_a_paired_difference_is_that_of_the_means_over_seeds():
    means = pd.read_csv(RESULTS / "kather-seeds/by_seed.csv").groupby("defence").mean()
    paired = pd.read_csv(RESULTS / "kather-seeds/paired.csv")
    assert len(paired) == 15
    for row in paired.itertuples():
        expected = means.loc[row.first, row.measure] - means.loc[row.second, row.measure]
        assert row.difference == pytest.approx(expected) and row.ci_low < expected < row.ci_high
