"""A limit on the change to each pixel."""

import math

import torch
from torch import Tensor

from robustpath.perturbations.ball import Ball
from robustpath.runtime.seeds import TileGenerators


class Linf(Ball):
    """`Linf(eps, rounded=True)`: each value of a tile in [0, 1] may move by `eps`, such as 4 / 255."""

    name = "linf"
    order = math.inf

    def __str__(self) -> str:
        return f"L-inf {self.eps * 255:g}/255" if self.rounded else f"L-inf {self.eps:g}, unrounded"

    def direction(self, gradient: Tensor) -> Tensor:
        return gradient.sign()

    def _shortened(self, change: Tensor) -> Tensor:
        return change.clamp(-self.eps, self.eps)

    def _random_change(self, like: Tensor, generators: TileGenerators) -> Tensor:
        return self.eps * (2 * generators.sample(torch.rand, like) - 1)

    def _whole_levels(self, wanted: Tensor) -> Tensor:
        return wanted.round()
