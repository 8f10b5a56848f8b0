import pytest

from robustpath.attacks.adaptive import margin
from robustpath.attacks.budget import Budget
from robustpath.attacks.square import square_search
from robustpath.defences.filters import Noise


@pytest.mark.parametrize(("budget", "share"), [(Budget("linf", 16 / 255), 0.5), (Budget("l2", 0.7), 0.25)])
def test_the_search_goes_well_past_the_boundary_so_that_fresh_noise_does_not_undo_it(linear, budget, share):
    victim, tiles, labels = linear()
    found = square_search(Noise(0.02), victim.precise, budget, tiles, labels, queries=400, seed=0)
    slope = victim.exact[1].weight[0] - victim.exact[1].weight[1]
    best_gain = budget.eps * slope.norm(1 if budget.norm == "linf" else 2)  # of any attack on a linear model
    gain = margin(victim.exact(found), labels) - margin(victim.exact(tiles), labels)
    assert budget.length(found - tiles).max() <= budget.eps + 1e-6
    assert gain.min() > share * best_gain
