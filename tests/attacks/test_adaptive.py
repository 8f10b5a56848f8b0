import pytest
import torch
import torchattacks
from torch import nn

from robustpath.attacks.adaptive import Adaptive
from robustpath.attacks.target import Target
from robustpath.defences.base import Defence
from robustpath.defences.filters import Jpeg, Noise
from robustpath.imaging.batches import to_batch
from robustpath.perturbations import L2, Linf
from robustpath.runtime.seeds import TileGenerators

BUDGET = Linf(16 / 255)


def seeded(seed=0):
    return torch.Generator().manual_seed(seed)


class Rounding(Defence):
    def change(self, tiles, generator):
        return (tiles * 32).round() / 32


class Through(nn.Module):
    """A defence and a classifier as one model, which is how a library attack sees them."""

    def __init__(self, defence, classifier):
        super().__init__()
        self.defence, self.classifier, self.generator = defence, classifier, seeded(5)

    def forward(self, tiles):
        return self.classifier(self.defence(tiles, self.generator))


def accuracy(model, tiles, labels, draws=50):
    return torch.stack([model(tiles).argmax(1) == labels for _ in range(draws)]).float().mean().item()


def ours(defence, target, tiles, labels, budget=BUDGET, steps=20, draws=8):
    return Adaptive(steps, draws)(target.behind(defence, "defence"), tiles, labels, budget, TileGenerators.of(tiles))


def test_reaches_the_known_optimum_of_a_linear_model(linear):
    target, tiles, labels = linear()
    weight = target.classifier[1].weight
    uphill = (weight[1 - labels] - weight[labels]).view_as(tiles)
    found = ours(Defence(), target, tiles, labels).tiles
    torch.testing.assert_close(found, tiles + BUDGET.eps * uphill.sign())
    found = ours(Defence(), target, tiles, labels, L2(0.5), steps=40).tiles
    gain = ((found - tiles) * uphill).sum((1, 2, 3))
    assert (gain > 0.99 * 0.5 * uphill.flatten(1).norm(dim=1)).all()


@pytest.mark.parametrize("defence", [Rounding(), Jpeg(100)], ids=["rounding", "jpeg"])
def test_a_step_without_a_gradient_is_seen_through(linear, defence):
    target, tiles, labels = linear(count=64, size=16)
    model = Through(defence, target.classifier)
    labels = model(tiles).argmax(1)
    outcome = ours(defence, target, tiles, labels)
    assert accuracy(model, outcome.tiles, labels, 1) < 0.05 and not outcome.measures["dead_gradient"].any()


def test_rounding_looks_robust_to_a_naive_attack(linear):
    target, tiles, labels = linear(count=64, size=16)
    model = Through(Rounding(), target.classifier)
    assert accuracy(model, torchattacks.PGD(model, BUDGET.eps, steps=20)(tiles, labels), labels, 1) > 0.8


def test_a_little_noise_looks_robust_to_a_naive_attack_and_is_broken(linear):
    target, tiles, labels = linear(count=64, size=16)
    model = Through(Noise(8 / 255), target.classifier)
    naive = torchattacks.Square(model, eps=BUDGET.eps, n_queries=500)(tiles, labels)  # trusts every single draw
    assert accuracy(model, naive, labels) > 0.5
    assert accuracy(model, ours(model.defence, target, tiles, labels).tiles, labels) < 0.02


def test_saturated_logits_are_flagged_and_still_broken(linear):
    target, tiles, labels = linear(classes=4, size=16, scale=10_000)
    outcome = ours(Defence(), target, tiles, labels)
    assert outcome.measures["dead_gradient"].any() and accuracy(target.classifier, outcome.tiles, labels, 1) == 0


def test_at_least_as_strong_as_eotpgd_for_the_same_gradient_calls(phantom, cpu):
    tiles, labels, defence = to_batch(phantom.tiles), torch.tensor(phantom.labels), Noise(16 / 255)
    net = nn.Sequential(nn.Conv2d(3, 8, 3, 2), nn.BatchNorm2d(8), nn.ReLU(), nn.Flatten(), nn.Linear(392, 9))
    optimizer, model = torch.optim.Adam(net.parameters(), 0.01), Through(defence, net)
    for _ in range(80):
        optimizer.zero_grad()
        nn.functional.cross_entropy(model(tiles), labels).backward()
        optimizer.step()
    target, budget, calls = Target(net, tiles, cpu), Linf(4 / 255), []
    model.eval()
    rival = torchattacks.EOTPGD(model, budget.eps, budget.eps / 4, steps=20, eot_iter=4)(tiles, labels)
    target._fast_classifier(False).register_forward_hook(
        lambda _, inputs, output: calls.append(len(output) * output.requires_grad)
    )
    found = ours(defence, target, tiles, labels, budget, steps=20, draws=4).tiles
    assert sum(calls) == 20 * 4 * len(tiles)
    assert (
        0.05 < accuracy(model, found, labels) <= accuracy(model, rival, labels) < accuracy(model, tiles, labels) - 0.2
    )
