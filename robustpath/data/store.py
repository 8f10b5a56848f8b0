"""Reading the tile store: memory-mapped uint8 tiles, an index and a description."""

from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Literal

import numpy as np
import pandas as pd

from robustpath.runtime.files import read_description

FORMAT_VERSION = 1
TILES_FILE, INDEX_FILE, ABOUT_FILE = "tiles.npy", "index.csv", "tiles.json"

Split = Literal["train", "val", "test"]


@dataclass(frozen=True)
class About:
    """Where the tiles came from. `notes` are sentences for the report, such as a class that a split lacks."""

    source: str
    title: str
    licence: str
    citation: str
    synthetic: bool
    size: int
    classes: list[str]
    digest: str
    notes: list[str] = field(default_factory=list)


class TileStore:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.about = About(**read_description(folder / ABOUT_FILE, FORMAT_VERSION))

    @cached_property
    def index(self) -> pd.DataFrame:
        """id, label, group and split, all as text. `group` is empty where the source names none."""
        return pd.read_csv(self.folder / INDEX_FILE, dtype=str, keep_default_na=False)

    @cached_property
    def tiles(self) -> np.ndarray:
        """uint8, (tiles, size, size, 3), in the order of the index."""
        return np.load(self.folder / TILES_FILE, mmap_mode="r")

    @cached_property
    def labels(self) -> np.ndarray:
        """Positions in `about.classes`."""
        return pd.Index(self.about.classes).get_indexer(self.index["label"]).astype(np.int64)

    def rows(self, split: Split) -> np.ndarray:
        return np.flatnonzero(self.index["split"] == split)
