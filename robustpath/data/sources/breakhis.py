"""BreakHis: breast tumour images at four magnifications, split here by patient."""

import io
import re
import tarfile
from collections.abc import Iterator
from pathlib import Path, PurePath

import numpy as np

from robustpath.config.data import Data
from robustpath.data.archives import archive_at, reading
from robustpath.data.collection import Collection, Credit, Entry
from robustpath.data.downloads import Remote, download
from robustpath.data.images import MAX_SOURCE_SIDE, decode_rgb, find_images, is_image_member, read_rgb
from robustpath.errors import UserError

CREDIT = Credit(
    "BreakHis",
    "For research use; not to be redistributed",
    "Spanhol et al., A Dataset for Breast Cancer Histopathological Image Classification, IEEE TBME (2016)",
)
ARCHIVE = Remote("BreaKHis_v1.tar.gz", "http://www.inf.ufpr.br/vri/databases/BreaKHis_v1.tar.gz", None)
PUBLISHED_IMAGES = {"benign": 2480, "malignant": 5429}  # these stand in for a checksum, as none is published
KINDS = {"B": "benign", "M": "malignant"}
SUBTYPES = {
    "A": "adenosis",
    "DC": "ductal_carcinoma",
    "F": "fibroadenoma",
    "LC": "lobular_carcinoma",
    "MC": "mucinous_carcinoma",
    "PC": "papillary_carcinoma",
    "PT": "phyllodes_tumor",
    "TA": "tubular_adenoma",
}
# Cases such as 22549AB and 22549CD look like one patient, so the letters are no part of the group.
_NAME = re.compile(
    rf"SOB_(?P<kind>[BM])_(?P<subtype>{'|'.join(SUBTYPES)})-(?P<patient>\d+-\d+)[A-Za-z]*-(?P<magnification>\d+)-\d+"
)


def files_read(config: Data) -> list[Path]:
    place = _locate(config)
    if place.is_file():  # listing it means unpacking 4 GB
        return [place]
    return [place / name for name in _select(place, _list_images(place), config)]


def load(config: Data, seed: int) -> Collection:
    place = _locate(config)
    images, notes = _list_images(place), []
    counts = {kind: sum(parts["kind"] == letter for parts in images.values()) for letter, kind in KINDS.items()}
    if counts != PUBLISHED_IMAGES:
        cause = f"has {_in_words(counts)} images, and the published set has {_in_words(PUBLISHED_IMAGES)}"
        if not config.root:
            raise UserError(f"{place} {cause}; delete it to download it again")
        notes.append(f"This copy {cause}, so results do not compare.")
    chosen = _select(place, images, config)
    classes = list((KINDS if config.task == "binary" else SUBTYPES).values())
    return Collection(CREDIT, classes, list(chosen.values()), _read(place, list(chosen)), notes=notes)


def _in_words(counts: dict[str, int]) -> str:
    return " and ".join(f"{count:,} {kind}" for kind, count in counts.items())


def _locate(config: Data) -> Path:
    if not config.root:
        return download(ARCHIVE)
    root = Path(config.root)
    return root / "BreaKHis_v1" if (root / "BreaKHis_v1").is_dir() else archive_at(root, ARCHIVE.name) or root


def _list_images(place: Path) -> dict[str, re.Match[str]]:
    """Each image's name inside the folder or the archive, and the parts of that name."""
    if place.is_file():
        with reading(place), tarfile.open(place) as archive:
            names = [member.name for member in archive if member.isfile() and is_image_member(member.name)]
    else:
        names = [path.relative_to(place).as_posix() for path in find_images(place)]
    images, first_named = {}, dict[str, str]()
    for name in sorted(names, key=lambda name: PurePath(name).stem):
        if not (parts := _NAME.fullmatch(PurePath(name).stem)):
            raise UserError(f"{place / name} is not named like a BreakHis image (SOB_B_A-14-22549AB-40-001); remove it")
        if (first := first_named.setdefault(parts[0], name)) != name:
            raise UserError(f"{place} holds one image as {first} and as {name}; keep one copy of the data set there")
        images[name] = parts
    return images


def _select(place: Path, images: dict[str, re.Match[str]], config: Data) -> dict[str, Entry]:
    chosen = {
        name: Entry(
            parts[0], KINDS[parts["kind"]] if config.task == "binary" else SUBTYPES[parts["subtype"]], parts["patient"]
        )
        for name, parts in images.items()
        if config.magnification in ("all", int(parts["magnification"]))
    }
    if len({entry.label for entry in chosen.values()}) < 2:
        raise UserError(
            f"{place} has BreakHis images of fewer than two classes at data.magnification: {config.magnification}; "
            "set data.root to a complete copy"
        )
    return chosen


def _read(place: Path, names: list[str]) -> Iterator[tuple[int, np.ndarray]]:
    """An archive is read in its own order, and never extracted."""
    if place.is_dir():
        yield from enumerate(read_rgb(place / name, MAX_SOURCE_SIDE) for name in names)
        return
    rows = {name: row for row, name in enumerate(names)}
    with reading(place), tarfile.open(place) as archive:
        for member in archive:
            if member.name in rows and (file := archive.extractfile(member)):
                yield rows[member.name], decode_rgb(io.BytesIO(file.read()), str(place / member.name), MAX_SOURCE_SIDE)
