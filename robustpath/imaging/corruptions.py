"""What a scanner or a slide's preparation does to a tile, after MedMNIST-C (Di Salvo et al., 2024).

Each takes a batch, one of its settings in `config.tables.CORRUPTIONS`, and a source of uniform numbers.
"""

import io
import math
from collections.abc import Callable, Iterator

import numpy as np
import torch
from PIL import Image, ImageEnhance
from torch import Tensor
from torch.nn import functional

from robustpath.imaging.batches import to_batch, to_pixels

Uniform = Callable[[int], Tensor]
"""Gives (tiles, count) numbers in [0, 1)."""

PUBLISHED_SIDE = 224  # lengths are in pixels of such a tile, and scale with the side
MOST_MARKS = 25
DEPOSIT_RADII, FEWEST_BUBBLES, SMALLEST_BUBBLE, BUBBLE_RIM = (4, 12), 7, 3, 2
BUBBLE_OPACITY, RIM_OPACITY = 100 / 255, 130 / 255


def jpeg(tiles: Tensor, quality: int, uniform: Uniform | None = None) -> Tensor:
    def round_trip(image: Image.Image) -> Image.Image:
        buffer = io.BytesIO()
        image.save(buffer, "JPEG", quality=quality)
        return Image.open(buffer)

    return _with_pillow(tiles, round_trip)


def pixelate(tiles: Tensor, share: float, uniform: Uniform) -> Tensor:
    (height, width), box = tiles.shape[2:], Image.Resampling.BOX
    small = (max(1, int(width * share)), max(1, int(height * share)))
    return _with_pillow(tiles, lambda image: image.resize(small, box).resize((width, height), box))


def brightness(tiles: Tensor, factor: float, uniform: Uniform) -> Tensor:
    return _with_pillow(tiles, lambda image: ImageEnhance.Brightness(image).enhance(factor))


def contrast(tiles: Tensor, factor: float, uniform: Uniform) -> Tensor:
    return _with_pillow(tiles, lambda image: ImageEnhance.Contrast(image).enhance(factor))


def saturation(tiles: Tensor, added: float, uniform: Uniform) -> Tensor:
    """Adds to the S of HSV; torchvision can only multiply it. Grey has the hue of red, as in scikit-image."""
    value = tiles.amax(1, keepdim=True)
    chroma = value - tiles.amin(1, keepdim=True)
    hue = torch.where(chroma > 0, (value - tiles) / chroma, tiles.new_tensor([0, 1, 1]).view(3, 1, 1))
    return value - hue * torch.minimum(chroma + added * value, value)


def defocus(tiles: Tensor, radius: int, uniform: Uniform) -> Tensor:
    square = torch.cartesian_prod(*[torch.arange(-radius, radius + 1.0, device=tiles.device)] * 2)
    disc = square[square.square().sum(1) <= radius**2]
    return _mean_of_shifts(tiles, disc[None], torch.ones_like(disc[:, 0]), radius)


def motion(tiles: Tensor, setting: tuple[int, int], uniform: Uniform) -> Tensor:
    """A trail that fades as half a Gaussian, within 45 degrees of the horizontal."""
    radius, sigma = setting
    distances, angles = torch.arange(2 * radius + 1.0, device=tiles.device), (uniform(1) - 0.5) * math.pi / 2
    shifts = torch.stack([distances * angles.sin(), distances * angles.cos()], 2)
    return _mean_of_shifts(tiles, shifts, (-0.5 * (distances / sigma) ** 2).exp(), 2 * radius)


def deposits(tiles: Tensor, most: int, uniform: Uniform) -> Tensor:
    """From one to `most` black discs."""
    for inside in _discs(tiles, (1, most), DEPOSIT_RADII, uniform):
        tiles = tiles * (1 - (inside + 0.5).clamp(0, 1))
    return tiles


def bubbles(tiles: Tensor, setting: tuple[int, int], uniform: Uniform) -> Tensor:
    """Pale discs with a paler rim. `setting` is the largest radius, and the most bubbles."""
    (largest, most), opacity = setting, torch.zeros_like(tiles[:, :1])
    for inside in _discs(tiles, (FEWEST_BUBBLES, most), (SMALLEST_BUBBLE, largest), uniform):
        for reach, shade in ((BUBBLE_RIM * _scale(tiles), RIM_OPACITY), (0, BUBBLE_OPACITY)):
            opacity.lerp_(opacity.new_tensor(shade), (inside + (reach + 0.5)).clamp_(0, 1))
    return tiles + opacity * (1 - tiles)


def _with_pillow(tiles: Tensor, change: Callable[[Image.Image], Image.Image]) -> Tensor:
    changed = [np.asarray(change(Image.fromarray(pixels))) for pixels in to_pixels(tiles)]
    return to_batch(np.stack(changed), tiles.device)


def _scale(tiles: Tensor) -> float:
    return min(tiles.shape[2:]) / PUBLISHED_SIDE


def _mean_of_shifts(tiles: Tensor, shifts: Tensor, weights: Tensor, reach: int) -> Tensor:
    """`shifts` is (tiles or 1, count, 2). In the spectrum, so that a small tile can move by a part of a pixel."""
    scale = _scale(tiles)
    margin = min(math.ceil(reach * scale / 4 + 1) * 4, min(tiles.shape[2:]) - 1)
    padded = functional.pad(tiles, (margin,) * 4, mode="reflect")
    height, width = padded.shape[2:]

    def waves(cycles: Tensor, distances: Tensor) -> Tensor:
        # On a larger tile the shifts lie several pixels apart, and each stands for the pixels between.
        filled = (cycles * max(scale, 1)).sinc() / cycles.sinc()
        angles = 2 * math.pi * scale * cycles * distances[..., None]
        return torch.complex(angles.cos(), angles.sin()) * filled

    down = waves(torch.fft.fftfreq(height, device=tiles.device), shifts[..., 0]) * (weights / weights.sum())[:, None]
    across = waves(torch.fft.rfftfreq(width, device=tiles.device), shifts[..., 1])
    blurred = torch.fft.irfft2(torch.fft.rfft2(padded) * (down.mT @ across)[:, None], (height, width))
    return blurred[..., margin:-margin, margin:-margin]


def _discs(tiles: Tensor, counts: tuple[int, int], radii: tuple[int, int], uniform: Uniform) -> Iterator[Tensor]:
    """For each disc, how far each pixel lies inside it. A higher severity keeps the places of a lower one."""
    count = counts[0] + (uniform(1) * (counts[1] - counts[0] + 1)).floor().view(-1, 1, 1, 1)
    rows, columns = (torch.arange(side, device=tiles.device) + 0.5 for side in tiles.shape[2:])
    chances = uniform(3 * MOST_MARKS).T.reshape(MOST_MARKS, 3, -1, 1, 1, 1)
    for number, (down, across, size) in enumerate(chances[: counts[1]]):
        radius = (radii[0] + size * (radii[1] - radii[0])) * _scale(tiles)
        squares = (rows[:, None] - down * len(rows)) ** 2 + (columns - across * len(columns)) ** 2
        yield torch.where(number < count, radius, -math.inf) - squares.sqrt_()
