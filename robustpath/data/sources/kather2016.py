"""Kather et al. (2016): 5,000 colorectal tiles of eight classes, split by slide."""

import re
import zipfile
from collections import Counter
from collections.abc import Iterator
from pathlib import Path, PurePath

import numpy as np

from robustpath.config.data import Data
from robustpath.data.archives import archive_at, reading
from robustpath.data.collection import SPLITS, Collection, Credit, Entry, partial_copy_notes
from robustpath.data.downloads import Remote, download
from robustpath.data.images import MAX_SOURCE_SIDE, decode_rgb, find_images, is_image_member, read_rgb
from robustpath.errors import UserError

CREDIT = Credit(
    "Kather 2016 colorectal textures",
    "CC BY 4.0",
    "Kather et al., Multi-class texture analysis in colorectal cancer histology, Scientific Reports 6:27988 (2016)",
)
FOLDER = "Kather_texture_2016_image_tiles_5000"
ARCHIVE = Remote(
    f"{FOLDER}.zip", f"https://zenodo.org/records/53169/files/{FOLDER}.zip", "0ddbebfc56344752028fda72602aaade"
)
CLASSES = ["01_TUMOR", "02_STROMA", "03_COMPLEX", "04_LYMPHO", "05_DEBRIS", "06_MUCOSA", "07_ADIPOSE", "08_EMPTY"]
PUBLISHED_TILES = 5000
HELD_OUT_SLIDES = {"07": "val", "09": "test", "10": "test"}


def files_read(config: Data) -> list[Path]:
    place = _locate(config)
    names = _list_tiles(place).values()
    return [place] if place.is_file() else [place / name for name in names]


def load(config: Data, seed: int) -> Collection:
    place = _locate(config)
    tiles = _list_tiles(place)
    pixels = enumerate(_read(place, list(tiles.values())))
    return Collection(CREDIT, CLASSES, list(tiles), pixels, notes=partial_copy_notes(len(tiles), PUBLISHED_TILES))


def _locate(config: Data) -> Path:
    if not config.root:
        return download(ARCHIVE)
    root = Path(config.root)
    return root / FOLDER if (root / FOLDER).is_dir() else archive_at(root, ARCHIVE.name) or root


def _list_tiles(place: Path) -> dict[Entry, str]:
    """Each tile, and its name inside the folder or the zip."""
    if place.is_file():
        with reading(place), zipfile.ZipFile(place) as archive:
            names = list(filter(is_image_member, archive.namelist()))
    else:
        names = [path.relative_to(place).as_posix() for path in find_images(place)]
    entries = [_entry(place, name) for name in names]
    for entry, count in Counter(entries).items():
        if count > 1:
            raise UserError(f"{place} holds {entry.id} {count} times; keep one copy of the data set there")
    for split in SPLITS:
        if not any(entry.split == split for entry in entries):
            raise UserError(f"{place} has no Kather tiles of the {split} slides; set data.root to a complete copy")
    return dict(sorted(zip(entries, names, strict=True)))


def _entry(place: Path, name: str) -> Entry:
    path = PurePath(name)
    slide = re.search(r"CRC-Prim-HE-(\d\d)", path.name)
    if not slide or path.parent.name not in CLASSES:
        raise UserError(
            f"{place / name} is not named like a Kather tile (01_TUMOR/...CRC-Prim-HE-03...); "
            "remove it, or use data.source: folder for your own tiles"
        )
    label = path.parent.name
    return Entry(f"{label}/{path.stem}", label, slide[1], HELD_OUT_SLIDES.get(slide[1], "train"))


def _read(place: Path, names: list[str]) -> Iterator[np.ndarray]:
    if place.is_dir():
        yield from (read_rgb(place / name, MAX_SOURCE_SIDE) for name in names)
        return
    with reading(place), zipfile.ZipFile(place) as archive:
        for name in names:
            with archive.open(name) as file:
                yield decode_rgb(file, str(place / name), MAX_SOURCE_SIDE)
