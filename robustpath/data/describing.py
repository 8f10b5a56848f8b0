"""The index and the description of a set of tiles, stored or not."""

import csv
import hashlib
import io
import json
from collections import Counter
from dataclasses import asdict

import numpy as np

from robustpath.config.data import Data
from robustpath.data.collection import Collection, Entry
from robustpath.data.tileset import About
from robustpath.errors import few


def pixel_hash(tile: np.ndarray) -> bytes:
    return hashlib.sha256(tile.tobytes()).digest()


def describe(
    collection: Collection,
    config: Data,
    entries: list[Entry],
    hashes: list[bytes],
    shapes: Counter[tuple[int, ...]],
    split_notes: list[str],
) -> About:
    """`entries` have their final splits, `hashes` are of their tiles, and `shapes` counts the images' own sizes."""
    content = [*hashes, index_csv(entries), json.dumps(collection.classes).encode()]
    return About(
        source=config.source,
        size=config.size,
        classes=collection.classes,
        digest=hashlib.sha256(b"".join(content)).hexdigest(),
        notes=[*collection.notes, *_resize_notes(shapes, config.size), *split_notes],
        **asdict(collection.credit),
    )


def index_csv(entries: list[Entry]) -> bytes:
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows([Entry._fields, *entries])
    return text.getvalue().encode(errors="backslashreplace")


def _resize_notes(shapes: Counter[tuple[int, ...]], size: int) -> list[str]:
    resized = {shape: count for shape, count in sorted(shapes.items()) if shape != (size, size)}
    if not resized:
        return []
    sizes = [f"{width} x {height}" for (height, width), _ in Counter(resized).most_common()]
    return [f"{sum(resized.values()):,} of {shapes.total():,} images were resized to {size} px, from {few(sizes)}."]
