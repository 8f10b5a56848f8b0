import pytest
import torch

from robustpath.attacks.base import margin
from robustpath.attacks.square import SquareSearch
from robustpath.defences.filters import Noise
from robustpath.perturbations import L2, Linf
from robustpath.runtime.seeds import TileGenerators


@pytest.mark.parametrize(("ball", "share"), [(Linf(16 / 255), 0.6), (L2(0.7), 0.5)], ids=str)
def test_the_search_goes_well_past_the_boundary_so_that_fresh_noise_does_not_undo_it(linear, ball, share):
    target, tiles, labels = linear()
    noisy = target.behind(Noise(0.02), "noise")
    found = SquareSearch(400)(noisy, tiles, labels, ball, TileGenerators.of(tiles)).tiles
    model = target.classifier
    slope = model[1].weight[0] - model[1].weight[1]
    best_gain = ball.eps * slope.norm(1 if ball.name == "linf" else 2)  # of any attack on a linear model
    assert (margin(model(found), labels) - margin(model(tiles), labels)).min() > share * best_gain
    assert ball.length(found - tiles).max() <= ball.eps + 1e-6
    assert torch.equal(found, (found * 255).round() / 255)


def test_a_tile_draws_the_same_squares_and_noise_among_any_neighbours(linear):
    target, tiles, labels = linear()
    noisy, search, ball = target.behind(Noise(0.1), "noise"), SquareSearch(40), Linf(8 / 255)
    together = search(noisy, tiles, labels, ball, TileGenerators.of(tiles)).tiles
    alone = search(noisy, tiles[5:6], labels[5:6], ball, TileGenerators.of(tiles[5:6])).tiles
    assert torch.equal(alone[0], together[5])
