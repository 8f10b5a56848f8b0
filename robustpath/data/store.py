"""Reading the tile store: memory-mapped uint8 tiles, an index and a description."""

from pathlib import Path

import numpy as np
import pandas as pd

from robustpath.data.tileset import About, TileSet
from robustpath.runtime.files import read_description

FORMAT_VERSION = 1
TILES_FILE, INDEX_FILE, ABOUT_FILE = "tiles.npy", "index.csv", "tiles.json"


class TileStore(TileSet):
    """The tiles in a folder that `fetch` wrote."""

    def __init__(self, folder: Path) -> None:
        about = About(**read_description(folder / ABOUT_FILE, FORMAT_VERSION))
        index = pd.read_csv(folder / INDEX_FILE, dtype=str, keep_default_na=False)
        super().__init__(np.load(folder / TILES_FILE, mmap_mode="r"), index, about)
        self.folder = folder
