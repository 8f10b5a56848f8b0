"""What every perturbation offers."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar

import numpy as np


@dataclass(frozen=True)
class Perturbation(ABC):
    eps: float
    """The budget."""
    rounded: bool = True
    """Whether changed tiles are 8-bit, as a file would hold them."""

    default_attacks: ClassVar[tuple[str, ...]] = ("Triage",)

    @property
    @abstractmethod
    def name(self) -> str:
        """For the `norm` column."""

    @abstractmethod
    def __str__(self) -> str:
        """With its budget, as the report prints it."""

    @abstractmethod
    def verify(self, clean: np.ndarray, changed: np.ndarray) -> None:
        """Raises unless the change is allowed. Both hold grey levels, as (tiles, height, width, 3)."""
