"""A user's folder or manifest as tiles to evaluate on, with no store written."""

import re
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from pydantic import ValidationError
from tqdm import tqdm

from robustpath.config.base import MAX_TILE_SIZE
from robustpath.config.data import Data
from robustpath.config.loading import describe_mistake
from robustpath.data.collection import Entry
from robustpath.data.describing import describe, pixel_hash
from robustpath.data.images import MAX_SOURCE_SIDE, read_rgb, to_tile
from robustpath.data.sources import folder, manifest
from robustpath.data.splits import check_copies_across_splits, label_notes
from robustpath.data.tileset import TileSet
from robustpath.errors import UserError

MIN_TILE_SIZE = 16
_SETTING = re.compile(r"(?<![^ ])data\.(size|path_pattern|group_pattern)\b")


def open_tiles(
    path: Path, *, size: int | None = None, path_pattern: str | None = None, group_pattern: str | None = None
) -> TileSet:
    """Opens the tiles to evaluate on. Each image is decoded once to check it, and again whenever it is asked for.

    Args:
        path: A folder of class folders, or a manifest.
        size: The side that tiles are resized to. None takes the commonest size, which must be square.
        path_pattern: Where the file of a manifest's id lies, such as `train/{}.tif`.
        group_pattern: A regular expression whose first group reads the patient or slide from a file name.

    Returns:
        The test tiles if some are marked as such, and otherwise all tiles. Each has the split `test`.
    """
    if not path.exists():
        raise UserError(f"{path.absolute()} does not exist; name a folder of class folders, or a CSV of tiles")
    source = "folder" if path.is_dir() else "manifest"
    try:
        settings = {"source": source, "root": str(path), "path_pattern": path_pattern, "group_pattern": group_pattern}
        return _open(settings, size)
    except UserError as error:  # these callers have no params.yaml
        message = _SETTING.sub(lambda name: f"--{name[1].replace('_', '-')} ({name[1]} in Python)", str(error))
        raise UserError(message) from None


def _open(settings: dict[str, Any], size: int | None) -> TileSet:
    config = _configured(settings, size)
    own = (folder if config.source == "folder" else manifest).list_tiles(config)
    collection = own.collection()
    files = [own.files[entry] for entry in collection.entries]
    rows, notes = _rows_to_evaluate(collection.entries)
    shapes, hashes = [], []
    for _, image in tqdm(collection.pixels, desc="read", total=len(files), unit="tile", mininterval=1):
        shapes.append(image.shape[:2])
        hashes.append(pixel_hash(to_tile(image, size) if size else image))
    taken_shapes = Counter(shapes[row] for row in rows)
    if size is None:
        config = _at_commonest_size(settings, taken_shapes)
        for row, shape in enumerate(shapes):
            if shape != (config.size, config.size):
                hashes[row] = pixel_hash(_read_tile(files[row], config.size))
    check_copies_across_splits(collection, hashes, config)
    entries, hashes = [collection.entries[row]._replace(split="test") for row in rows], [hashes[row] for row in rows]
    notes += label_notes(entries, hashes, collection.classes)
    return TileSet(
        _Files(np.array(files, object)[rows], config.size),
        pd.DataFrame(entries, columns=Entry._fields, dtype=str),
        describe(collection, config, entries, hashes, taken_shapes, notes),
    )


def _configured(settings: dict[str, Any], size: int | None) -> Data:
    try:
        return Data.model_validate(settings if size is None else {**settings, "size": size})
    except ValidationError as error:
        raise UserError(f"data.{describe_mistake(error)}") from None


def _at_commonest_size(settings: dict[str, Any], shapes: Counter[tuple[int, ...]]) -> Data:
    (height, width), _ = shapes.most_common(1)[0]
    if height != width or not MIN_TILE_SIZE <= width <= MAX_TILE_SIZE:
        raise UserError(
            f"the commonest size in {settings['root']} is {width} x {height}, not a square of {MIN_TILE_SIZE} to "
            f"{MAX_TILE_SIZE} px; set data.size to the side that the model expects"
        )
    return _configured(settings, width)


def _rows_to_evaluate(entries: list[Entry]) -> tuple[list[int], list[str]]:
    rows = [row for row, entry in enumerate(entries) if entry.split == "test"] or list(range(len(entries)))
    if len(rows) < len(entries):
        return rows, [f"Only the test tiles were used: {len(rows):,} of {len(entries):,}."]
    if any(entry.split == "train" for entry in entries):
        return rows, ["No tile is marked as test, so all were used. A model scores higher on its own training tiles."]
    return rows, []


def _read_tile(path: Path, size: int) -> np.ndarray:
    return to_tile(read_rgb(path, MAX_SOURCE_SIDE), size)


@dataclass(frozen=True)
class _Files:
    paths: np.ndarray
    size: int

    def __len__(self) -> int:
        return len(self.paths)

    def __getitem__(self, rows: Any) -> np.ndarray:
        paths = np.asarray(self.paths[rows], object)
        tiles = np.empty((*paths.shape, self.size, self.size, 3), np.uint8)
        for at, path in np.ndenumerate(paths):
            tiles[at] = _read_tile(path, self.size)
        return tiles
