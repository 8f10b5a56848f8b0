"""What the changes that a laboratory meets have in common. They are reported apart from the adversarial ones."""

from abc import abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import ClassVar

import numpy as np
from torch import Tensor

from robustpath.data.tileset import TileSet
from robustpath.perturbations.base import Perturbation
from robustpath.runtime.seeds import TileGenerators


@dataclass(frozen=True)
class LabChange(Perturbation):
    """It happens whatever the model is, so every classifier and defence is scored on the same changed tiles."""

    rounded: bool = field(default=True, init=False)

    default_attacks: ClassVar[tuple[str, ...]] = ()
    drawn_as: ClassVar[str]
    """For the `attack` column."""

    @property
    @abstractmethod
    def title(self) -> str:
        """Without its strength, as the report prints it."""

    @abstractmethod
    def versions(
        self, pixels: np.ndarray, tiles: Tensor, groups: Sequence[str], generators: TileGenerators
    ) -> Iterator[np.ndarray]:
        """Changed `pixels`, which are scored as draws. `tiles` is their batch, and `groups` holds each one's slide."""

    def singles(self, tiles: TileSet) -> Sequence["LabChange"]:
        """What this stands for on these tiles, a condition each. Only these can give versions."""
        return [self]

    def verify(self, clean: np.ndarray, changed: np.ndarray) -> None:
        if changed.shape != clean.shape or (not self.eps and (changed != clean).any()):
            raise RuntimeError(f"{self} made a change that it does not allow")
