import numpy as np
import pandas as pd
import pytest
from PIL import Image
from scipy import ndimage
from skimage.metrics import peak_signal_noise_ratio, structural_similarity

from robustpath.evaluation import fidelity
from robustpath.evaluation.fidelity import METRICS, fidelity_of, power_spectra
from robustpath.imaging.stains import STAIN_MATRIX


def measure(clean, changed):
    return pd.DataFrame(fidelity_of(clean, changed))


def noise(seed, tiles=3, size=21):
    return np.random.default_rng(seed).integers(0, 256, (tiles, size, size, 3), dtype=np.uint8)


def stripes(cycles, amplitude, size=32):
    wave = 128 + amplitude * np.cos(2 * np.pi * cycles * np.arange(size) / size)
    return np.broadcast_to(wave.round().astype(np.uint8)[:, None], (1, size, size, 3))


def test_each_tile_matches_the_libraries_run_on_it_alone(monkeypatch):
    monkeypatch.setattr(fidelity, "PIXELS_AT_ONCE", 2 * 21**2)
    clean, changed = noise(0), noise(1)
    for row, before, after in zip(measure(clean, changed).itertuples(), clean, changed, strict=True):
        grey = after @ [0.299, 0.587, 0.114]
        sobel = np.hypot(*(ndimage.sobel(grey, axis, mode="mirror") for axis in (0, 1)))
        assert row.psnr == pytest.approx(peak_signal_noise_ratio(before, after))
        assert row.ssim == pytest.approx(structural_similarity(before, after, channel_axis=2))
        assert row.sharpness == pytest.approx(sobel.mean())
        assert row.laplacian_variance == pytest.approx(ndimage.laplace(grey, mode="mirror").var())
    assert list(measure(changed, clean)["clean_sharpness"]) == list(measure(clean, changed)["sharpness"])


def test_a_sinusoid_has_its_power_in_its_own_ring():
    spectrum = power_spectra(stripes(5, 100))[0]
    ring = sum(round(np.hypot(u, v)) == 5 for u in range(-16, 16) for v in range(-16, 16))
    assert len(spectrum) == 16
    assert spectrum[4] == pytest.approx(10 * np.log10(100**2 / 2 * 32**2 / ring), abs=0.05)
    assert np.delete(spectrum, 4).max() < spectrum[4] - 40


def test_only_fine_stripes_count_in_the_high_band():
    coarse, fine = (measure(stripes(0, 0), stripes(cycles, 50)).iloc[0] for cycles in (8, 16))
    assert coarse.psd_mse > 100 and coarse.high_band_mse == pytest.approx(0, abs=1e-9)
    assert fine.high_band_mse == pytest.approx(2 * fine.psd_mse)


def test_added_haematoxylin_shows_in_its_map_alone():
    def stained(*amounts):
        return np.full((1, 16, 16, 3), (255 * np.exp(-np.array(amounts) @ STAIN_MATRIX)).round(), dtype=np.uint8)

    row = measure(stained(0.2, 0.3, 0), stained(0.7, 0.3, 0)).iloc[0]
    assert (row.haematoxylin_mae, row.eosin_mae) == pytest.approx((0.5, 0), abs=0.02)


def test_one_colour_tiles_stay_finite():
    flat = np.stack([np.full((16, 16, 3), colour, np.uint8) for colour in (0, 255, (255, 0, 9))])
    assert np.isfinite(measure(flat, np.roll(flat, 1, axis=0))[METRICS]).all(axis=None)


def test_an_identical_tile_has_an_infinite_psnr():
    assert np.isinf(measure(noise(0), noise(0)).psnr).all()


def test_a_change_under_one_grey_level_is_measured_on_a_tile_that_is_not_square():
    clean = noise(0)[:, :15]
    assert measure(clean, clean + np.float32(0.255)).psnr.tolist() == pytest.approx([60] * 3, abs=0.01)


def test_the_laplacian_variance_of_real_tissue_is_on_the_papers_scale(real_data):
    files = [file for file in (real_data / "crc_val_224").rglob("*") if file.suffix in (".png", ".tif", ".tiff")]
    tiles = np.stack([np.asarray(Image.open(file).convert("RGB")) for file in files])
    means = measure(tiles, tiles)[METRICS].mean()
    assert (means.sharpness, means.laplacian_variance) == pytest.approx((108, 895), rel=0.03)
