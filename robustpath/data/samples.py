"""A bounded sample of images, from which to estimate colours."""

import math
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np

from robustpath.data.images import find_images, read_rgb
from robustpath.errors import UserError

MOST_IMAGES, MOST_PIXELS = 512, 2**18

Images = Iterable[np.ndarray]
"""Each is uint8 (height, width, 3), of any size."""


def evenly_spaced(rows: np.ndarray, most: int) -> np.ndarray:
    return rows[np.linspace(0, len(rows) - 1, min(most, len(rows))).round().astype(int)]


def thinned(image: np.ndarray) -> np.ndarray:
    """Every so many pixels of a large image. Averaging them would lower its contrast."""
    stride = math.ceil(math.sqrt(image[..., 0].size / MOST_PIXELS))
    return image[::stride, ::stride].copy()


def images_at(path: Path) -> list[Path]:
    """The file itself, or the images below a folder."""
    path = path.expanduser()
    if not (files := find_images(path) if path.is_dir() else [path] * path.is_file()):
        raise UserError(f"there is no image at {path}; name an image of stained tissue, or a folder of them")
    return files


def sampled_images(path: Path) -> Iterator[np.ndarray]:
    return (thinned(read_rgb(file)) for file in evenly_spaced(np.array(images_at(path), object), MOST_IMAGES))
