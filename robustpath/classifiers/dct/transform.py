"""The orthonormal 2-D DCT-II and its inverse, as two matrix products on channels-last maps."""

import math

import torch
from torch import Tensor, nn


class LowPassDCT(nn.Module):
    """Computes only the lowest `kept` x `kept` coefficients. With `kept == side` it is the whole transform."""

    basis: Tensor

    def __init__(self, side: int, kept: int) -> None:
        super().__init__()
        frequencies, positions = torch.arange(kept).double()[:, None], torch.arange(side).double()
        basis = math.sqrt(2 / side) * torch.cos(math.pi / side * (positions + 0.5) * frequencies)
        basis[0] /= math.sqrt(2)
        self.register_buffer("basis", basis.float(), persistent=False)

    def forward(self, maps: Tensor) -> Tensor:
        """(batch, side, side, channels) to (batch, kept, kept, channels)."""
        return _along_both_axes(self.basis, maps)

    def inverse(self, spectrum: Tensor) -> Tensor:
        """Back to the full side, as if the missing coefficients were zero."""
        return _along_both_axes(self.basis.T, spectrum)


def _along_both_axes(matrix: Tensor, maps: Tensor) -> Tensor:
    return torch.einsum("vw,buwc->buvc", matrix, torch.einsum("uh,bhwc->buwc", matrix, maps))
