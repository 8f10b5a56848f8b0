"""PatchCamelyon: 96 px lymph node tiles, with its published split."""

import csv
import gzip
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO

import h5py
import numpy as np

from robustpath.config.data import Data
from robustpath.data.archives import reading
from robustpath.data.collection import SPLITS, Collection, Credit, Entry, partial_copy_notes
from robustpath.data.downloads import Remote, cache_folder, download
from robustpath.errors import UserError

CREDIT = Credit(
    "PatchCamelyon",
    "CC0",
    "Veeling et al., Rotation Equivariant CNNs for Digital Pathology (2018); slides from Camelyon16",
)
CLASSES = ["normal", "tumour"]
PUBLISHED_TILES = 327_680
ADDRESS = "https://zenodo.org/records/2546921/files"
# The data set's README swaps the checksums of the validation and test files.
MD5 = {
    ("train", "x.h5.gz"): "1571f514728f59376b705fc836ff4b63",
    ("train", "y.h5.gz"): "35c2d7259d906cfc8143347bb8e05be7",
    ("train", "meta.csv"): "5a3dd671e465cfd74b5b822125e65b0a",
    ("val", "x.h5.gz"): "d5b63470df7cfa627aeec8b9dc0c066e",
    ("val", "y.h5.gz"): "2b85f58b927af9964a4c15b8f7e8f179",
    ("val", "meta.csv"): "67589e00a4a37ec317f2d1932c7502ca",
    ("test", "x.h5.gz"): "d8c2d60d490dbd479f8199bdfa0cf6ec",
    ("test", "y.h5.gz"): "60a7035772fbdb7f34eb86d4420cf66a",
    ("test", "meta.csv"): "3455fd69135b66734e1008f3af684566",
}
_TILES_PER_READ = 256


def files_read(config: Data) -> list[Path]:
    return list(_locate(config).values())


def load(config: Data, seed: int) -> Collection:
    files = _locate(config)
    entries, counts = [], {}
    for split in SPLITS:
        labels = _read_labels(files[split, "y.h5.gz"])
        meta = files.get((split, "meta.csv"))
        slides = _read_slides(meta, len(labels)) if meta else [""] * len(labels)
        entries += [Entry(f"{split}/{row:06}", label, slides[row], split) for row, label in enumerate(labels)]
        counts[files[split, "x.h5.gz"]] = len(labels)
    notes = partial_copy_notes(len(entries), PUBLISHED_TILES)
    if len(files) < len(MD5):
        notes.append("This copy lacks meta.csv files, so tiles do not name their slides.")
    return Collection(CREDIT, CLASSES, entries, enumerate(_read_tiles(counts)), notes=notes)


def _locate(config: Data) -> dict[tuple[str, str], Path]:
    """A copy on disk may be unpacked and have no meta files, as torchvision leaves it."""
    files = {}
    for (split, part), md5 in MD5.items():
        name = f"camelyonpatch_level_2_split_{'valid' if split == 'val' else split}_{part}"
        if not config.root:
            files[split, part] = download(Remote(name, f"{ADDRESS}/{name}", md5))
        elif found := [
            path for file in (name.removesuffix(".gz"), name) if (path := Path(config.root, file)).is_file()
        ]:
            files[split, part] = found[0]
        elif part != "meta.csv":
            raise UserError(f"{config.root} has no {name}; set data.root to the folder of PCam's files")
    return files


@contextmanager
def _open_array(path: Path, key: str) -> Iterator[h5py.Dataset]:
    """HDF5 needs random access, so a packed file is first unpacked into one that vanishes when closed."""
    file: IO[bytes]
    with ExitStack() as stack:
        if path.suffix == ".gz":
            cache_folder().mkdir(parents=True, exist_ok=True)
            file = stack.enter_context(tempfile.TemporaryFile(dir=cache_folder()))
            with reading(path), gzip.open(path) as packed:
                shutil.copyfileobj(packed, file)
        else:
            file = stack.enter_context(path.open("rb"))
        try:
            array = stack.enter_context(h5py.File(file, "r"))[key]
        except (OSError, KeyError):
            raise UserError(f"{path} is cut off or is not PCam's HDF5 file with the array {key}; replace it") from None
        yield array


def _read_labels(path: Path) -> list[str]:
    with _open_array(path, "y") as array:
        codes = array[:].ravel()
    if not len(codes) or not np.isin(codes, (0, 1)).all():
        raise UserError(f"{path} does not hold labels of 0 and 1; replace it")
    return [CLASSES[int(code)] for code in codes]


def _read_slides(path: Path, count: int) -> list[str]:
    with path.open(encoding="utf-8-sig", errors="replace", newline="") as file:
        slides = [row.get("wsi") or "" for row in csv.DictReader(file)]
    if len(slides) != count or not all(slides):
        raise UserError(f"{path} does not name a slide (wsi) for each of {count:,} tiles; replace it")
    return slides


def _read_tiles(counts: dict[Path, int]) -> Iterator[np.ndarray]:
    for path, count in counts.items():
        with _open_array(path, "x") as array:
            if array.shape != (count, 96, 96, 3) or array.dtype != np.uint8:
                raise UserError(f"{path} does not hold {count:,} uint8 tiles of 96 px, one for each label; replace it")
            for start in range(0, count, _TILES_PER_READ):
                yield from array[start : start + _TILES_PER_READ]
