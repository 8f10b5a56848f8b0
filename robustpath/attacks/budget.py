"""Budgets, and keeping them when an attacked tile is stored in 8 bits."""

import math
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

TOLERANCE = 1e-6  # in grey levels: 4/255 * 255 need not be 4 exactly


@dataclass(frozen=True)
class Budget:
    norm: str
    eps: float

    @property
    def reach(self) -> float:
        """What 8-bit tiles can use of it: an L-inf budget of 4.5 grey levels is one of 4."""
        return math.floor(self.eps * 255 + TOLERANCE) / 255 if self.norm == "linf" else self.eps

    def length(self, change: Tensor) -> Tensor:
        order = math.inf if self.norm == "linf" else 2
        return torch.linalg.vector_norm(change, order, dim=(1, 2, 3), keepdim=True)

    def direction(self, gradient: Tensor) -> Tensor:
        """The step of length 1 that gains most."""
        gradient = gradient / gradient.abs().amax((1, 2, 3), keepdim=True).clamp(min=1e-38)  # its square could vanish
        return gradient.sign() if self.norm == "linf" else gradient / self.length(gradient).clamp(min=1)

    def project(self, clean: Tensor, attacked: Tensor) -> Tensor:
        change = attacked - clean
        if self.norm == "linf":
            change = change.clamp(-self.reach, self.reach)
        else:
            change = change * (self.reach / self.length(change).clamp(min=1e-12)).clamp(max=1)
        return (clean + change).clamp(0, 1)

    def snap(self, clean: Tensor, attacked: Tensor) -> Tensor:
        """A nearby 8-bit tile inside the budget."""
        wanted = (self.project(clean, attacked) - clean) * 255
        levels = wanted.round() if self.norm == "linf" else self._whole_levels(wanted)
        return ((clean * 255).round() + levels).clamp(0, 255) / 255

    def _whole_levels(self, wanted: Tensor) -> Tensor:
        """Rounds toward zero, then rounds up the largest remainders for as long as the L2 budget lasts.

        Plain rounding would overshoot a large budget, and erase a small one that is spread over many pixels.
        """
        size = wanted.abs().flatten(1)
        floor = (size + 1e-3).floor()
        spare = math.floor((self.eps * 255) ** 2 + TOLERANCE) - floor.long().square().sum(1, keepdim=True)
        remainders, order = (size - floor).sort(dim=1, descending=True, stable=True)
        affordable = (2 * floor.long() + 1).gather(1, order).cumsum(1) <= spare
        raised = torch.zeros_like(floor).scatter(1, order, (affordable & (remainders > 1e-3)).to(floor))
        return (floor + raised).view_as(wanted) * wanted.sign()

    def require(self, clean: np.ndarray, attacked: np.ndarray) -> None:
        """The last word on stored tiles, in whole numbers and apart from any attack's own arithmetic."""
        change = np.abs(attacked.astype(np.int64) - clean).reshape(len(clean), -1)
        used = change.max() if self.norm == "linf" else math.sqrt(np.square(change).sum(1).max())
        if used > self.eps * 255 + TOLERANCE:
            raise RuntimeError(f"an attacked tile is {used:g}/255 from its original, past {self.eps * 255:g}/255")


@torch.no_grad()
def settle(judge: nn.Module, budget: Budget, clean: Tensor, attacked: Tensor, labels: Tensor) -> Tensor:
    """Rounds an untargeted attack. One that rounding would undo is stretched to the whole budget."""
    stored = budget.snap(clean, attacked)
    length = budget.length(attacked - clean)
    undone = (judge(stored).argmax(1) == labels) & (length.flatten() > 0)
    if undone.any():
        stretched = budget.snap(clean, clean + (attacked - clean) * budget.reach / length.clamp(min=1e-12))[undone]
        fooled = judge(stretched).argmax(1) != labels[undone]
        stored[undone.nonzero().flatten()[fooled]] = stretched[fooled]
    return stored
