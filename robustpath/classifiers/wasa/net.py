"""The whole of WaSA-Net, and its named sizes."""

from typing import Annotated, Any, Literal, Self

import torch
from pydantic import Field, model_validator
from torch import Tensor, nn

from robustpath.classifiers.options import with_options
from robustpath.classifiers.wasa.attention import SparseBlock, sinusoid_priors
from robustpath.classifiers.wasa.fusion import BandExchange, BandWeighting
from robustpath.classifiers.wasa.tokeniser import WaveletTokeniser, token_grid
from robustpath.config.base import Count, KeyedError, PositiveCount, PositiveNumber, Section, Share


class Shape(Section):
    width: Annotated[PositiveCount, Field(ge=8, multiple_of=4)]
    depth: PositiveCount
    heads: PositiveCount
    mlp_width: PositiveCount
    head_width: PositiveCount
    levels: Literal[1, 2] = 2
    keep_ratio: Annotated[Share, Field(gt=0)] = 0.5
    priors: Count = 4
    layer_scale: PositiveNumber
    drop_path: Annotated[Share, Field(lt=1)]
    dropout: Annotated[Share, Field(lt=1)]

    @model_validator(mode="after")
    def _heads_share_the_width(self) -> Self:
        if self.width % self.heads:
            raise KeyedError("heads", f"choose a number that divides the width, {self.width}")
        return self


SHAPES = {
    "wasa_small": Shape(
        width=192, depth=6, heads=6, mlp_width=512, head_width=192, layer_scale=0.01, drop_path=0.1, dropout=0.1
    ),
    # Narrow tokens and a wide head: a weight in the head is used once a tile, not once a token.
    "wasa_tiny": Shape(
        width=48, depth=3, heads=1, mlp_width=96, head_width=1184, layer_scale=0.5, drop_path=0.0, dropout=0.1
    ),
}


class WaSANet(nn.Module):
    def __init__(self, shape: Shape, num_classes: int, size: int) -> None:
        super().__init__()
        self.grid = token_grid(size)
        self.tokeniser = WaveletTokeniser(size, shape.width, shape.levels)
        self.priors = nn.Parameter(sinusoid_priors(shape.priors, shape.width)) if shape.priors else None
        self.blocks = nn.ModuleList(
            SparseBlock(shape.width, shape.heads, shape.mlp_width, shape.keep_ratio, shape.layer_scale, drop_path)
            for drop_path in torch.linspace(0, shape.drop_path, shape.depth).tolist()
        )
        self.exchange = BandExchange(shape.width, shape.heads)
        self.weighting = BandWeighting(shape.width)
        self.fuse = nn.Sequential(  # Eq. 10
            nn.Linear(shape.width, shape.head_width),
            nn.LayerNorm(shape.head_width),
            nn.GELU(),
            nn.Dropout(shape.dropout),
        )
        self.hidden = nn.Sequential(
            nn.LayerNorm(shape.head_width),
            nn.Linear(shape.head_width, shape.head_width),
            nn.GELU(),
            nn.Dropout(shape.dropout),
        )
        self.head = nn.Linear(shape.head_width, num_classes)

    def no_weight_decay(self) -> set[str]:
        return {name for name, _ in self.named_parameters() if name.endswith(("_embedding", "priors"))}

    def _encode(self, pixels: Tensor) -> tuple[Tensor, list[Tensor]]:
        unified, bands = self.tokeniser(pixels)
        selections = []
        for block in self.blocks:
            unified, positions = block(unified, self.priors)
            selections.append(positions)
        streams = [*self.exchange(unified, bands), unified]
        return torch.stack([tokens.mean(dim=1) for tokens in streams], dim=1), selections

    def forward_features(self, pixels: Tensor) -> Tensor:
        """(batch, 5, width): the mean token of each band, then that of the unified tokens."""
        return self._encode(pixels)[0]

    def forward_head(self, features: Tensor, pre_logits: bool = False) -> Tensor:
        mixed, _ = self.weighting(features[:, :-1])
        hidden = self.hidden(self.fuse(mixed + features[:, -1]))
        return hidden if pre_logits else self.head(hidden)

    def forward(self, pixels: Tensor) -> Tensor:
        return self.forward_head(self.forward_features(pixels))

    def inspect(self, pixels: Tensor) -> tuple[Tensor, Tensor]:
        """The weights of LL, LH, HL and HH (batch, 4), and the tokens selected (batch, blocks, grid, grid)."""
        features, selections = self._encode(pixels)
        positions = torch.stack(selections, dim=1)
        selected = positions.new_zeros(*positions.shape[:2], self.grid**2, dtype=torch.bool).scatter(2, positions, True)
        return self.weighting(features[:, :-1])[1], selected.unflatten(2, (self.grid, self.grid))


def build(arch: str, num_classes: int, size: int, **options: Any) -> WaSANet:
    return WaSANet(with_options(arch, SHAPES, options), num_classes, size)
