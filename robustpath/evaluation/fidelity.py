"""How far a changed tile is from the clean one: in pixels, sharpness, spectrum and stains."""

from functools import cache

import numpy as np
from scipy import fft

from robustpath.imaging.stains import INTENSITY_FLOOR, STAIN_MATRIX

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
PIXELS_AT_ONCE = 2**15  # so that the maps stay in the processor's cache
SSIM_SIDE, SSIM_CONSTANTS = 7, (0.01, 0.03)  # scikit-image's


def fidelity_of(clean: np.ndarray, changed: np.ndarray) -> dict[str, np.ndarray]:
    """Each metric for each tile, from grey levels as (tiles, height, width, 3). PSNR is infinite if the two agree."""
    block = max(1, PIXELS_AT_ONCE // clean[0, ..., 0].size)
    parts = [_metrics(clean[at : at + block], changed[at : at + block]) for at in range(0, len(clean), block)]
    return {name: np.concatenate([part[name] for part in parts]) for name in METRICS}


def power_spectra(tiles: np.ndarray) -> np.ndarray:
    """Radially averaged power of the grey tiles in dB. Column k is k + 1 cycles across the tile, up to Nyquist."""
    return _spectra(tiles @ LUMA)


def _metrics(clean: np.ndarray, changed: np.ndarray) -> dict[str, np.ndarray]:
    # Whole numbers keep SSIM's differences of large sums exact, in half the memory of float64.
    exact = np.int32 if clean.dtype == changed.dtype == np.uint8 else float
    pair = np.stack([clean, changed]).transpose(0, 1, 4, 2, 3).astype(exact, order="C")
    with np.errstate(divide="ignore"):
        psnr = 10 * np.log10(255**2 / _mean(np.square(pair[0] - pair[1])))
    grey = (LUMA @ pair.reshape(2 * len(clean), 3, -1).astype(float)).reshape(-1, *clean.shape[1:3])
    spectral_error = np.subtract(*np.split(_spectra(grey), 2)) ** 2
    sharpness, laplacian = (np.split(each, 2) for each in _sharpness(grey))
    light = np.maximum(pair.astype(np.float32), 255 * INTENSITY_FLOOR).reshape(2, len(clean), 3, -1)
    stain_error = np.abs(np.linalg.inv(STAIN_MATRIX).T[:2].astype(np.float32) @ np.log(light[0] / light[1]))
    return {
        "psnr": psnr,
        "ssim": _ssim(*pair),
        "sharpness": sharpness[1],
        "clean_sharpness": sharpness[0],
        "laplacian_variance": laplacian[1],
        "clean_laplacian_variance": laplacian[0],
        "psd_mse": spectral_error.mean(1),
        "high_band_mse": spectral_error[:, spectral_error.shape[1] // 2 :].mean(1),
        "haematoxylin_mae": _mean(stain_error[:, 0]),
        "eosin_mae": _mean(stain_error[:, 1]),
    }


def _mean(maps: np.ndarray) -> np.ndarray:
    return maps.reshape(len(maps), -1).mean(1, dtype=np.float32 if maps.dtype == np.float32 else float).astype(float)


def _ssim(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Wang et al.'s (2004), from sums over each window that lies inside the tile."""
    height, width = first.shape[2:]
    if min(height, width) < SSIM_SIDE:
        return np.full(len(first), np.nan)
    count, (of_means, of_spreads) = SSIM_SIDE**2, ((255 * each) ** 2 for each in SSIM_CONSTANTS)
    x, y, squares, products = (_window_sums(each) for each in (first, second, first**2 + second**2, first * second))
    crossed, squared = 2 * x * y, x * x + y * y
    covariances, variances = 2 * count * products - crossed, count * squares - squared
    of_means, of_spreads = of_means * count**2, of_spreads * count * (count - 1)
    similarity = (crossed.astype(np.float32) + of_means) * (covariances.astype(np.float32) + of_spreads)
    similarity /= (squared.astype(np.float32) + of_means) * (variances.astype(np.float32) + of_spreads)
    return _mean(similarity.reshape(first.shape)[..., : height - SSIM_SIDE + 1, : width - SSIM_SIDE + 1])


def _window_sums(maps: np.ndarray) -> np.ndarray:
    """Flat, and by each window's first corner. Running over the edges is faster; those windows are cut off later."""
    width = maps.shape[-1]
    sums = np.concatenate([maps.ravel(), np.zeros((SSIM_SIDE - 1) * (width + 1), maps.dtype)])
    for step in (1, width):
        twos = sums[:-step] + sums[step:]
        sums = twos[: -5 * step] + twos[2 * step : -3 * step] + twos[4 * step : -step] + sums[6 * step :]
    return sums


def _spectra(grey: np.ndarray) -> np.ndarray:
    size = min(grey.shape[1:])
    rings, weights = _rings(size)
    waves = fft.rfft2(grey[:, :size, :size], norm="ortho").reshape(len(grey), -1)
    means = np.stack([np.bincount(rings, tile) for tile in (waves.real**2 + waves.imag**2) * weights])
    return 10 * np.log10(means[:, 1 : size // 2 + 1] + ROUNDING_POWER)


@cache
def _rings(size: int) -> tuple[np.ndarray, np.ndarray]:
    """For each frequency of a real transform, its ring and its weight in that ring's mean. Most stand for two."""
    across = fft.rfftfreq(size, 1 / size)
    rings = np.rint(np.hypot(fft.fftfreq(size, 1 / size)[:, None], across)).astype(int).ravel()
    copies = np.tile(np.where((across == 0) | (2 * across.round() == size), 1, 2), size)
    return rings, copies / np.bincount(rings, copies)[rings]


def _sharpness(grey: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The mean Sobel magnitude and the variance of the Laplacian, with mirrored edges."""
    padded = np.pad(grey.astype(np.float32), ((0, 0), (1, 1), (1, 1)), "reflect")
    left, middle, right = padded[..., :-2], padded[..., 1:-1], padded[..., 2:]
    slope, sides = right - left, left + right
    smooth = sides + 2 * middle
    across, down = slope[:, :-2] + 2 * slope[:, 1:-1] + slope[:, 2:], smooth[:, 2:] - smooth[:, :-2]
    laplacian = sides[:, 1:-1] + middle[:, :-2] + middle[:, 2:] - 4 * middle[:, 1:-1]
    return _mean(np.sqrt(across**2 + down**2)), _mean(laplacian**2) - _mean(laplacian) ** 2
