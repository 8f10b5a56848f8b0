"""The DCT-Conv block and its two branches (sections III-C and III-D of the paper)."""

import math

import torch
from timm.layers import DropPath
from torch import Tensor, nn

from robustpath.classifiers.attention import attend
from robustpath.classifiers.dct.transform import LowPassDCT


def conv_norm(inputs: int, outputs: int, kernel: int, stride: int = 1, groups: int = 1) -> nn.Sequential:
    conv = nn.Conv2d(inputs, outputs, kernel, stride, padding=kernel // 2, groups=groups, bias=False)
    return nn.Sequential(conv, nn.BatchNorm2d(outputs))


def mobile_conv(width: int, expansion: int) -> nn.Sequential:
    """An inverted bottleneck."""
    wide = width * expansion
    return nn.Sequential(
        conv_norm(width, wide, 1),
        nn.SiLU(),
        conv_norm(wide, wide, 3, groups=wide),
        nn.SiLU(),
        conv_norm(wide, width, 1),
    )


class CascadedGroupAttention(nn.Module):
    """Each head reads its own share of the channels, plus what the head before it found."""

    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads = nn.ModuleList(nn.Linear(width // heads, 3 * width // heads) for _ in range(heads))
        # A bias on every coefficient would come out of the inverse DCT as a spike in one corner.
        self.project = nn.Linear(width, width, bias=False)

    def forward(self, tokens: Tensor) -> Tensor:
        found: list[Tensor] = []
        for head, share in zip(self.heads, tokens.chunk(len(self.heads), dim=-1), strict=True):
            queries, keys, values = head(share + found[-1] if found else share).chunk(3, dim=-1)
            found.append(attend(queries, keys, values, heads=1))
        return self.project(torch.cat(found, dim=-1))


class DCTAttention(nn.Module):
    def __init__(self, width: int, heads: int, side: int, reduction: int) -> None:
        super().__init__()
        kept = max(2, math.ceil(side / reduction))  # attention over one token would be no attention
        self.dct = LowPassDCT(side, kept)
        # Each frequency is normalised by itself, so the DC term is kept but does not drown the rest.
        self.norm = nn.LayerNorm(width)
        self.frequency_embedding = nn.Parameter(0.02 * torch.randn(kept, kept, width))
        self.attention = CascadedGroupAttention(width, heads)

    def forward(self, maps: Tensor) -> Tensor:
        spectrum = self.norm(self.dct(maps.permute(0, 2, 3, 1))) + self.frequency_embedding
        attended = self.attention(spectrum.flatten(1, 2)).view_as(spectrum)
        return self.dct.inverse(attended).permute(0, 3, 1, 2)


class DCTConvBlock(nn.Module):
    def __init__(self, width: int, heads: int, side: int, reduction: int, expansion: int, drop_path: float) -> None:
        super().__init__()
        self.attention = DCTAttention(width, heads, side, reduction)
        self.conv = mobile_conv(width, expansion)
        self.drop_path = DropPath(drop_path)

    def forward(self, maps: Tensor) -> Tensor:
        return maps + self.drop_path(self.conv(maps) + self.attention(maps))
