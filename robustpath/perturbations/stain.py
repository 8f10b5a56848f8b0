"""More or less haematoxylin and eosin."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from robustpath.errors import UserError
from robustpath.imaging.batches import to_pixels
from robustpath.imaging.deconvolution import restain
from robustpath.imaging.stains import STAIN_MATRIX, stain_amounts
from robustpath.perturbations.lab import LabChange
from robustpath.runtime.seeds import TileGenerators

DRAWS = 5
ROUNDING = 0.51  # in grey levels


@dataclass(frozen=True)
class Stain(LabChange):
    """`Stain(s)`: each stain's amount is scaled within 1 +- s, and shifted within +- s / 4 of optical density.

    It is scored twice: on random draws, and on the worst change that a search finds for each tile.
    """

    name = "stain"
    title = "Stain"
    drawn_as = "random-stain"
    default_attacks = ("WorstStain",)

    def __post_init__(self) -> None:
        if not 0 <= self.eps <= 1:
            raise UserError(f"a stain's strength is a share from 0 to 1, such as 0.2, not {self.eps:g}")

    def __str__(self) -> str:
        return f"Stain {self.eps:g}"

    def at(self, tiles: Tensor, points: Tensor) -> Tensor:
        """A point has the two scales, then the two shifts, each from -1 to 1."""
        return restain(tiles, self.eps * points)

    def random_points(self, tiles: Tensor, generators: TileGenerators) -> Tensor:
        """(draws, tiles, 4)."""
        return 2 * generators.sample(torch.rand, tiles.new_empty(len(tiles), DRAWS, 4)).transpose(0, 1) - 1

    def versions(
        self, pixels: np.ndarray, tiles: Tensor, groups: Sequence[str], generators: TileGenerators
    ) -> Iterator[np.ndarray]:
        return (to_pixels(self.at(tiles, points)) for points in self.random_points(tiles, generators))

    def verify(self, clean: np.ndarray, changed: np.ndarray) -> None:
        """Each value lies between the least and the most that the corners make of it."""
        super().verify(clean, changed)
        reach = np.exp(self.eps * (np.abs(stain_amounts(clean)[..., :2]) + 1 / 4) @ STAIN_MATRIX[:2])
        if ((changed < clean / reach - ROUNDING) | (changed > np.maximum(clean, 1) * reach + ROUNDING)).any():
            raise RuntimeError(f"a tile changed by more than {self} allows")
