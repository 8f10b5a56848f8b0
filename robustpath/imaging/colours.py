"""Between sRGB in [0, 1] and CIE L*a*b* under daylight (D65), differentiably."""

import numpy as np
import torch
from torch import Tensor

_PRIMARIES = np.array([[0.412453, 0.357580, 0.180423], [0.212671, 0.715160, 0.072169], [0.019334, 0.119193, 0.950227]])
_TO_XYZ = _PRIMARIES.T / [0.95047, 1, 1.08883]  # as shares of white
_TO_LAB = np.array([[0.0, 500, 0], [116, -500, 200], [0, 0, -200]])
_KNEE = 6 / 29  # below it the cube root gives way to a straight line


def mix_channels(maps: Tensor, matrix: np.ndarray) -> Tensor:
    """Each pixel, as a row, times `matrix`."""
    with torch.autocast(maps.device.type, enabled=False):
        mixer = maps.new_tensor(matrix.T).expand(len(maps), -1, -1)
        return mixer.bmm(maps.flatten(2)).unflatten(2, maps.shape[2:])


def to_lab(tiles: Tensor) -> Tensor:
    light = torch.where(tiles > 0.04045, _power((tiles + 0.055) / 1.055, 2.4), tiles / 12.92)
    xyz = mix_channels(light, _TO_XYZ)
    return mix_channels(torch.where(xyz > _KNEE**3, _power(xyz, 1 / 3) - 4 / 29, xyz / (3 * _KNEE**2)), _TO_LAB)


def from_lab(lab: Tensor) -> Tensor:
    roots = mix_channels(lab, np.linalg.inv(_TO_LAB)) + 4 / 29
    xyz = torch.where(roots > _KNEE, roots**3, 3 * _KNEE**2 * (roots - 4 / 29))
    light = mix_channels(xyz, np.linalg.inv(_TO_XYZ))
    return torch.where(light > 0.0031308, 1.055 * _power(light, 1 / 2.4) - 0.055, 12.92 * light).clamp(0, 1)


def lab_style(lab: Tensor) -> Tensor:
    """(tiles, 6): the mean of each channel, then its deviation."""
    variance, mean = torch.var_mean(lab, (2, 3), correction=0)
    return torch.cat([mean, variance.clamp(min=0.01).sqrt()], 1)  # under that there is only rounding noise


def restyle(lab: Tensor, own: Tensor, wanted: Tensor) -> Tensor:
    """RGB tiles whose style has gone from `own` to `wanted` (Reinhard et al., 2001)."""
    (mean, deviation), (new_mean, new_deviation) = (style[..., None, None].chunk(2, 1) for style in (own, wanted))
    return from_lab((lab - mean) * (new_deviation / deviation) + new_mean)


def _power(values: Tensor, exponent: float) -> Tensor:
    """Several times as fast as `pow` on a CPU. The floor keeps the gradient finite where `where` takes the line."""
    return (values.clamp(min=1e-4).log() * exponent).exp()
