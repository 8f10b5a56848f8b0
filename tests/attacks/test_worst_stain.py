import pytest
import torch
from torch import nn

from robustpath.attacks.base import margin
from robustpath.attacks.target import Target
from robustpath.attacks.worst_stain import WorstStain
from robustpath.defences.base import Defence
from robustpath.defences.filters import Noise
from robustpath.defences.normalisers import Macenko, Reinhard
from robustpath.imaging.batches import to_batch
from robustpath.perturbations import Stain
from robustpath.runtime.seeds import TileGenerators

STAIN = Stain(0.2)


def grid(points):
    return torch.cartesian_prod(*[torch.linspace(-1, 1, points)] * 4)


def stored(tile, points):
    return (STAIN.at(tile.expand(len(points), -1, -1, -1), points) * 255).round() / 255


def searched(target, tiles, labels, attack=None):
    return (attack or WorstStain())(target, tiles, labels, STAIN, TileGenerators.of(tiles))


def margins(target, tiles, labels, draws=1):
    return margin(target.exact_logits(tiles, draws, TileGenerators.of(tiles[:1], "fresh")), labels)


@pytest.fixture
def case(phantom, cpu):
    tiles = to_batch(phantom.tiles[:96:4, :8, :8])
    model = nn.Sequential(nn.Conv2d(3, 8, 3), nn.BatchNorm2d(8, momentum=1), nn.Tanh(), nn.Flatten(), nn.Linear(288, 4))
    model(tiles)
    return Target(model, tiles, cpu), tiles


def fooled_by_grid_and_search(target, tiles, points):
    labels = target.exact_logits(tiles, 1, None)[0].argmax(1)
    highest = [margins(target, stored(tile, points), label).max() for tile, label in zip(tiles, labels, strict=True)]
    return torch.stack(highest) > 0, margins(target, searched(target, tiles, labels).tiles, labels)[0] > 0


def test_it_fools_every_tile_that_a_fine_grid_fools(case):
    by_grid, by_search = fooled_by_grid_and_search(*case, grid(9))
    assert by_grid.any() and not by_grid.all() and by_search[by_grid].all()


@pytest.mark.parametrize("kind", [Reinhard, Macenko])
def test_behind_a_normaliser_it_leaves_no_more_tiles_than_a_grid(case, kind):
    bare, tiles = case
    by_grid, by_search = fooled_by_grid_and_search(bare.behind(kind.fit(tiles), "normaliser"), tiles, grid(5))
    assert by_search.sum() >= by_grid.sum() > 0


class WrongNear(nn.Module):
    """It names class 1 only within `radius` of one tile."""

    def __init__(self, centre, radius):
        super().__init__()
        self.centre, self.radius = centre, radius

    def forward(self, tiles):
        distance = (tiles - self.centre).square().mean((1, 2, 3)).add(1e-12).sqrt()
        return torch.stack([distance, torch.full_like(distance, self.radius)], 1)


def test_the_gradient_finds_a_fault_between_the_corners(case, cpu):
    tile, label = case[1][:1], torch.tensor([0])
    target = Target(WrongNear(stored(tile, torch.tensor([[0.9, -0.2, 0.4, -0.3]])), 0.008), tile, cpu)
    left = [
        margins(target, searched(target, tile, label, WorstStain(starts, queries=0)).tiles, label) for starts in (0, 2)
    ]
    assert left[0] < 0 < left[1]


def test_a_tile_that_only_a_change_would_put_right_stays_wrong(case, cpu):
    tile, label = case[1][:1], torch.tensor([0])
    target = Target(WrongNear(tile, 0.001), tile, cpu)
    for each in (target, target.behind(Noise(1e-4), "noise")):
        assert torch.equal(searched(each, tile, label).tiles, tile)


def test_it_searches_through_the_defence(case, cpu):
    class Inverting(Defence):
        def change(self, tiles, generator):
            return 1 - tiles

    tile, label = case[1][:1], torch.tensor([0])
    bare = Target(WrongNear(1 - stored(tile, torch.tensor([[-1.0, -1, -1, -1]])), 0.004), tile, cpu)
    defended = bare.behind(Inverting(), "inverting")
    assert margins(defended, searched(defended, tile, label).tiles, label) > 0
    assert margins(bare, searched(bare, tile, label).tiles, label) < 0


def test_under_noise_it_is_as_strong_as_the_corners_judged_on_many_draws(case):
    bare, tiles = case
    target, labels = bare.behind(Noise(0.02), "noise"), bare.classifier(tiles).argmax(1)
    corners = grid(2)
    right = [
        (margins(target, stored(tile, corners), label, 32) < 0).float().mean(0).min()
        for tile, label in zip(tiles, labels, strict=True)
    ]
    left = (margins(target, searched(target, tiles, labels).tiles, labels, 32) < 0).float().mean()
    assert left <= torch.stack(right).mean() + 0.02 < 0.9


def test_a_model_without_a_gradient_is_flagged(case, cpu):
    class Stepped(WrongNear):
        def forward(self, tiles):
            return super().forward(tiles.round())

    tiles, labels = case[1][:2], torch.tensor([0, 0])
    for kind, is_dead in ((Stepped, True), (WrongNear, False)):
        assert searched(Target(kind(-1, 0), tiles, cpu), tiles, labels).measures["dead_gradient"].all() == is_dead
