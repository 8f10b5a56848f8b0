"""Tiles restyled from their own slide's colours to those of another."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from robustpath.data.samples import Images, evenly_spaced, images_at, sampled_images
from robustpath.data.tileset import TileSet
from robustpath.imaging.batches import to_batch, to_pixels
from robustpath.imaging.colours import lab_style, restyle, to_lab
from robustpath.perturbations.lab import LabChange
from robustpath.runtime.seeds import TileGenerators

MOST_DRAWS = 10
TILES_FOR_A_STYLE = 16  # of each class on each slide
FITTING_ROUNDS = 20


@dataclass(frozen=True)
class OtherSlide(LabChange):
    """`OtherSlide()` gives each tile the colours of up to ten other slides, which are the tiles' groups.

    `OtherSlide(references)` takes them from images instead: each file, or each folder, is one slide or centre.
    """

    eps: float = field(default=1.0, init=False)
    references: str | os.PathLike[str] | Sequence[str | os.PathLike[str]] = ()
    own: dict[str, list[float]] = field(default_factory=dict, kw_only=True, hash=False)
    others: list[list[float]] = field(default_factory=list, kw_only=True, hash=False)

    name = "other_slide"
    title = "Another slide's stain"
    drawn_as = "other-slide"

    def __post_init__(self) -> None:
        for path in self._paths:
            images_at(path)  # a mistake shows before any long work

    @property
    def _paths(self) -> list[Path]:
        given = self.references
        return [Path(given)] if isinstance(given, str | os.PathLike) else [Path(each) for each in given]

    def __str__(self) -> str:
        return self.title

    def singles(self, tiles: TileSet) -> Sequence[LabChange]:
        """None where there is no other slide. Tiles without a group count as one slide."""
        if not self._paths and tiles.index["group"].nunique() < 2:
            return []
        others = [_natural(_styles(sampled_images(path)).mean(0)) for path in self._paths]
        return [replace(self, own=_slide_styles(tiles), others=others)]

    def versions(
        self, pixels: np.ndarray, tiles: Tensor, groups: Sequence[str], generators: TileGenerators
    ) -> Iterator[np.ndarray]:
        styles, others = tiles.new_tensor(list(self.own.values())), self.others or list(self.own.values())
        slides = torch.tensor(pd.Index(self.own).get_indexer(groups), device=tiles.device)
        chances = generators.sample(torch.rand, tiles.new_empty(len(tiles), len(others)))
        if not self.others:
            chances.scatter_(1, slides[:, None], 2)  # a tile's own slide comes last, and is never reached
        lab, wanted, draws = to_lab(tiles), tiles.new_tensor(others), min(MOST_DRAWS, len(others) - (not self.others))
        return (to_pixels(restyle(lab, styles[slides], wanted[chosen])) for chosen in chances.argsort(1).T[:draws])


def _slide_styles(tiles: TileSet) -> dict[str, list[float]]:
    """A tile's style is taken as its slide's plus its class's, so that a slide full of fat does not pass for pale."""
    cells = tiles.index.groupby(["group", "label"]).indices
    means = [_styles(tiles.tiles[evenly_spaced(rows, TILES_FOR_A_STYLE)]).mean(0) for rows in cells.values()]
    styles = pd.DataFrame(means, pd.MultiIndex.from_tuples(cells, names=["group", "label"]))
    classes = styles.groupby("label").transform("mean")
    for _ in range(FITTING_ROUNDS):
        slides = (styles - classes).groupby("group").transform("mean")
        classes = (styles - slides).groupby("label").transform("mean")
    found = (slides + classes.mean()).groupby("group").mean()
    return {str(slide): _natural(style.to_numpy()) for slide, style in found.iterrows()}


def _styles(images: Images) -> np.ndarray:
    """With the logarithms of the deviations, since a stronger stain multiplies them."""
    styles = torch.cat([lab_style(to_lab(to_batch(image[None]))) for image in images]).double().numpy()
    return np.hstack([styles[:, :3], np.log(styles[:, 3:])])


def _natural(style: np.ndarray) -> list[float]:
    return [*style[:3].tolist(), *np.exp(style[3:]).tolist()]
