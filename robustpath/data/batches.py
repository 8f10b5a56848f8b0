"""A batch of a tile set, on a device."""

import numpy as np
import torch
from torch import Tensor

from robustpath.data.tileset import TileSet
from robustpath.imaging.batches import to_batch


def labelled_batch(tiles: TileSet, rows: np.ndarray | slice, device: torch.device) -> tuple[Tensor, Tensor]:
    return to_batch(tiles.tiles[rows], device), torch.tensor(tiles.labels[rows], device=device)
