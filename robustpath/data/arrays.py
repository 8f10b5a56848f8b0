"""Tiles that the caller holds: an array with labels, or a Dataset of pairs. Neither is copied or changed."""

import hashlib
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
import torch
from PIL import Image
from tqdm import tqdm

from robustpath.data.tileset import IN_MEMORY, About, TileSet
from robustpath.errors import UserError, few

SMALLEST_SIDE = 7  # SSIM's window
TOLERANCE = 0.01  # of a grey level
LAYOUT = "give RGB tiles as a float tensor (tiles, 3, height, width) in [0, 1], or uint8 (tiles, height, width, 3)"


def held_tiles(tiles: Any, labels: Any, groups: Any, classes: Sequence[str] | None) -> TileSet:
    """Whole-number labels are positions in `classes`. Without `classes`, they or the names found are the classes."""
    if not (hasattr(tiles, "__getitem__") and hasattr(tiles, "__len__") and len(tiles)):
        raise UserError("tiles: give an array, a Dataset with a length (not its DataLoader), a folder or a manifest")
    if labels is None and isinstance(tiles, np.ndarray | torch.Tensor):
        raise UserError("labels: an array of tiles needs them; give a class for each tile")
    # An ImageFolder numbers its classes in its own order, which need not be the model's.
    if (own := getattr(tiles, "classes", None)) and labels is None and (not classes or set(own) <= set(classes)):
        classes = own
    pixels = _Held(tiles, has_labels=labels is None)
    given = _column("labels", pixels.labels if labels is None else labels, len(tiles))
    names, found = _named(given, classes)
    index = pd.DataFrame({"id": range(len(tiles)), "label": names, "group": "", "split": "test"}, dtype=str)
    if groups is not None:
        index["group"] = pd.Series(_column("groups", groups, len(tiles))).fillna("").astype(str)
    digest = hashlib.sha256(b"".join([*pixels.hashes, index.to_csv().encode(), repr(found).encode()])).hexdigest()
    notes = ["The tiles were rounded to 8 bits."] * pixels.was_rounded
    about = About(IN_MEMORY, "Your own tiles", "Not stated", "", False, pixels.shape[1], found, digest, notes)
    return TileSet(pixels, index, about)


def _column(name: str, values: Any, count: int) -> np.ndarray:
    array = values.detach().cpu().numpy() if isinstance(values, torch.Tensor) else np.asarray(values)
    if array.shape[:1] != (count,) or array.size != count:
        raise UserError(f"{name}: give one value for each of the {count:,} tiles, not an array of {list(array.shape)}")
    return array.ravel()


def _named(labels: np.ndarray, classes: Sequence[str] | None) -> tuple[list[str], list[str]]:
    """Each tile's class, and all classes."""
    if pd.isna(labels).any():
        raise UserError(f"labels: tile {pd.isna(labels).argmax()} has none; give it one, or leave it out")
    labels = np.array(labels.tolist())  # numbers may be held as objects
    if labels.dtype.kind not in "biuf":
        names = labels.astype(str).tolist()
        return names, sorted(set(names))
    if len(odd := np.unique(labels[(labels < 0) | (labels % 1 != 0) | (labels >= len(classes or range(2**16)))])):
        count = f"0 to {len(classes) - 1}, one for each of `classes`" if classes else "0, 1 and so on"
        raise UserError(f"labels: {few(odd)} cannot be a position among the model's outputs; use {count}")
    found = list(classes or map(str, range(int(labels.max()) + 1)))
    return [found[int(label)] for label in labels], found


class _Held:
    """Every tile is looked at once here, so that a mistake shows before any work."""

    def __init__(self, items: Any, has_labels: bool) -> None:
        self.items = items.to_numpy() if isinstance(items, pd.Series) else items
        self.has_labels, self.was_rounded = has_labels, False
        self.labels: list[Any] = []
        self.hashes: list[bytes] = []
        for row in tqdm(range(len(items)), desc="read", unit="tile", delay=1):
            tile, label = self._item(row)
            self.shape: tuple[int, ...] = tile.shape if row == 0 else self.shape
            if tile.shape != self.shape:
                raise UserError(f"tiles: tile {row} has the shape {tile.shape}, and tile 0 {self.shape}; resize them")
            self.hashes.append(hashlib.sha256(tile.tobytes()).digest())
            self.labels.append(label.tolist() if hasattr(label, "tolist") else label)

    def __len__(self) -> int:
        return len(self.hashes)

    def __getitem__(self, rows: Any) -> np.ndarray:
        chosen = range(len(self))[rows] if isinstance(rows, slice) else rows
        tiles = np.empty((len(chosen), *self.shape), np.uint8)
        for place, row in enumerate(chosen):
            tile, _ = self._item(int(row))
            if hashlib.sha256(tile.tobytes()).digest() != self.hashes[row]:
                raise UserError(f"tiles: tile {row} differs each time it is read; remove the random transforms")
            tiles[place] = tile
        return tiles

    def _item(self, row: int) -> tuple[np.ndarray, Any]:
        image, label = self.items[row], None
        if self.has_labels:
            if not (isinstance(image, tuple | list) and len(image) >= 2):
                raise UserError("tiles: each item of a Dataset must be a pair (tile, label); or give `labels`")
            image, label = image[:2]
        return self._as_pixels(image, row), label

    def _as_pixels(self, image: Any, row: int) -> np.ndarray:
        if isinstance(image, torch.Tensor):
            image = (image.float() if image.is_floating_point() else image).detach().cpu()
        array = np.asarray(image.convert("RGB") if isinstance(image, Image.Image) else image)
        array = array.transpose(1, 2, 0) if array.ndim == 3 and len(array) == 3 else array
        if array.ndim != 3 or array.shape[2] != 3 or not (array.dtype == np.uint8 or array.dtype.kind == "f"):
            raise UserError(f"tiles: tile {row} is {array.dtype} of shape {list(array.shape)}; {LAYOUT}")
        if min(array.shape[:2]) < SMALLEST_SIDE:
            raise UserError(f"tiles: tile {row} is under {SMALLEST_SIDE} pixels wide or high; {LAYOUT}")
        if array.dtype == np.uint8:
            return array
        levels = array.astype(np.float32) * 255
        if not (levels.min() >= -TOLERANCE and levels.max() <= 255 + TOLERANCE):
            raise UserError(
                f"tiles: tile {row} runs from {array.min():.3g} to {array.max():.3g}, not within 0 to 1; "
                "give tiles that are not normalised, and pass the normalisation as `mean` and `std`"
            )
        self.was_rounded |= bool(np.abs(levels - levels.round()).max() > TOLERANCE)
        return levels.round().astype(np.uint8)
