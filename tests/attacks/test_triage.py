from itertools import combinations

import pytest
import torch
import torchattacks
from torch import nn

from robustpath.attacks.base import margin
from robustpath.attacks.target import Target
from robustpath.attacks.triage import Triage
from robustpath.defences.base import Defence
from robustpath.defences.filters import Jpeg, Noise
from robustpath.errors import UserError
from robustpath.perturbations import L2, Linf
from robustpath.runtime.seeds import TileGenerators

WIDE = Linf(16 / 255)


def attack(target, tiles, labels, ball, **settings):
    attacked = Triage(**settings)(target, tiles, labels, ball, TileGenerators.of(tiles))
    ball.verify(*(as_stored(each, ball) for each in (tiles, attacked.tiles)))
    return attacked


def as_stored(tiles, ball):
    levels = tiles.double() * 255
    if ball.rounded:
        torch.testing.assert_close(levels, levels.round(), atol=1e-4, rtol=0)
    return (levels.round() if ball.rounded else levels).numpy()


def accuracy(target, tiles, labels):
    logits = target.exact_logits(tiles, 50, TileGenerators.of(tiles, "scoring"))
    return (logits.argmax(-1) == labels).float().mean().item()


def best_margins(model, tiles, labels, ball):
    """The closed form for a linear model, on tiles that the budget cannot push out of [0, 1]."""
    weight, logits = model[1].weight, model(tiles)
    gains = ball.eps * (weight - weight[labels, None]).norm(1 if ball.name == "linf" else 2, dim=2)
    return margin(logits + gains, labels)


def passes_of(target, work):
    counted = []
    target.classifier.register_forward_hook(lambda _, __, logits: counted.append(len(logits)))
    work()
    return counted


class Rounding(Defence):
    def change(self, tiles, generator):
        return (tiles * 32).round() / 32


class Disguised(nn.Module):
    """The outputs of `model`, with the gradient of `disguise`, or with none."""

    def __init__(self, model, disguise):
        super().__init__()
        self.model, self.disguise = model, disguise

    def forward(self, tiles):
        shown = self.disguise(tiles)
        return self.model(tiles).detach() + (shown - shown.detach())


@pytest.mark.parametrize("classes", [2, 3, 100])
@pytest.mark.parametrize("ball", [Linf(4 / 255), L2(0.15, rounded=False), Linf(0.004, rounded=False)], ids=str)
def test_fools_exactly_the_tiles_of_a_linear_model_that_can_be_fooled(linear, classes, ball):
    target, tiles, labels = linear(classes, count=48)
    best = best_margins(target.classifier, tiles, labels, ball)
    reached = margin(target.classifier(attack(target, tiles, labels, ball).tiles), labels)
    assert 0 < (best > 0).sum() < len(tiles)
    assert torch.equal(reached > 0, best > 0)
    torch.testing.assert_close(reached[best < 0], best[best < 0], atol=1e-4, rtol=0)


@pytest.mark.parametrize("ball", [Linf(1e-5, rounded=False), L2(1e-4, rounded=False), L2(0.3)], ids=str)
def test_gains_all_that_a_budget_allows_however_small(linear, ball):
    target, tiles, labels = linear()
    model, found = target.classifier, attack(target, tiles, labels, ball, whole_budget=True).tiles
    before = margin(model(tiles), labels)
    assert (margin(model(found), labels) - before > 0.98 * (best_margins(model, tiles, labels, ball) - before)).all()


def test_only_the_whole_budget_changes_a_tile_that_was_wrong_already(linear):
    target, tiles, labels = linear()
    model, wrong = target.classifier, 1 - labels
    assert torch.equal(attack(target, tiles, wrong, WIDE).tiles, tiles)
    pushed = attack(target, tiles, wrong, WIDE, whole_budget=True).tiles
    torch.testing.assert_close(margin(model(pushed), wrong), best_margins(model, tiles, wrong, WIDE))


@pytest.mark.parametrize("defence", [Rounding(), Jpeg(100), Noise(8 / 255)], ids=["rounding", "jpeg", "noise"])
def test_a_defence_that_only_hides_the_gradient_is_broken(linear, defence):
    target, tiles, labels = linear(count=64, size=16)
    defended = target.behind(defence, "planted")
    labels = defended.exact_logits(tiles, 20, TileGenerators.of(tiles)).mean(0).argmax(1)
    attacked = attack(defended, tiles, labels, WIDE)
    assert accuracy(defended, tiles, labels) > 0.8
    assert accuracy(defended, attacked.tiles, labels) < 0.01
    assert not any(flag.any() for flag in attacked.measures.values())


