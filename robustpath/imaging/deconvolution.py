"""Differentiable colour deconvolution of a batch."""

import numpy as np
import torch
from torch import Tensor

from robustpath.imaging.colours import mix_channels
from robustpath.imaging.stains import INTENSITY_FLOOR, STAIN_MATRIX

STAIN_CORNERS = torch.cartesian_prod(*[torch.tensor([-1.0, 1.0])] * 4)


def separate_stains(tiles: Tensor) -> Tensor:
    """RGB channels to haematoxylin, eosin and residual: C = OD M^-1."""
    return mix_channels(-tiles.clamp(min=INTENSITY_FLOOR).log(), np.linalg.inv(STAIN_MATRIX))


def mix_stains(amounts: Tensor) -> Tensor:
    return (-mix_channels(amounts, STAIN_MATRIX)).exp()


def restain(tiles: Tensor, changes: Tensor) -> Tensor:
    """A row (a, b, c, d) of `changes` turns a tile's haematoxylin H into (1 + a) H + c / 4, and its eosin likewise."""
    scale, shift = changes[..., None, None].chunk(2, 1)
    added = mix_channels(separate_stains(tiles)[:, :2] * scale + shift / 4, STAIN_MATRIX[:2])
    return (tiles + tiles.clamp(min=INTENSITY_FLOOR) * (-added).expm1()).clamp(0, 1)  # no change leaves black black
