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
    scale, shift = changes.expand(len(tiles), -1)[..., None].chunk(2, 1)
    separating, mixing = (tiles.new_tensor(each) for each in (np.linalg.inv(STAIN_MATRIX).T[:2], STAIN_MATRIX[:2].T))
    light = tiles.clamp(min=INTENSITY_FLOOR)
    with torch.autocast(tiles.device.type, enabled=False):  # all of it is one affine map of the logarithms
        gain = (mixing @ shift / -4).baddbmm(mixing @ (scale * separating), light.log().flatten(2)).exp()
    return tiles.addcmul(light, gain.view(tiles.shape) - 1).clamp(0, 1)  # no change leaves black black
