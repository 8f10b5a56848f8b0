import copy

import pytest
import torch
import torchattacks
from torch import nn
from torch.nn import functional

from robustpath.attacks.pgd import PGD
from robustpath.attacks.target import Target
from robustpath.perturbations import L2, Linf
from robustpath.runtime.seeds import TileGenerators


@pytest.mark.parametrize("targeted", [False, True])
@pytest.mark.parametrize(
    ("ball", "oracle"), [(Linf(8 / 255, False), torchattacks.PGD), (L2(0.5, False), torchattacks.PGDL2)], ids=str
)
def test_it_takes_the_steps_of_torchattacks(cpu, ball, oracle, targeted):
    net = nn.Sequential(nn.Conv2d(3, 6, 3), nn.Tanh(), nn.Flatten(), nn.Linear(216, 5)).eval()
    tiles, labels = torch.randint(256, (10, 3, 8, 8)) / 255, torch.arange(10) % 5
    theirs = oracle(copy.deepcopy(net), ball.eps, ball.eps / 4, 12, random_start=False)
    if targeted:
        theirs.set_mode_targeted_by_label(quiet=True)
    attack = PGD(12, targeted=targeted, random_start=False)
    found = attack(Target(net, tiles, cpu), tiles, labels, ball, TileGenerators.of(tiles)).tiles
    assert ((found - theirs(tiles, labels)).abs() < 1e-5).float().mean() > 0.999  # a sign may tip in the last bit


@pytest.mark.parametrize("ball", [Linf(8 / 255), L2(0.5)], ids=str)
def test_its_start_fills_the_ball(ball):
    tiles = torch.randint(60, 200, (200, 3, 8, 8)) / 255
    change = ball.random_start(tiles, TileGenerators.of(tiles)) - tiles
    sizes = change.abs() if ball.name == "linf" else ball.length(change)
    assert sizes.mean().item() == pytest.approx(ball.eps / 2, rel=0.1) and abs(change.mean()) < 1e-3


def test_huge_logits_do_not_stop_it(linear):
    target, tiles, labels = linear(classes=4, size=16, scale=10_000)
    result = PGD(10)(target, tiles, labels, Linf(16 / 255), TileGenerators.of(tiles))
    assert not (target.classifier(result.tiles).argmax(1) == labels).any()
    assert not result.measures["dead_gradient"].any()


class Dropping(nn.Module):
    def __init__(self, chance):
        super().__init__()
        self.chance = chance

    def forward(self, tiles):
        return functional.dropout(tiles - 0.5, 0.5) + 0.5 if torch.rand(()) < self.chance else tiles


@pytest.mark.parametrize(("chance", "is_random"), [(1, True), (0.2, True), (0, False)])
def test_a_model_that_is_random_in_eval_mode_is_attacked_over_draws(linear, cpu, chance, is_random):
    plain, tiles, _ = linear()
    target = Target(nn.Sequential(Dropping(chance), plain.classifier), tiles, cpu)
    assert target.is_random == is_random and PGD().settings(target, Linf(4 / 255))["draws"] == (8 if is_random else 1)
    assert len(target.logits(tiles, 3, TileGenerators.of(tiles))) == (3 if is_random else 1)


@pytest.mark.parametrize(("attack", "strong"), [(PGD(), True), (PGD(2), False), (PGD(step=1e-4), False)])
def test_it_is_strong_only_with_steps_enough_to_reach_the_budget(linear, attack, strong):
    assert attack.is_strong(linear()[0], Linf(4 / 255)) == strong
