"""A limit on the Euclidean length of the change to a whole tile."""

import math

import torch
from torch import Tensor

from robustpath.perturbations.ball import TOLERANCE, Ball
from robustpath.runtime.seeds import TileGenerators


class L2(Ball):
    """`L2(eps, rounded=True)`: the change to a tile in [0, 1] has a Euclidean length of at most `eps`."""

    name = "l2"
    order = 2

    def __str__(self) -> str:
        return f"L2 {self.eps:g}" + ("" if self.rounded else ", unrounded")

    def direction(self, gradient: Tensor) -> Tensor:
        gradient = gradient / gradient.abs().amax((1, 2, 3), keepdim=True).clamp(min=1e-38)  # its square could vanish
        return gradient / self.length(gradient).clamp(min=1)

    def _shortened(self, change: Tensor) -> Tensor:
        return change * (self.eps / self.length(change).clamp(min=1e-12)).clamp(max=1)

    def _random_change(self, like: Tensor, generators: TileGenerators) -> Tensor:
        share = generators.sample(torch.rand, like[:, :1, :1, :1])
        return self.eps * share * self.direction(generators.sample(torch.randn, like))

    def _whole_levels(self, wanted: Tensor) -> Tensor:
        """Rounds toward zero, then rounds up the largest remainders for as long as the budget lasts.

        Plain rounding would overshoot a large budget, and erase a small one that is spread over many pixels.
        """
        size = wanted.abs().flatten(1)
        floor = (size + 1e-3).floor()
        spare = math.floor((self.eps * 255) ** 2 + TOLERANCE) - floor.long().square().sum(1, keepdim=True)
        remainders, order = (size - floor).sort(dim=1, descending=True, stable=True)
        affordable = (2 * floor.long() + 1).gather(1, order).cumsum(1) <= spare
        raised = torch.zeros_like(floor).scatter(1, order, (affordable & (remainders > 1e-3)).to(floor))
        return (floor + raised).view_as(wanted) * wanted.sign()
