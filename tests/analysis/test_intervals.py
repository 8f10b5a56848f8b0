import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats
from sklearn.metrics import roc_auc_score

from robustpath.analysis.intervals import (
    accuracy_interval,
    auroc_interval,
    balanced_interval,
    difference_interval,
    group_codes,
)

TRIALS = 400


def slides(random, accuracy, correlation, count=10):
    """Slides of unequal size, each with an accuracy of its own."""
    groups = np.repeat(np.arange(count), np.ceil(random.exponential(30, count)).astype(int))
    weight = 1 / correlation - 1
    chances = random.beta(accuracy * weight, (1 - accuracy) * weight, count)
    return (random.random(len(groups)) < chances[groups]).astype(float), groups


def coverage(estimates, truth):
    return np.mean([estimate.low <= truth <= estimate.high for estimate in estimates])


@pytest.mark.parametrize(("right", "n"), [(0, 1), (0, 128), (1, 32), (17, 40), (579, 580), (580, 580)])
def test_by_tile_it_is_wilsons(right, n):
    estimate = accuracy_interval((np.arange(n) < right).astype(float))
    wilson = stats.binomtest(right, n).proportion_ci(method="wilson")
    assert (estimate.low, estimate.high, estimate.by) == (pytest.approx(wilson.low), pytest.approx(wilson.high), "tile")


@pytest.mark.parametrize("accuracy", [0.02, 0.5, 0.9])
def test_by_group_it_covers_where_by_tile_does_not(accuracy):
    random = np.random.default_rng(0)
    samples = [slides(random, accuracy, correlation=0.3) for _ in range(TRIALS)]
    assert coverage([accuracy_interval(*sample) for sample in samples], accuracy) >= 0.93
    assert coverage([accuracy_interval(scores) for scores, _ in samples], accuracy) < 0.7


def test_many_groups_of_independent_tiles_cost_little_width():
    scores = np.random.default_rng(0).integers(0, 2, 1000).astype(float)
    by_group, by_tile = accuracy_interval(scores, np.arange(1000) % 200), accuracy_interval(scores)
    assert 1 <= (by_group.high - by_group.low) / (by_tile.high - by_tile.low) < 1.15


@pytest.mark.parametrize(
    ("names", "by"), [("abcd", "tile"), ("abcde", "group"), ([""], "tile"), ([*"abcd", ""], "tile")]
)
def test_it_takes_five_named_groups(names, by):
    groups = group_codes(pd.Series([*names] * 10))
    assert accuracy_interval(np.ones(len(groups)), groups).by == by


@pytest.mark.parametrize(("wins", "losses"), [(0.0, 0.0), (0.05, 0.0), (0.3, 0.2), (0.95, 0.0)])
def test_a_difference_by_tile_covers(wins, losses):
    draws = np.random.default_rng(0).choice([1, -1, 0], (TRIALS, 32), p=[wins, losses, 1 - wins - losses])
    assert coverage([difference_interval(draw.clip(0), (-draw).clip(0)) for draw in draws], wins - losses) >= 0.93


def test_slides_that_differ_seldom_make_a_false_win():
    random, estimates = np.random.default_rng(0), []
    for _ in range(TRIALS):
        first, groups = slides(random, 0.5, correlation=0.3)
        estimates.append(difference_interval(first, random.integers(0, 2, len(first)), groups))
    assert coverage(estimates, 0) >= 0.92


def test_on_many_tiles_a_difference_is_the_paired_t_interval():
    first, second = np.random.default_rng(0).random((2, 5000))
    estimate, paired = difference_interval(first, second), stats.ttest_rel(first, second).confidence_interval()
    assert (estimate.low, estimate.high) == pytest.approx(paired, abs=1e-4)


@settings(derandomize=True, deadline=None, max_examples=60)
@given(st.lists(st.tuples(st.integers(0, 5), st.integers(0, 5), st.integers(-1, 7)), min_size=1, max_size=40))
def test_an_interval_holds_its_value_and_is_never_a_point(tiles):
    first, second, groups = np.array(tiles).T
    accuracy, difference = accuracy_interval(first / 5, groups), difference_interval(first / 5, second / 5, groups)
    assert 0 <= accuracy.low <= accuracy.value <= accuracy.high <= 1 and accuracy.low < accuracy.high
    assert -1 <= difference.low <= difference.value <= difference.high <= 1 and difference.low < difference.high
    assert difference_interval(second / 5, first / 5, groups).high == pytest.approx(-difference.low)


def patients(random, gap, count):
    """Scores with a shift for each patient, and another between a patient's two sides. Some have no finding."""
    groups = np.repeat(np.arange(count), np.ceil(random.exponential(30, count)).astype(int))
    is_positive = random.random(len(groups)) < random.beta(1, 2, count)[groups]
    shifts = random.normal(0, 0.5, (2, count))[is_positive.astype(int), groups]
    return gap * (is_positive - 0.5) + shifts + random.normal(0, 0.75**0.5, len(groups)), is_positive, groups


@pytest.mark.parametrize(("gap", "count"), [(0, 10), (1.5, 10), (3, 10), (1.5, 40)])
def test_auroc_and_balanced_accuracy_cover_by_patient(gap, count):
    random = np.random.default_rng(0)
    samples = [patients(random, gap, count) for _ in range(TRIALS)]
    aurocs = [auroc_interval(*sample) for sample in samples]
    balanced = [balanced_interval(1.0 * ((scores > 0) == side), side, groups) for scores, side, groups in samples]
    assert coverage(aurocs, stats.norm.cdf(gap / 2**0.5)) >= 0.93
    assert coverage(balanced, stats.norm.cdf(gap / 2)) >= 0.93
    true_width = np.ptp(np.percentile([each.value for each in balanced], [2.5, 97.5]))
    assert np.median([each.high - each.low for each in balanced]) < 2.5 * true_width


@pytest.mark.parametrize("gap", [0, 2, 4])
def test_auroc_covers_by_tile(gap):
    random, side = np.random.default_rng(0), np.arange(100) < 20
    estimates = [auroc_interval(random.normal(gap * side), side) for _ in range(TRIALS)]
    assert coverage(estimates, stats.norm.cdf(gap / 2**0.5)) >= 0.93


@given(st.lists(st.tuples(st.integers(0, 4), st.booleans(), st.integers(-1, 7)), max_size=40))
def test_auroc_is_scikit_learns_with_ties(tiles):
    scores, side, groups = np.array([*tiles, (2, 0, 0), (2, 1, 0)]).T
    found = auroc_interval(scores / 4, side == 1, groups)
    assert (
        found.value == pytest.approx(roc_auc_score(side, scores)) and 0 <= found.low <= found.value <= found.high <= 1
    )
