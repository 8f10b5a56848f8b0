import math

import pytest
import torch

from robustpath.attacks.smallest_flip import SmallestFlip, budgets_tried
from robustpath.defences.filters import Noise
from robustpath.perturbations import L2, Linf
from robustpath.runtime.seeds import TileGenerators


def distances(model, tiles, labels, ball):
    """To a linear model's nearest boundary, in closed form."""
    weight, logits = model[1].weight, model(tiles)
    slopes = (weight - weight[labels, None]).norm(1 if ball.name == "linf" else 2, dim=2)
    return ((logits.gather(1, labels[:, None]) - logits) / slopes).nan_to_num(math.inf).amin(1)


@pytest.mark.parametrize(
    ("ball", "step"), [(Linf(6 / 255), 1 / 255), (Linf(0.02, False), 0.02 / 16), (L2(0.16, False), 0.01)], ids=str
)
def test_finds_the_first_budget_past_the_boundary_of_a_linear_model(linear, ball, step):
    target, tiles, labels = linear(classes=4, count=40)
    model = target.classifier
    expected = (distances(model, tiles, labels, ball) / step).ceil() * step
    expected[expected > ball.eps + 1e-6] = math.inf
    labels[:2], expected[:2] = (labels[:2] + 1) % 4, 0
    attacked = SmallestFlip()(target, tiles, labels, ball, TileGenerators.of(tiles))
    assert len(expected.unique()) > 5 and expected.isinf().any()
    torch.testing.assert_close(attacked.measures["smallest_flip"], expected)
    assert torch.equal(model(attacked.tiles).argmax(1) == labels, expected.isinf())
    torch.testing.assert_close(ball.length(attacked.tiles - tiles).flatten(), expected.clamp(max=ball.eps))


def test_a_little_noise_moves_no_flip_by_more_than_a_level(linear):
    target, tiles, labels = linear(count=16)
    ball, noisy = Linf(8 / 255), target.behind(Noise(2 / 255), "noise")
    attacked = SmallestFlip()(noisy, tiles, labels, ball, TileGenerators.of(tiles))
    flips = attacked.measures["smallest_flip"]
    assert (ball.length(attacked.tiles - tiles).flatten()[flips > 0] > 7.5 / 255).all()
    expected = (distances(target.classifier, tiles, labels, ball) * 255).ceil()
    assert ((flips * 255).round().clamp(max=9) - expected.clamp(max=9)).abs().max() <= 1


def test_no_budget_is_tried_that_cannot_change_an_8_bit_tile():
    assert budgets_tried(L2(0.008)) == pytest.approx([0.0005 * step for step in range(8, 17)])
    assert budgets_tried(L2(1 / 255)) == [1 / 255]
    assert budgets_tried(Linf(0)) == budgets_tried(L2(0)) == []
