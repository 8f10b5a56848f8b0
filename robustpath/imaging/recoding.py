"""The corruptions that work on stored tiles, uint8 (tiles, height, width, 3). Each gives what Pillow gives."""

import numpy as np
from imagecodecs import PNG, jpeg8_decode, jpeg8_encode, png_encode
from PIL import Image

_LEVELS = np.arange(256, dtype=np.float32)


def jpeg(tiles: np.ndarray, quality: int) -> np.ndarray:
    changed = np.empty(tiles.shape, np.uint8)
    for tile, result in zip(np.ascontiguousarray(tiles), changed, strict=True):
        jpeg8_decode(jpeg8_encode(tile, quality, subsampling="420", optimize=False), out=result)
    return changed


def pixelate(tiles: np.ndarray, share: float) -> np.ndarray:
    """Box means down, and each pixel's nearest box back up."""
    count, height, width, _ = tiles.shape
    box, (fewer_rows, fewer_columns) = Image.Resampling.BOX, (max(1, int(side * share)) for side in (height, width))
    narrow = Image.fromarray(tiles.reshape(-1, width, 3)).resize((fewer_columns, count * height), box)
    small = np.stack(
        [
            np.asarray(narrow.crop((0, top, fewer_columns, top + height)).resize((fewer_columns, fewer_rows), box))
            for top in range(0, count * height, height)
        ]
    )
    return small.take(_nearest(width, fewer_columns), 2).take(_nearest(height, fewer_rows), 1)


def brightness(tiles: np.ndarray, factor: float) -> np.ndarray:
    return np.frombuffer(bytearray(tiles.tobytes()).translate(_blended(0, factor)), np.uint8).reshape(tiles.shape)


def contrast(tiles: np.ndarray, factor: float) -> np.ndarray:
    """Around each tile's mean grey."""
    greys = np.asarray(Image.fromarray(tiles.reshape(-1, *tiles.shape[2:])).convert("L")).reshape(len(tiles), -1)
    means = (greys.sum(1, np.uint32) / greys.shape[1] + 0.5).astype(int)
    changed = [tile.tobytes().translate(_blended(mean, factor)) for tile, mean in zip(tiles, means, strict=True)]
    return np.frombuffer(bytearray().join(changed), np.uint8).reshape(tiles.shape)


def as_png(tile: np.ndarray) -> bytes:
    """Tissue hardly compresses, so a longer search would only cost time."""
    return bytes(png_encode(np.ascontiguousarray(tile), 1, strategy=PNG.STRATEGY.RLE, filter=PNG.FILTER.PAETH))


def _nearest(side: int, boxes: int) -> np.ndarray:
    return np.asarray(Image.fromarray(np.arange(boxes, dtype=np.int32)[None]).resize((side, 1), Image.Resampling.BOX))[
        0
    ]


def _blended(grey: int, factor: float) -> bytes:
    """What each grey level becomes."""
    return (
        (np.float32(grey) + np.float32(factor) * (_LEVELS - np.float32(grey))).clip(0, 255).astype(np.uint8).tobytes()
    )
