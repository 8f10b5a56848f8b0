"""Wavelet-guided tokenisation (section 4.1 of the paper)."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional

BANDS = ("LL", "LH", "HL", "HH")
HAAR_SIGNS = (((1, 1), (1, 1)), ((1, 1), (-1, -1)), ((1, -1), (1, -1)), ((1, -1), (-1, 1)))


def token_grid(size: int) -> int:
    return math.ceil(size / 2)


class WaveletBand(nn.Module):
    """Eq. 1: a learnable 2 x 2 filter of stride 2 that starts as one Haar pattern."""

    def __init__(self, band: int, inputs: int, outputs: int) -> None:
        super().__init__()
        # Each channel has its own mix of the inputs; with one mix, all channels would stay the same for ever.
        mix = functional.normalize(torch.randn(outputs, inputs), dim=1)
        self.filters = nn.Parameter(mix[:, :, None, None] * torch.tensor(HAAR_SIGNS[band]) / 2)
        # One group and spread-out biases give the norm a fixed yardstick. Without it, the norm would erase
        # how dark and how rough a tile is, and blow up the noise on a blank one.
        self.bias = nn.Parameter(torch.linspace(-1, 1, outputs) * (2.0 if band == 0 else 0.5))
        self.norm = nn.GroupNorm(1, outputs)

    def forward(self, maps: Tensor) -> Tensor:
        return self.norm(functional.conv2d(maps, self.filters, self.bias, stride=2))


class WaveletLevel(nn.Module):
    def __init__(self, inputs: int, width: int, grid: int) -> None:
        super().__init__()
        self.bands = nn.ModuleList(WaveletBand(band, inputs, width // 4) for band in range(len(BANDS)))
        self.to_tokens = nn.ModuleList(
            nn.Sequential(nn.Linear(width // 4, width), nn.LayerNorm(width), nn.GELU()) for _ in BANDS
        )
        self.spatial_embedding = nn.Parameter(0.02 * torch.randn(grid, grid, width))
        self.band_embedding = nn.Parameter(0.02 * torch.randn(len(BANDS), width))

    def forward(self, maps: Tensor) -> tuple[Tensor, list[Tensor]]:
        """The LL maps, for the next level, and each band's tokens as (batch, grid, grid, width)."""
        if maps.shape[-1] % 2:
            maps = functional.pad(maps, (0, 1, 0, 1), mode="replicate")
        bands = [band(maps) for band in self.bands]
        tokens = []
        for band, to_tokens, embedding in zip(bands, self.to_tokens, self.band_embedding, strict=True):
            plain = to_tokens(band.permute(0, 2, 3, 1))
            tokens.append(plain + (self.spatial_embedding + embedding).to(plain.dtype))
        return bands[0], tokens


class LevelFusion(nn.Module):
    """Upsample, concatenate and project, computed as a sum so that the coarse half costs a quarter."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.fine = nn.Linear(width, width)
        self.coarse = nn.Linear(width, width, bias=False)
        self.norm = nn.LayerNorm(width)

    def forward(self, fine: Tensor, coarse: Tensor) -> Tensor:
        grid = fine.shape[1]
        doubled = self.coarse(coarse)[:, :, None, :, None].expand(-1, -1, 2, -1, 2, -1).flatten(3, 4).flatten(1, 2)
        return self.norm(functional.gelu(self.fine(fine) + doubled[:, :grid, :grid]))


class WaveletTokeniser(nn.Module):
    def __init__(self, size: int, width: int, levels: int) -> None:
        super().__init__()
        grid = token_grid(size)
        self.fine = WaveletLevel(3, width, grid)
        self.coarse = WaveletLevel(width // 4, width, token_grid(grid)) if levels == 2 else None
        self.fusions = nn.ModuleList(LevelFusion(width) for _ in BANDS if levels == 2)
        self.unify = nn.Sequential(nn.Linear(len(BANDS) * width, width), nn.LayerNorm(width))

    def forward(self, pixels: Tensor) -> tuple[Tensor, list[Tensor]]:
        """The unified tokens (Eq. 2) and each band's own, all as (batch, tokens, width)."""
        low, bands = self.fine(pixels)
        if self.coarse is not None:
            levels = zip(self.fusions, bands, self.coarse(low)[1], strict=True)
            bands = [fuse(fine, coarse) for fuse, fine, coarse in levels]
        bands = [band.flatten(1, 2) for band in bands]
        return self.unify(torch.cat(bands, dim=-1)), bands
