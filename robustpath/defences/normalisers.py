"""Stain normalisation: each tile is given the colours of the tiles that the normaliser was fitted on."""

import copy
import os
from abc import abstractmethod
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from robustpath.data.arrays import held_tiles
from robustpath.data.samples import MOST_IMAGES, Images, evenly_spaced, sampled_images, thinned
from robustpath.data.tileset import TileSet
from robustpath.defences.base import Defence
from robustpath.defences.description import describe
from robustpath.errors import UserError
from robustpath.imaging.batches import to_batch
from robustpath.imaging.colours import lab_style, restyle, to_lab
from robustpath.runtime.seeds import Randomness

# Macenko et al.'s: the light through bare glass, the density below which a pixel is glass, and the robust extremes.
GLASS, TRANSPARENT, EXTREMES = 240, 0.15, (0.01, 0.99)
LEAST_TISSUE = 0.01  # of a tile's pixels
LEAST_SPREAD = 1e-7  # in squared density: a tenth of what rounding to 8 bits adds


class Normaliser(Defence):
    """A tile with too little tissue to estimate its stains from is left as it is. Gradients are exact."""

    target: Tensor
    pinned: Tensor | None

    def __init__(self, target: Sequence[float]) -> None:
        super().__init__()
        self.register_buffer("target", torch.tensor([list(target)]))
        self.register_buffer("pinned", None)

    @classmethod
    def fit(cls, tiles: Any) -> Self:
        """Takes the median style of up to 512 reference tiles. Give training tiles, never those to be scored.

        Args:
            tiles: A float (N, 3, H, W) tensor in [0, 1], a uint8 (N, H, W, 3) array, an image file, or a folder.
        """
        batches = (to_batch(image[None]) for image in _images(tiles))
        styles = [cls._style(batch) for batch in batches if cls._has_tissue(batch)]
        if not styles:
            raise UserError("no reference tile shows stained tissue; fit the normaliser on tiles that do")
        return cls(torch.cat(styles).quantile(0.5, 0).tolist())

    def save(self, folder: str | os.PathLike[str]) -> None:
        """Writes what `load_purifier` and `robustpath purify` read."""
        describe(Path(folder), type(self).__name__.lower(), {"target": self.target[0].tolist()})

    def for_image(self, pixels: np.ndarray) -> Defence:
        sample, pinned = to_batch(thinned(pixels)[None], self.target.device), copy.deepcopy(self)
        if not self._has_tissue(sample):
            return Defence()
        pinned.pinned = self._style(sample)
        return pinned

    def change(self, tiles: Tensor, generator: Randomness) -> Tensor:
        with torch.autocast(tiles.device.type, enabled=False):
            if self.pinned is not None:
                return self._restyled(tiles, self.pinned)
            usable = self._has_tissue(tiles.detach())
            if not usable.any():
                return tiles
            return tiles.index_put((usable,), self._restyled(tiles[usable], self._style(tiles[usable])))

    @staticmethod
    @abstractmethod
    def _has_tissue(tiles: Tensor) -> Tensor: ...

    @staticmethod
    @abstractmethod
    def _style(tiles: Tensor) -> Tensor:
        """A row of numbers for each tile."""

    @abstractmethod
    def _restyled(self, tiles: Tensor, own: Tensor) -> Tensor: ...


class Reinhard(Normaliser):
    """Matches the mean and the deviation of L*, a* and b* (Reinhard et al., 2001)."""

    @staticmethod
    def _has_tissue(tiles: Tensor) -> Tensor:
        return (_densities(tiles).amax(1) >= TRANSPARENT).float().mean(1) >= LEAST_TISSUE

    @staticmethod
    def _style(tiles: Tensor) -> Tensor:
        return lab_style(to_lab(tiles))

    def _restyled(self, tiles: Tensor, own: Tensor) -> Tensor:
        return restyle(to_lab(tiles), own, self.target)


class Macenko(Normaliser):
    """Matches the two stains' colours and their highest amounts (Macenko et al., 2009), which make up its style."""

    @staticmethod
    def _has_tissue(tiles: Tensor) -> Tensor:
        """Its colours must also span a plane, which those of a flat or a grey tile do not."""
        is_tissue, _, covariance = _tissue(_densities(tiles))
        has_plane = torch.linalg.eigvalsh(covariance)[:, 1] > LEAST_SPREAD
        return (is_tissue.float().mean((1, 2)) >= LEAST_TISSUE) & has_plane.to(tiles.device)

    @staticmethod
    def _style(tiles: Tensor) -> Tensor:
        densities = _densities(tiles)
        is_tissue, mean, covariance = _tissue(densities)
        plane = torch.linalg.eigh(covariance).eigenvectors.mT[:, 1:].to(tiles)
        plane = plane * torch.where(plane @ mean < 0, -1, 1)  # so that no angle lies near the cut at 180 degrees
        across, along = torch.where(is_tissue, plane @ densities, 1).unbind(1)
        angles = across.atan2(along).masked_fill(~is_tissue[:, 0], torch.nan)
        extremes = angles.nanquantile(angles.new_tensor(EXTREMES), 1).T
        stains = torch.stack([extremes.sin(), extremes.cos()], 2) @ plane
        stains = torch.where(stains[:, :1, :1] > stains[:, 1:, :1], stains, stains.flip(1))  # haematoxylin absorbs red
        return torch.cat([stains.flatten(1), _amounts(densities, stains).quantile(EXTREMES[1], 2)], 1)

    def _restyled(self, tiles: Tensor, own: Tensor) -> Tensor:
        amounts = _amounts(_densities(tiles), own[:, :6].view(-1, 2, 3))
        amounts = amounts * (self.target[:, 6:] / own[:, 6:].clamp(min=1e-4))[..., None]
        densities = (self.target[:, :6].view(2, 3).T @ amounts).clamp(min=-1)
        return (GLASS / 255 * (-densities).exp()).clamp(max=1).reshape(tiles.shape)


def _images(tiles: Any) -> Images:
    if isinstance(tiles, str | os.PathLike):
        return sampled_images(Path(tiles))
    if not isinstance(tiles, TileSet):
        is_array = isinstance(tiles, np.ndarray | Tensor)
        tiles = tiles[None] if is_array and tiles.ndim == 3 else tiles
        tiles = held_tiles(tiles, np.zeros(len(tiles)) if is_array else None, None, None)
    rows = evenly_spaced(np.arange(len(tiles)), MOST_IMAGES)
    return (thinned(tiles.tiles[row : row + 1][0]) for row in rows)


def _densities(tiles: Tensor) -> Tensor:
    """(tiles, 3, pixels)."""
    return -((tiles.flatten(2) * 255 + 1) / GLASS).log()


def _tissue(densities: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Its pixels, their mean, and their covariance. That is in float64 on the CPU, for a stable decomposition."""
    is_tissue = densities.amin(1, keepdim=True) >= TRANSPARENT
    count = is_tissue.sum(2, keepdim=True).clamp(min=1)
    mean = (densities * is_tissue).sum(2, keepdim=True) / count
    centred = ((densities - mean) * is_tissue).cpu().double()
    return is_tissue, mean, centred @ centred.mT / count.cpu()


def _amounts(densities: Tensor, stains: Tensor) -> Tensor:
    """By least squares, through the basis that is dual to the two stains."""
    first, second = stains.unbind(1)
    normal = first.cross(second, 1)
    dual = torch.stack([second.cross(normal, 1), normal.cross(first, 1)], 1)
    return dual / normal.square().sum(1).clamp(min=1e-12)[:, None, None] @ densities
