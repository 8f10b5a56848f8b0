import numpy as np
import pytest
import pywt
import skimage.color
import torch
from hypothesis import given
from hypothesis import strategies as st

import robustpath
from robustpath.data.sources.phantom import render
from robustpath.imaging import stains as numpy_stains
from robustpath.imaging.batches import to_batch
from robustpath.imaging.deconvolution import mix_stains, separate_stains
from robustpath.imaging.wavelets import haar
from robustpath.losses.semantic import semantic_loss


@given(st.integers(1, 19), st.integers(1, 19))
def test_haar_equals_pywavelets(height, width):
    maps = np.random.default_rng(height * width).random((2, 3, height, width))
    approximation, details = haar(torch.tensor(maps))
    expected, expected_details = pywt.dwt2(maps, "haar", mode="symmetric")
    np.testing.assert_allclose(approximation, expected, atol=1e-12)
    np.testing.assert_allclose(details, np.stack(expected_details), atol=1e-12)


@pytest.mark.parametrize("label", ["debris", "lymphocytes", "mucosa", "tumour"])
def test_separation_recovers_the_phantoms_true_stains(label):
    tile = render(label, 48, hue_drift=0)
    amounts = separate_stains(to_batch(tile.pixels[None]))[0].numpy()
    for found, true in zip(amounts, (tile.haematoxylin, tile.eosin), strict=False):
        assert np.abs(found - true).mean() < 0.05
        assert np.corrcoef(found.ravel(), true.ravel())[0, 1] > 0.9


def test_separation_equals_scikit_image():
    pixels = np.random.default_rng(0).integers(1, 256, (1, 9, 9, 3), dtype=np.uint8)
    # scikit-image divides optical density by -log(1e-6), and clips at 0.
    expected = skimage.color.separate_stains(pixels[0], np.linalg.inv(numpy_stains.STAIN_MATRIX)) * -np.log(1e-6)
    ours = separate_stains(to_batch(pixels))[0].permute(1, 2, 0).clamp(min=0)
    np.testing.assert_allclose(ours, expected, atol=1e-4)
    np.testing.assert_allclose(numpy_stains.stain_amounts(pixels[0]).clip(min=0), expected, atol=1e-9)


def test_mixing_inverts_separation():
    tiles = torch.rand(2, 3, 5, 5) * 0.9 + 0.1
    torch.testing.assert_close(mix_stains(separate_stains(tiles)), tiles)


def mdwt_by_pywavelets(error, levels):
    approximation, *details = pywt.wavedec2(error, "haar", level=levels)
    return np.abs(approximation).mean() + sum(2 * np.abs(band).mean() for level in details for band in level)


@pytest.mark.parametrize("levels", [1, 2])
def test_losses_follow_the_papers_equations(levels):
    purified, clean = np.random.default_rng(0).integers(0, 256, (2, 3, 16, 16, 3), dtype=np.uint8)
    error = numpy_stains.stain_amounts(purified) - numpy_stains.stain_amounts(clean)
    sawr = 2 * mdwt_by_pywavelets(error[..., 0], levels) + np.abs(pywt.dwt2(error[..., 1], "haar")[0]).mean()
    options = {} if levels == 2 else {"levels": levels}
    purified, clean = to_batch(purified), to_batch(clean)
    assert robustpath.losses.SAWRLoss(**options)(purified, clean).item() == pytest.approx(sawr, rel=1e-4)
    on_rgb = robustpath.losses.MultiLevelWaveletLoss(**options)(purified, clean).item()
    assert on_rgb == pytest.approx(mdwt_by_pywavelets((purified - clean).numpy(), levels), rel=1e-4)


@pytest.mark.parametrize("level", [0.0, 0.5, 1.0])
def test_sawr_is_finite_on_flat_tiles_of_odd_size(level):
    flat = torch.full((1, 3, 15, 15), level, requires_grad=True)
    loss = robustpath.losses.SAWRLoss()(flat, torch.rand(1, 3, 15, 15))
    loss.backward()
    assert loss.isfinite() and flat.grad.isfinite().all()
    assert robustpath.losses.SAWRLoss()(flat, flat) == 0


def test_semantic_loss_ignores_the_scale_of_the_features():
    clean = torch.tensor([[3.0, 4.0]])
    assert semantic_loss(2 * clean, clean) == semantic_loss(200 * clean, 100 * clean) == 1
