"""What every entry of ATTACKS must do."""

import json

import pytest
import torch

from robustpath.attacks.named import attack_named
from robustpath.config.tables import ATTACKS
from robustpath.defences.filters import Noise
from robustpath.imaging.batches import to_levels, to_pixels
from robustpath.perturbations import L2, Linf, Stain
from robustpath.runtime.seeds import TileGenerators, seed_globals

LARGE = [Linf(24 / 255), L2(1.0), Linf(0.1, rounded=False), Stain(1)]


def searched_by(name):
    return [each for each in LARGE if isinstance(each, attack_named(name).searches)]


def attacked(name, target, tiles, labels, perturbation):
    seed_globals(0)
    return attack_named(name)(target, tiles, labels, perturbation, TileGenerators.of(tiles))


@pytest.mark.parametrize(("name", "ball"), [(name, each) for name in ATTACKS for each in searched_by(name)], ids=str)
def test_it_fools_a_linear_model_within_the_budget_and_changes_nothing_else(linear, name, ball):
    target, tiles, labels = linear(classes=4, count=6)
    before, weights = tiles.clone(), target.classifier[1].weight.clone()
    result = attacked(name, target, tiles, labels, ball)
    ball.verify(to_pixels(tiles), to_levels(result.tiles).round() if ball.rounded else to_levels(result.tiles))
    if ball.rounded:
        torch.testing.assert_close(result.tiles * 255, (result.tiles * 255).round())
    assert not (target.classifier(result.tiles).argmax(1) == labels).any()
    assert torch.equal(tiles, before) and torch.equal(target.classifier[1].weight, weights)
    assert all(len(values) == len(tiles) for values in result.measures.values())
    assert json.loads(json.dumps(attack_named(name).settings(target, ball)))["method"] == name


@pytest.mark.parametrize("name", ATTACKS)
def test_it_goes_through_a_noisy_defence_and_repeats_itself(linear, name):
    target, tiles, labels = linear(count=3)
    noisy = target.behind(Noise(0.01), "noise")
    first, second = (attacked(name, noisy, tiles, labels, searched_by(name)[0]).tiles for _ in range(2))
    assert torch.equal(first, second) and not torch.equal(first, tiles)
