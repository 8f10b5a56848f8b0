"""One of MedMNIST-C's corruptions of a pathology tile."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pkgutil import resolve_name

import numpy as np
import torch
from torch import Tensor

from robustpath.config.tables import CORRUPTIONS, SEVERITIES, STORED
from robustpath.data.tileset import TileSet
from robustpath.errors import UserError
from robustpath.imaging.batches import to_pixels
from robustpath.perturbations.lab import LabChange
from robustpath.runtime.seeds import TileGenerators


@dataclass(frozen=True)
class Corruption(LabChange):
    """`Corruption("jpeg")` stands for the severities 1 to 5, and `Corruption("jpeg", 3)` for one. 0 changes nothing."""

    eps: float = field(init=False, repr=False)
    kind: str
    severity: int | None = None

    drawn_as = "corruption"

    def __post_init__(self) -> None:
        if self.kind not in CORRUPTIONS:
            raise UserError(f"there is no corruption {self.kind!r}; choose from {', '.join(CORRUPTIONS)}")
        if self.severity not in (None, 0, *SEVERITIES):
            raise UserError(f"a severity is a whole number from 0 to 5, not {self.severity!r}; leave it out for all")
        object.__setattr__(self, "eps", float(self.severity or 0))

    @property
    def name(self) -> str:
        return self.kind

    @property
    def title(self) -> str:
        return CORRUPTIONS[self.kind][0]

    def __str__(self) -> str:
        return self.title if self.severity is None else f"{self.title}, severity {self.eps:g}"

    def singles(self, tiles: TileSet) -> Sequence[LabChange]:
        return [replace(self, severity=severity) for severity in SEVERITIES] if self.severity is None else [self]

    def versions(
        self, pixels: np.ndarray, tiles: Tensor, groups: Sequence[str], generators: TileGenerators
    ) -> Iterator[np.ndarray]:
        def uniform(count: int) -> Tensor:
            return generators.sample(torch.rand, tiles.new_empty(len(tiles), count))

        _, home, settings = CORRUPTIONS[self.kind]
        corrupt, setting = resolve_name(home), settings[int(self.eps) - 1]
        if not self.eps:
            yield pixels
        else:
            yield corrupt(pixels, setting) if home.startswith(STORED) else to_pixels(corrupt(tiles, setting, uniform))
