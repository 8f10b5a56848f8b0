"""The whole of DCT-HistoTransformer, and its named sizes."""

import math
from typing import Annotated, Any, Self

import torch
from pydantic import Field, model_validator
from torch import Tensor, nn

from robustpath.classifiers.dct.blocks import DCTConvBlock, conv_norm
from robustpath.classifiers.options import with_options
from robustpath.config.base import KeyedError, PositiveCount, Section, Share

STAGES = 4
SMALLEST_HALVED_SIDE = 5  # a smaller map keeps its size, so that small tiles still have frequencies to attend to
PerStage = Annotated[list[PositiveCount], Field(min_length=STAGES, max_length=STAGES)]


class Shape(Section):
    widths: PerStage
    depths: PerStage
    reductions: PerStage
    heads: PositiveCount
    expansion: PositiveCount
    drop_path: Annotated[Share, Field(lt=1)]

    @model_validator(mode="after")
    def _heads_share_the_widths(self) -> Self:
        if any(width % self.heads for width in self.widths):
            raise KeyedError("heads", f"choose a number that divides all the widths, {self.widths}")
        return self


SHAPES = {
    "dct": Shape(
        widths=[64, 128, 256, 376], depths=[2, 2, 3, 3], reductions=[4, 4, 2, 2], heads=4, expansion=4, drop_path=0.1
    ),
    "dct_tiny": Shape(
        widths=[48, 64, 96, 128], depths=[1, 1, 1, 1], reductions=[4, 2, 2, 2], heads=2, expansion=2, drop_path=0.0
    ),
}


class DCTHistoTransformer(nn.Module):
    def __init__(self, shape: Shape, num_classes: int, size: int) -> None:
        super().__init__()
        inputs, side = math.ceil(shape.widths[0] / 2), math.ceil(size / 2)
        self.stem = nn.Sequential(conv_norm(3, inputs, 3, stride=2), nn.SiLU())
        drop_paths = iter(torch.linspace(0, shape.drop_path, sum(shape.depths)).tolist())
        self.stages = nn.Sequential()
        for width, depth, reduction in zip(shape.widths, shape.depths, shape.reductions, strict=True):
            stride = 2 if side >= SMALLEST_HALVED_SIDE else 1
            side = math.ceil(side / stride)
            blocks = [
                DCTConvBlock(width, shape.heads, side, reduction, shape.expansion, next(drop_paths))
                for _ in range(depth)
            ]
            self.stages.append(nn.Sequential(conv_norm(inputs, width, 3, stride), nn.SiLU(), *blocks))
            inputs = width
        self.norm = nn.Sequential(nn.BatchNorm2d(inputs), nn.SiLU())
        self.head = nn.Linear(inputs, num_classes)

    def no_weight_decay(self) -> set[str]:
        return {name for name, _ in self.named_parameters() if name.endswith("_embedding")}

    def forward_features(self, pixels: Tensor) -> Tensor:
        return self.norm(self.stages(self.stem(pixels)))

    def forward_head(self, features: Tensor, pre_logits: bool = False) -> Tensor:
        pooled = features.mean(dim=(2, 3))
        return pooled if pre_logits else self.head(pooled)

    def forward(self, pixels: Tensor) -> Tensor:
        return self.forward_head(self.forward_features(pixels))


def build(arch: str, num_classes: int, size: int, **options: Any) -> DCTHistoTransformer:
    return DCTHistoTransformer(with_options(arch, SHAPES, options), num_classes, size)
