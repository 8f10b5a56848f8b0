"""The orthonormal two-dimensional Haar transform."""

import torch
from torch import Tensor
from torch.nn import functional


def haar(maps: Tensor) -> tuple[Tensor, Tensor]:
    """One level: LL, and the stacked LH, HL and HH. An odd side repeats its last row or column."""
    maps = functional.pad(maps, (0, maps.shape[-1] % 2, 0, maps.shape[-2] % 2), mode="replicate")
    a, b, c, d = (maps[..., row::2, column::2] for row in (0, 1) for column in (0, 1))
    return (a + b + c + d) / 2, torch.stack([a + b - c - d, a - b + c - d, a - b - c + d]) / 2
