"""Differentiable colour deconvolution of a batch."""

import numpy as np
import torch
from torch import Tensor

from robustpath.imaging.stains import INTENSITY_FLOOR, STAIN_MATRIX


def separate_stains(tiles: Tensor) -> Tensor:
    """RGB channels to haematoxylin, eosin and residual: C = OD M^-1."""
    return _times(-tiles.clamp(min=INTENSITY_FLOOR).log(), np.linalg.inv(STAIN_MATRIX))


def mix_stains(amounts: Tensor) -> Tensor:
    return (-_times(amounts, STAIN_MATRIX)).exp()


def _times(channels: Tensor, matrix: np.ndarray) -> Tensor:
    with torch.autocast(channels.device.type, enabled=False):
        return torch.einsum("nchw,cd->ndhw", channels, channels.new_tensor(matrix))
