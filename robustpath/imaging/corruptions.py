"""What a scanner or a slide's preparation does to a tile, after MedMNIST-C (Di Salvo et al., 2024).

Each takes a batch, one of its settings in `config.tables.CORRUPTIONS`, and a source of uniform numbers. Those that
work on stored tiles are in `recoding`.
"""

import math
from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn import functional

Uniform = Callable[[int], Tensor]
"""Gives (tiles, count) numbers in [0, 1)."""

PUBLISHED_SIDE = 224  # lengths are in pixels of such a tile, and scale with the side
MOST_MARKS = 25
DEPOSIT_RADII, FEWEST_BUBBLES, SMALLEST_BUBBLE, BUBBLE_RIM = (4, 12), 7, 3, 2
BUBBLE_OPACITY, RIM_OPACITY = 100 / 255, 130 / 255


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
    return tiles * (1 - _discs(tiles, (1, most), DEPOSIT_RADII, [(0, 1)], uniform))


def bubbles(tiles: Tensor, setting: tuple[int, int], uniform: Uniform) -> Tensor:
    """Pale discs with a paler rim. `setting` is the largest radius, and the most bubbles."""
    (largest, most), layers = setting, [(BUBBLE_RIM * _scale(tiles), RIM_OPACITY), (0, BUBBLE_OPACITY)]
    opacity = _discs(tiles, (FEWEST_BUBBLES, most), (SMALLEST_BUBBLE, largest), layers, uniform)
    return tiles.lerp(tiles.new_ones(()), opacity)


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


def _discs(
    tiles: Tensor, counts: tuple[int, int], radii: tuple[int, int], layers: list[tuple[float, float]], uniform: Uniform
) -> Tensor:
    """Each pixel's opacity. A layer is a reach past the radius, and an opacity. More discs keep the places of fewer."""
    (height, width), numbers = tiles.shape[2:], torch.arange(counts[1], device=tiles.device)
    count = counts[0] + (uniform(1) * (counts[1] - counts[0] + 1)).floor().view(-1, 1, 1)
    down, across, size = uniform(3 * MOST_MARKS).T.reshape(MOST_MARKS, 3, -1, 1, 1)[: counts[1]].unbind(1)
    radius = torch.where(
        numbers.view(-1, 1, 1, 1) < count, (radii[0] + size * (radii[1] - radii[0])) * _scale(tiles), -9
    )
    # Each disc is drawn on a patch of its own, in a frame that lets it hang over the edge.
    frame = math.ceil(radii[1] * _scale(tiles) + layers[0][0]) + 1
    steps = torch.arange(-frame, frame + 1, device=tiles.device)
    rows, columns = (down * height).long() + steps[:, None], (across * width).long() + steps
    inside = radius - ((rows + 0.5 - down * height) ** 2 + (columns + 0.5 - across * width) ** 2).sqrt_()
    places = ((rows + frame) * (width + 2 * frame) + columns + frame).flatten(2)
    covers = [((inside + (reach + 0.5)).clamp_(0, 1).flatten(2), tiles.new_tensor(shade)) for reach, shade in layers]
    opacity = tiles.new_zeros(len(tiles), (height + 2 * frame) * (width + 2 * frame))
    for number, place in enumerate(places):
        patch = opacity.gather(1, place)
        for cover, shade in covers:
            patch.lerp_(shade, cover[number])
        opacity.scatter_(1, place, patch)
    return opacity.view(len(tiles), 1, height + 2 * frame, -1)[..., frame:-frame, frame:-frame]
