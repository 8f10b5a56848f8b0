"""How many tiles and classes a run will have, as far as that is known before `fetch`."""

from collections import Counter
from typing import NamedTuple

from robustpath.config.data import Data
from robustpath.data.sources import folder, manifest
from robustpath.data.store import ABOUT_FILE, TileStore
from robustpath.data.tileset import TileSet
from robustpath.pipeline.paths import TILES


class Sizes(NamedTuple):
    train: int
    val: int
    test: int
    classes: int

    @classmethod
    def of(cls, store: TileSet) -> "Sizes":
        train, val, test = (len(store.rows(split)) for split in ("train", "val", "test"))
        return cls(train, val, test, len(store.about.classes))


PUBLISHED = {
    "pathmnist": Sizes(89_996, 10_004, 7_180, 9),
    "kather2016": Sizes(3_917, 503, 580, 8),
    "pcam": Sizes(262_144, 32_768, 32_768, 2),
}
BREAKHIS_IMAGES, PHANTOM_CLASSES = 7_909, 9


def expected_sizes(data: Data) -> Sizes | None:
    """None for a copy on disk of a public set, which may be any part of it, until `fetch` has read it."""
    if data.source == "phantom":
        return _shared_out(data.slides * data.tiles_per_slide, PHANTOM_CLASSES, data)
    if data.source in ("folder", "manifest"):
        return _of_own_tiles(data)
    if (TILES / ABOUT_FILE).exists():
        store = TileStore(TILES)
        if (store.about.source, store.about.size) == (data.source, data.size):
            return Sizes.of(store)
    return None if data.root else published_sizes(data)


def published_sizes(data: Data) -> Sizes:
    if data.source == "breakhis":
        count = BREAKHIS_IMAGES // (1 if data.magnification == "all" else 4)
        return _shared_out(count, 2 if data.task == "binary" else 8, data)
    whole = PUBLISHED[data.source]
    return _shared_out(sum(whole[:3]), whole.classes, data) if data.folds else whole


def _of_own_tiles(data: Data) -> Sizes:
    """A split that the user did not make is taken from the training tiles."""
    own = (folder if data.source == "folder" else manifest).list_tiles(data)
    given, made = Counter(entry.split for entry in own.files), _shared_out(len(own.files), len(own.classes), data)
    if data.folds:
        return made
    spare = given["train"] + given[""]
    val, test = (given[split] or min(getattr(made, split), spare // 2) for split in ("val", "test"))
    return Sizes(len(own.files) - val - test, val, test, made.classes)


def _shared_out(count: int, classes: int, data: Data) -> Sizes:
    val, test = round(count * data.val_share), round(count / data.fold_count if data.folds else count * data.test_share)
    return Sizes(count - val - test, val, test, classes)
