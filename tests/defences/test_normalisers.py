import numpy as np
import pytest
import torch
import torchstain
from PIL import Image

from robustpath import load_purifier
from robustpath.defences.folders import purify_folder
from robustpath.defences.normalisers import Macenko, Reinhard
from robustpath.errors import UserError
from robustpath.imaging.batches import to_batch, to_pixels
from robustpath.imaging.deconvolution import mix_stains

pytestmark = pytest.mark.parametrize("kind", [Macenko, Reinhard])


@pytest.fixture
def stained():
    amounts = torch.rand(4, 3, 24, 24) * torch.rand(4, 3, 1, 1).add(0.5) * torch.tensor([1, 0.7, 0.03]).view(3, 1, 1)
    return to_pixels(mix_stains(amounts))


def by_torchstain(kind, reference, tiles):
    oracle = getattr(torchstain.normalizers, f"{kind.__name__}Normalizer")(backend="numpy")
    oracle.fit(reference)
    return np.stack([oracle.normalize(tile)[0] if kind is Macenko else oracle.normalize(tile) for tile in tiles])


def gap_to_torchstain(kind, reference, tiles):
    """It truncates where we round, so that one grey level is agreement."""
    ours = to_pixels(kind.fit(reference)(to_batch(tiles)))
    assert np.abs(ours.astype(int) - tiles).mean() > 3
    return np.abs(ours.astype(int) - by_torchstain(kind, reference, tiles)).max()


def test_it_agrees_with_torchstain(kind, stained):
    assert gap_to_torchstain(kind, stained[0], stained[1:]) <= 1


def test_it_agrees_with_torchstain_on_real_tiles(kind, real_data):
    files = [
        file
        for folder in sorted((real_data / "kather2016_64px").rglob("0[1-46]_*/"))
        for file in sorted(folder.iterdir())[::60]
    ]
    tiles = np.stack([np.asarray(Image.open(file).convert("RGB")) for file in files])
    assert len(tiles) > 50 and gap_to_torchstain(kind, tiles[0], tiles[1:]) <= 1


def test_blank_tiles_stay_as_they_are_and_nothing_gives_a_gradient_that_is_not_finite(kind, stained):
    glass, speck = 0.95 + 0.01 * torch.rand(3, 24, 24), torch.ones(3, 24, 24)
    speck[:, 0, 0] = 0.3
    flat = torch.tensor([[0.0, 0, 0], [0.8, 0.4, 0.6]]).view(2, 3, 1, 1).expand(2, 3, 24, 24)
    odd = [torch.rand(1, 24, 24).expand(3, -1, -1), torch.rand(3, 24, 24).round(), to_batch(stained)[1]]
    tiles = torch.stack([torch.ones(3, 24, 24), glass, speck, *flat, *odd]).requires_grad_()
    normalised = kind.fit(stained)(tiles)
    assert torch.equal(normalised[:3], tiles[:3]) and 0 <= normalised.min() <= normalised.max() <= 1
    assert torch.autograd.grad(normalised.square().sum(), tiles)[0].isfinite().all()
    with pytest.raises(UserError, match="no reference tile shows stained tissue"):
        kind.fit(np.full((2, 8, 8, 3), 255, np.uint8))


def test_the_gradient_includes_the_estimate_of_the_stains(kind, stained):
    normaliser, tile = kind.fit(stained).double(), to_batch(stained[:1, :6, :6]).double().requires_grad_()
    assert torch.autograd.gradcheck(normaliser, tile, eps=1e-7, atol=1e-4, fast_mode=True)


def test_a_saved_one_purifies_a_large_image_without_seams(kind, stained, tmp_path):
    (tmp_path / "training").mkdir()
    for number, tile in enumerate(stained[:3]):
        Image.fromarray(tile).save(tmp_path / f"training/{number}.png")
    fitted = kind.fit(tmp_path / "training")
    fitted.save(tmp_path / "model")
    assert torch.equal(load_purifier(tmp_path / "model").target, kind.fit(to_batch(stained[:3])).target)
    wide = np.hstack([np.tile(tile, (1, 12, 1)) for tile in stained[2:]])
    Image.fromarray(wide).save(tmp_path / "wide.png")
    purify_folder(tmp_path / "model", tmp_path / "wide.png", tmp_path / "out")
    whole = to_pixels(fitted(to_batch(wide[None])))[0]
    assert np.abs(np.asarray(Image.open(tmp_path / "out/wide.png")).astype(int) - whole).max() <= 1
