"""PathMNIST at 28, 64, 128 or 224 px, with its published split."""

import runpy
import zipfile
from collections.abc import Iterator
from importlib.metadata import distribution
from pathlib import Path
from typing import IO, Any

import numpy as np

from robustpath.config.data import Data
from robustpath.data.archives import archive_at, reading
from robustpath.data.collection import SPLITS, Collection, Credit, Entry, partial_copy_notes
from robustpath.data.downloads import Remote, download
from robustpath.errors import UserError

CREDIT = Credit(
    "PathMNIST",
    "CC BY 4.0",
    "Yang et al., MedMNIST v2, Scientific Data (2023); images from Kather, Halama and Marx (2018)",
)


def published_info() -> dict[str, Any]:
    """`medmnist.INFO`, without the package's `__init__`, which imports torch."""
    return runpy.run_path(str(distribution("medmnist").locate_file("medmnist/info.py")))["INFO"]["pathmnist"]


def files_read(config: Data) -> list[Path]:
    path = _locate(config)
    _read_labels(path, config.size)
    return [path]


def load(config: Data, seed: int) -> Collection:
    path, info = _locate(config), published_info()
    classes = list(info["label"].values())
    labels = _read_labels(path, config.size)
    if not all(np.isin(codes, range(len(classes))).all() for codes in labels.values()):
        raise UserError(f"{path} has labels outside 0 to {len(classes) - 1}; set data.root to PathMNIST's archive")
    entries = [
        Entry(f"{split}/{row:05}", classes[int(code)], "", split)
        for split in SPLITS
        for row, code in enumerate(labels[split])
    ]
    notes = partial_copy_notes(len(entries), sum(info["n_samples"].values()))
    return Collection(CREDIT, classes, entries, enumerate(_read_tiles(path)), notes=notes)


def _locate(config: Data) -> Path:
    suffix = "" if config.size == 28 else f"_{config.size}"
    name = f"pathmnist{suffix}.npz"
    if not config.root:
        info = published_info()
        return download(Remote(name, info[f"url{suffix}"], info[f"MD5{suffix}"]))
    if path := archive_at(Path(config.root), name):
        return path
    raise UserError(f"{config.root} has no {name}; put it there, or leave data.root empty to download it")


def _read_labels(path: Path, size: int) -> dict[str, np.ndarray]:
    """Also checks that the images' headers fit them."""
    labels = {}
    with reading(path), zipfile.ZipFile(path) as archive:
        keys = [f"{split}_{part}" for split in SPLITS for part in ("images", "labels")]
        if absent := [key for key in keys if f"{key}.npy" not in archive.namelist()]:
            raise UserError(f"{path} lacks {', '.join(absent)}; set data.root to PathMNIST's complete archive")
        for split in SPLITS:
            with archive.open(f"{split}_labels.npy") as file:
                labels[split] = np.lib.format.read_array(file).ravel()
            with archive.open(f"{split}_images.npy") as file:
                shape = _read_shape(file, path)
            if shape != (expected := (len(labels[split]), size, size, 3)) or not shape[0]:
                raise UserError(
                    f"{path} has {split} images of shape {shape}, where its labels and data.size call for {expected}; "
                    "correct data.size or data.root"
                )
    return labels


def _read_shape(file: IO[bytes], path: Path) -> tuple[int, ...]:
    np.lib.format.read_magic(file)
    shape, fortran_order, dtype = np.lib.format.read_array_header_1_0(file)
    if fortran_order or dtype != np.uint8:
        raise UserError(f"{path} does not hold uint8 images in C order; set data.root to PathMNIST's archive")
    return shape


def _read_tiles(path: Path) -> Iterator[np.ndarray]:
    """`np.load` would hold a whole member, which is 13.5 GB at 224 px."""
    with reading(path), zipfile.ZipFile(path) as archive:
        for split in SPLITS:
            with archive.open(f"{split}_images.npy") as file:
                count, height, width, channels = _read_shape(file, path)
                for _ in range(count):
                    yield np.frombuffer(file.read(height * width * channels), np.uint8).reshape(height, width, channels)
