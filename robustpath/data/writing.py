"""Writing the tile store, one tile in memory at a time."""

import errno
import shutil
from collections import Counter
from dataclasses import asdict, replace
from pathlib import Path

import numpy as np
from tqdm import tqdm

from robustpath.config.data import Data
from robustpath.data.collection import MIXED_INTO_FOLDS, Collection
from robustpath.data.describing import describe, index_csv, pixel_hash
from robustpath.data.folds import with_fold_as_test
from robustpath.data.images import to_tile
from robustpath.data.splits import settle_splits
from robustpath.data.store import ABOUT_FILE, FORMAT_VERSION, INDEX_FILE, TILES_FILE
from robustpath.runtime.files import replacing, write_description


def write_store(collection: Collection, config: Data, seed: int, out: Path) -> None:
    """No file takes its place until all three are written."""
    with (
        replacing(out / ABOUT_FILE) as about_path,
        replacing(out / INDEX_FILE) as index_path,
        replacing(out / TILES_FILE) as tiles_path,
    ):
        hashes, shapes = _write_tiles(collection, config.size, tiles_path)
        if config.folds:
            notes = [*collection.notes, f"The tiles are in {config.fold_count} folds by patient or slide."]
            notes += [MIXED_INTO_FOLDS] * any(entry.split in ("train", "val") for entry in collection.entries)
            entries = with_fold_as_test(collection.entries, hashes, config, seed)
            collection = replace(collection, entries=entries, notes=notes)
        entries, split_notes = settle_splits(collection, hashes, config, seed)
        index_path.write_bytes(index_csv(entries))
        about = describe(collection, config, entries, hashes, shapes, split_notes)
        write_description(about_path, FORMAT_VERSION, asdict(about))


def _write_tiles(collection: Collection, size: int, path: Path) -> tuple[list[bytes], Counter[tuple[int, ...]]]:
    """Plain writes, because a writable memory map meets a full disk with SIGBUS."""
    count, tile_bytes = len(collection.entries), size * size * 3
    _check_room(path.parent, count * tile_bytes)
    hashes = [b""] * count
    shapes: Counter[tuple[int, ...]] = Counter()
    with path.open("wb") as file:
        header = {"descr": "|u1", "fortran_order": False, "shape": (count, size, size, 3)}
        np.lib.format.write_array_header_1_0(file, header)
        start = file.tell()
        for row, image in tqdm(collection.pixels, desc="fetch", total=count, unit="tile", mininterval=1):
            tile = to_tile(image, size)
            file.seek(start + row * tile_bytes)
            file.write(tile.tobytes())
            hashes[row] = pixel_hash(tile)
            shapes[image.shape[:2]] += 1
    if not all(hashes):
        raise RuntimeError(f"the source gave no pixels for {collection.entries[hashes.index(b'')].id}")
    return hashes, shapes


def _check_room(folder: Path, needed_bytes: int) -> None:
    if needed_bytes > (free_bytes := shutil.disk_usage(folder).free):
        cause = f"the tiles need {needed_bytes / 1e9:,.2f} GB and the disk has {free_bytes / 1e9:,.2f} GB free"
        raise OSError(errno.ENOSPC, cause, str(folder))
