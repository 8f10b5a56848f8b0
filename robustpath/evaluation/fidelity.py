"""How far a changed tile is from the clean one: in pixels, sharpness, spectrum and stains."""

import numpy as np
from scipy import fft, ndimage
from skimage.metrics import structural_similarity

from robustpath.imaging.stains import stain_amounts

METRICS = [
    "psnr",
    "ssim",
    "sharpness",
    "clean_sharpness",
    "laplacian_variance",
    "clean_laplacian_variance",
    "psd_mse",
    "high_band_mse",
    "haematoxylin_mae",
    "eosin_mae",
]
LUMA = np.array([0.299, 0.587, 0.114])
ROUNDING_POWER = 1 / 12  # what 8-bit rounding adds at every frequency; it keeps a flat tile's decibels finite
PIXELS_AT_ONCE = 2**18


def fidelity_of(clean: np.ndarray, changed: np.ndarray) -> dict[str, np.ndarray]:
    """Each metric for each tile, from grey levels as (tiles, height, width, 3). PSNR is infinite if the two agree."""
    block = max(1, PIXELS_AT_ONCE // clean[0, ..., 0].size)
    parts = [_metrics(clean[at : at + block], changed[at : at + block]) for at in range(0, len(clean), block)]
    return {name: np.concatenate([part[name] for part in parts]) for name in METRICS}


def power_spectra(tiles: np.ndarray) -> np.ndarray:
    """Radially averaged power of the grey tiles in dB. Column k is k + 1 cycles across the tile, up to Nyquist."""
    size = min(tiles.shape[1:3])
    cycles = fft.fftfreq(size, 1 / size)
    rings = np.rint(np.hypot(cycles[:, None], cycles)).astype(int).ravel()
    power = np.abs(fft.fft2(tiles[:, :size, :size] @ LUMA, norm="ortho")).reshape(len(tiles), -1) ** 2
    means = np.stack([np.bincount(rings, tile) for tile in power]) / np.bincount(rings).clip(1)
    return 10 * np.log10(means[:, 1 : size // 2 + 1] + ROUNDING_POWER)


def _metrics(clean: np.ndarray, changed: np.ndarray) -> dict[str, np.ndarray]:
    squared_error = np.square(clean.astype(float) - changed).mean((1, 2, 3))
    with np.errstate(divide="ignore"):
        psnr = 10 * np.log10(255**2 / squared_error)
    ssim = [structural_similarity(*pair, channel_axis=-1, data_range=255) for pair in zip(clean, changed, strict=True)]
    spectral_error = (power_spectra(clean) - power_spectra(changed)) ** 2
    stain_error = np.abs(stain_amounts(clean) - stain_amounts(changed)).mean((1, 2))
    clean_grey, grey = clean @ LUMA, changed @ LUMA
    return {
        "psnr": psnr,
        "ssim": np.array(ssim),
        "sharpness": _sobel_magnitude(grey),
        "clean_sharpness": _sobel_magnitude(clean_grey),
        "laplacian_variance": _laplacian_variance(grey),
        "clean_laplacian_variance": _laplacian_variance(clean_grey),
        "psd_mse": spectral_error.mean(1),
        "high_band_mse": spectral_error[:, spectral_error.shape[1] // 2 :].mean(1),
        "haematoxylin_mae": stain_error[:, 0],
        "eosin_mae": stain_error[:, 1],
    }


def _filtered(grey: np.ndarray, kernel: np.ndarray) -> np.ndarray:
    # ndimage.sobel and ndimage.laplace would also filter across the batch.
    return ndimage.correlate(grey, kernel[None], mode="mirror")


def _sobel_magnitude(grey: np.ndarray) -> np.ndarray:
    kernel = np.outer([1, 2, 1], [-1, 0, 1])
    return np.hypot(_filtered(grey, kernel), _filtered(grey, kernel.T)).mean((1, 2))


def _laplacian_variance(grey: np.ndarray) -> np.ndarray:
    return _filtered(grey, np.array([[0, 1, 0], [1, -4, 1], [0, 1, 0]])).var((1, 2))