def test_under_heavy_noise_it_leaves_what_the_known_optimum_leaves(linear):
    target, tiles, labels = linear(count=64)
    noisy, ball, weight = target.behind(Noise(0.1), "noise"), Linf(4 / 255), target.classifier[1].weight
    optimum = tiles + ball.eps * (weight[1 - labels] - weight[labels]).sign().view_as(tiles)
    least = accuracy(noisy, optimum, labels)
    assert 0.1 < least < accuracy(noisy, tiles, labels) - 0.2
    assert accuracy(noisy, attack(noisy, tiles, labels, ball).tiles, labels) < least + 0.02


def test_huge_logits_stop_pgd_and_are_broken(linear):
    target, tiles, labels = linear(classes=4, size=16, scale=10_000)
    assert accuracy(target, torchattacks.PGD(target.classifier, WIDE.eps)(tiles, labels), labels) > 0.5
    assert accuracy(target, attack(target, tiles, labels, WIDE).tiles, labels) == 0


@pytest.mark.parametrize("ball", [Linf(8 / 255), L2(0.3)], ids=str)
@pytest.mark.parametrize("gradient", ["reversed", "unrelated", "none", "not finite"])
def test_where_the_gradient_misleads_the_search_grows_until_it_has_the_tile(linear, cpu, ball, gradient):
    honest, tiles, labels = linear(count=24)
    model = honest.classifier
    disguises = {
        "reversed": lambda x: -model(x),
        "unrelated": lambda x: model(x.flip(-1)),
        "none": lambda x: torch.zeros(()),
        "not finite": lambda x: model((x - x).sqrt()),
    }
    target = Target(Disguised(model, disguises[gradient]), tiles, cpu)
    within_reach = best_margins(model, tiles, labels, type(ball)(0.7 * ball.eps, rounded=False)) > 0
    tiles, labels = tiles[within_reach], labels[within_reach]
    attacked = attack(target, tiles, labels, ball)
    assert len(tiles) >= 8 and accuracy(target, attacked.tiles, labels) == 0
    assert attacked.measures["needed_no_gradient"].float().mean() > 0.4
    assert attacked.measures["dead_gradient"].all() == (gradient in ("none", "not finite"))


def test_a_tile_that_only_the_fast_copy_gets_wrong_is_not_given_up_as_fooled(linear):
    target, tiles, labels = linear(count=24)
    model, ball, fast = target.classifier, Linf(4 / 255), target.logits
    target.logits = lambda shown, *rest, **named: fast(shown, *rest, **named) + torch.tensor([0.0, 50.0])
    tiles, labels = tiles[labels == 0], labels[labels == 0]
    reached = margin(model(attack(target, tiles, labels, ball).tiles), labels)
    assert torch.equal(reached > 0, best_margins(model, tiles, labels, ball) > 0)


@pytest.mark.parametrize("defence", [Defence(), Noise(0.05)], ids=["exact", "noisy"])
def test_a_tile_gets_the_same_result_among_any_neighbours(cpu, defence):
    torch.manual_seed(0)
    # In float64, since float32 sums change in their last digit with the size of the batch.
    model = nn.Sequential(nn.Flatten(), nn.Linear(108, 32), nn.Tanh(), nn.Linear(32, 5)).double()
    model.register_forward_pre_hook(lambda _, inputs: 30 * (inputs[0].double() - 0.5))
    model.register_forward_hook(lambda _, __, logits: logits.float())
    tiles = torch.randint(256, (12, 3, 6, 6)) / 255
    labels, found = model(tiles).argmax(1), []
    for batch, order, chunk in ((64, torch.arange(12), 12), (3, torch.randperm(12), 5)):
        target = Target(model, tiles, cpu, batch=batch).behind(defence, "planted")
        parts = [attack(target, tiles[rows], labels[rows], Linf(3 / 255)).tiles for rows in order.split(chunk)]
        found.append(torch.cat(parts)[order.argsort()])
    assert 0.1 < accuracy(target, found[0], labels) < 0.9
    assert torch.equal(*found)


def test_easy_tiles_cost_a_few_passes_and_no_pass_exceeds_the_batch(linear):
    target, tiles, labels = linear(classes=8, count=200, size=16)
    passes = passes_of(target, lambda: attack(target, tiles, labels, WIDE))
    assert sum(passes) < 5 * len(tiles) and max(passes) == target.batch


def test_effort_sets_the_cost_of_tiles_that_stand(linear):
    costs = []
    for effort in (0.5, 1, 2):
        target, tiles, labels = linear(classes=8)
        ball = Linf(1e-6, rounded=False)
        costs.append(sum(passes_of(target, lambda: attack(target, tiles, labels, ball, effort=effort))))  # noqa: B023
    assert all(1.4 * less < more for less, more in combinations(costs, 2))
    assert costs[1] < 120 * len(tiles)


@pytest.mark.parametrize("effort", [0, -1, float("nan"), float("inf")])
def test_an_effort_that_means_nothing_is_refused(effort):
    with pytest.raises(UserError, match="effort"):
        Triage(effort)
