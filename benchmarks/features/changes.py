"""Making each change of stain and scanner, from stored tiles to a batch for the model."""

import io
from collections.abc import Callable, Iterator

import numpy as np
from PIL import Image, ImageDraw, ImageEnhance
from scipy import ndimage
from skimage import color

from benchmarks.features.inputs import Row, Study, race
from robustpath.imaging.batches import to_batch
from robustpath.imaging.corruptions import PUBLISHED_SIDE
from robustpath.imaging.stains import STAIN_MATRIX
from robustpath.perturbations import Corruption, OtherSlide, Stain
from robustpath.perturbations.lab import LabChange
from robustpath.runtime.seeds import TileGenerators

RANDOM = np.random.default_rng(0)
Stock = Callable[[np.ndarray], object]


def restained(tiles: np.ndarray, point: np.ndarray) -> np.ndarray:
    amounts = -np.log(np.maximum(tiles, 1) / 255) @ np.linalg.inv(STAIN_MATRIX)
    amounts[..., :2] = amounts[..., :2] * (1 + point[:2]) + point[2:] / 4
    return (255 * np.exp(-amounts @ STAIN_MATRIX)).clip(0, 255).astype(np.uint8)


def _restyled(tile: np.ndarray) -> np.ndarray:
    lab = color.rgb2lab(tile)
    return 255 * color.lab2rgb((lab - lab.mean((0, 1))) / lab.std((0, 1)) * [8, 5, 4] + [65, 20, -10])


def _jpeg(tile: np.ndarray) -> Image.Image:
    Image.fromarray(tile).save(stream := io.BytesIO(), "JPEG", quality=15)
    return Image.open(stream)


def _pixelated(tile: np.ndarray) -> Image.Image:
    box, side = Image.Resampling.BOX, len(tile)
    return Image.fromarray(tile).resize((int(side * 0.4),) * 2, box).resize((side, side), box)


def _defocused(tile: np.ndarray) -> np.ndarray:
    radius = round(5 * len(tile) / PUBLISHED_SIDE)
    disc = np.hypot(*np.mgrid[-radius : radius + 1, -radius : radius + 1]) <= radius
    return ndimage.convolve(tile.astype(np.float32), disc[..., None] / disc.sum())


def _moved(tile: np.ndarray) -> np.ndarray:
    reach = round(30 * len(tile) / PUBLISHED_SIDE)
    trail = np.zeros((2 * reach + 1,) * 2)
    trail[reach, reach:] = np.exp(-0.5 * np.linspace(0, 6, reach + 1) ** 2)
    trail = ndimage.rotate(trail, RANDOM.uniform(-45, 45), reshape=False, order=1)
    return ndimage.convolve(tile.astype(np.float32), trail[..., None] / trail.sum())


def _marked(count: int, fill: tuple[int, ...], rim: tuple[int, ...] | None) -> Stock:
    """Drawn at twice the size for smooth edges, which ours have."""

    def mark(tile: np.ndarray) -> Image.Image:
        side = 2 * len(tile)
        draw = ImageDraw.Draw(marks := Image.new("RGBA", (side, side)))
        for _ in range(count):
            draw.circle(RANDOM.uniform(0, side, 2).tolist(), RANDOM.uniform(3, 12) * side / PUBLISHED_SIDE, fill, rim)
        return Image.alpha_composite(Image.fromarray(tile).convert("RGBA"), marks.reduce(2)).convert("RGB")

    return mark


CHANGES: list[tuple[LabChange, str, Stock]] = [
    (Stain(0.2), "NumPy", lambda tile: restained(tile, RANDOM.uniform(-0.2, 0.2, 4))),
    (OtherSlide(), "scikit-image", _restyled),
    (Corruption("jpeg", 3), "Pillow", _jpeg),
    (Corruption("pixelate", 3), "Pillow", _pixelated),
    (Corruption("defocus", 3), "SciPy", _defocused),
    (Corruption("motion", 3), "SciPy", _moved),
    (
        Corruption("brightness_up", 3),
        "Pillow",
        lambda tile: ImageEnhance.Brightness(Image.fromarray(tile)).enhance(1.2),
    ),
    (Corruption("contrast_up", 3), "Pillow", lambda tile: ImageEnhance.Contrast(Image.fromarray(tile)).enhance(1.3)),
    (
        Corruption("saturation", 3),
        "scikit-image",
        lambda tile: 255 * color.hsv2rgb((color.rgb2hsv(tile) + np.array([0, 0.15, 0])).clip(0, 1)),
    ),
    (Corruption("stain_deposit", 3), "Pillow", _marked(2, (0, 0, 0, 255), None)),
    (Corruption("bubble", 3), "Pillow", _marked(11, (255, 255, 255, 100), (255, 255, 255, 130))),
]


def rows(study: Study) -> Iterator[Row]:
    return (_row(study, *each) for each in CHANGES)


def _row(study: Study, change: LabChange, peer: str, stock: Stock) -> Row:
    """As in a run, the clean batch and its generators are made once for all changes."""
    pixels, groups = study.attacked.tiles[:], study.attacked.index["group"].tolist()
    (single,), tiles = change.singles(study.store), to_batch(pixels)
    generators = TileGenerators.of(tiles)

    def ours() -> list[object]:
        return [*map(to_batch, single.versions(pixels, tiles, groups, generators.restarted()))]

    versions = len(ours())

    def theirs() -> list[object]:
        return [to_batch(np.stack([np.asarray(stock(tile), np.uint8) for tile in pixels])) for _ in range(versions)]

    return Row(change.title, peer, *race(theirs, ours))
