"""What every entry of DEFENCES must do."""

from pkgutil import resolve_name

import pytest
import torch

from robustpath.attacks.target import Target
from robustpath.config.defence import DefenceEntry
from robustpath.config.purifier import Autoencoder, Backbone, Teacher
from robustpath.config.tables import DEFENCES
from robustpath.defences.diffusion.codec import compact_codec
from robustpath.imaging.batches import to_batch
from robustpath.runtime.seeds import TileGenerators
from robustpath.training.backbones import untuned_teacher


@pytest.fixture(params=DEFENCES)
def defence(request, phantom):
    (home, keys), entry = DEFENCES[request.param], DefenceEntry(kind=request.param)
    settings = entry.model_dump(include=keys) | ({"timestep": 3} if "timestep" in keys else {})
    if entry.is_fitted:
        return resolve_name(home).fit(phantom.split("train")).eval()
    if entry.needs_teacher:
        settings["diffusion"] = untuned_teacher(
            Backbone(), Teacher(widths=(8,)), compact_codec(Autoencoder(width=8), None)
        )
    return resolve_name(home)(**settings).eval()


@pytest.fixture
def tiles(phantom):
    return torch.cat([to_batch(phantom.tiles[:2]), torch.ones(1, 3, 16, 16), torch.zeros(1, 3, 16, 16)])


def test_it_gives_tiles_and_says_whether_it_is_random(defence, tiles):
    first, second = defence(tiles), defence(tiles)
    assert first.shape == tiles.shape and first.min() >= 0 and first.max() <= 1 + 1e-6
    assert torch.equal(first, second) != defence.is_random and not torch.equal(first, tiles)


def test_a_tiles_draws_do_not_depend_on_its_neighbours(defence, tiles):
    together = defence.draws(tiles, 2, TileGenerators.of(tiles))
    alone = defence.draws(tiles[1:2], 2, TileGenerators.of(tiles[1:2]))
    torch.testing.assert_close(alone, together[1::4], atol=1e-4, rtol=0)


def test_an_attacker_gets_a_finite_gradient_through_it(defence, tiles, small_classifier, cpu):
    target = Target(small_classifier, tiles, cpu).behind(defence, "defence")
    logits = target.logits(tiles.requires_grad_(), 2, TileGenerators.of(tiles))
    (gradient,) = torch.autograd.grad(logits[..., 0].sum(), tiles)
    assert gradient.isfinite().all() and gradient[:2].flatten(1).any(1).all()
