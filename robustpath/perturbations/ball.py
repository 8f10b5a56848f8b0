"""Any change to the pixels up to a length, and keeping to it when the tile is stored in 8 bits."""

from abc import abstractmethod
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import torch
from torch import Tensor

from robustpath.config.budgets import attacked_budget
from robustpath.perturbations.base import Perturbation
from robustpath.runtime.seeds import TileGenerators

TOLERANCE = 1e-6  # in grey levels: 4/255 * 255 need not be 4 exactly
FLOAT32_ERROR = 2**-14  # in grey levels, of one unrounded pixel


@dataclass(frozen=True)
class Ball(Perturbation):
    order: ClassVar[float]

    def __post_init__(self) -> None:
        object.__setattr__(self, "eps", attacked_budget(self.name, self.eps, self.rounded))

    def length(self, change: Tensor) -> Tensor:
        """Of each tile's change, as (tiles, 1, 1, 1)."""
        return torch.linalg.vector_norm(change, self.order, dim=(1, 2, 3), keepdim=True)

    @abstractmethod
    def direction(self, gradient: Tensor) -> Tensor:
        """The step of length 1 that gains most."""

    def project(self, clean: Tensor, changed: Tensor) -> Tensor:
        return (clean + self._shortened(changed - clean)).clamp(0, 1)

    def random_start(self, clean: Tensor, generators: TileGenerators) -> Tensor:
        return self.project(clean, clean + self._random_change(clean, generators))

    def snap(self, clean: Tensor, changed: Tensor) -> Tensor:
        """A nearby tile inside the budget, as it would be stored."""
        inside = self.project(clean, changed)
        if not self.rounded:
            return inside
        return ((clean * 255).round() + self._whole_levels((inside - clean) * 255)).clamp(0, 255) / 255

    def verify(self, clean: np.ndarray, changed: np.ndarray) -> None:
        """In float64, apart from any attack's own arithmetic."""
        change = (changed.astype(np.float64) - clean).reshape(len(clean), -1)
        used = np.linalg.norm(change, self.order, axis=1).max()
        slack = TOLERANCE if self.rounded else FLOAT32_ERROR * change.shape[1] ** (1 / self.order)
        if not used <= self.eps * 255 + slack:
            raise RuntimeError(f"an attacked tile is {used:g}/255 from its original, past {self.eps * 255:g}/255")

    @abstractmethod
    def _shortened(self, change: Tensor) -> Tensor: ...

    @abstractmethod
    def _random_change(self, like: Tensor, generators: TileGenerators) -> Tensor: ...

    @abstractmethod
    def _whole_levels(self, wanted: Tensor) -> Tensor: ...
