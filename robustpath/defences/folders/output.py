"""The folder of purified images. A ledger tells the files of an unfinished run from all others."""

import hashlib
import io
import json
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import tifffile
from PIL import Image

from robustpath.errors import UserError
from robustpath.imaging.recoding import as_png

TIFF_SUFFIXES = (".tif", ".tiff")
LOSSLESS_SUFFIXES = {".png", ".bmp", ".ppm", *TIFF_SUFFIXES}
UNFINISHED = ".robustpath-purify"


class Output:
    """`pending` holds the input of each file that is still to be written. `run` stands for model, seed and source."""

    def __init__(self, folder: Path, source: Path, images: list[Path], run: str) -> None:
        if source.is_dir() and folder.resolve().is_relative_to(source.resolve()):
            raise UserError(f"{folder} is, or lies inside, the input folder; name a folder outside it")
        self._folder, self._ledger = folder, folder / UNFINISHED / hashlib.sha256(run.encode()).hexdigest()[:24]
        self._written = self._read_ledger()
        self._inputs = _by_output_name(images, source.parent if source.is_file() else source, folder)
        self._states = {name: _state(image) for name, image in self._inputs.items()}
        self.pending = {
            name: image for name, image in self._inputs.items() if self._made_from(name) != self._states[name]
        }
        self._made_folders: set[Path] = set()

    def write(self, name: str, pixels: np.ndarray, scale: dict[str, Any]) -> None:
        """The ledger learns of a file before the file takes its name, so a kill leaves none unaccounted for."""
        target, content = self._folder / name, _encoded(pixels, name.lower(), scale)
        for folder in {self._ledger.parent, target.parent} - self._made_folders:
            folder.mkdir(parents=True, exist_ok=True)
            self._made_folders.add(folder)
        with self._ledger.open("a") as ledger:
            ledger.write("\n" + json.dumps([name, hashlib.sha256(content).hexdigest(), self._states[name]]))
        partial = self._ledger.with_suffix(".partial")
        partial.write_bytes(content)
        self._made_from(name)  # another's file may have come meanwhile
        partial.replace(target)

    def finish(self) -> None:
        self._ledger.unlink(missing_ok=True)
        with suppress(OSError):  # another run's ledger stays
            self._ledger.parent.rmdir()

    def _made_from(self, name: str) -> str | None:
        """The state of the input that this file was made from, or None if there is no file. Raises for another's."""
        if not (target := self._folder / name).exists() and not target.is_symlink():
            return None
        digest = hashlib.sha256(target.read_bytes()).hexdigest() if target.is_file() else ""
        if (name, digest) not in self._written:
            raise UserError(f"{target} exists, and is never overwritten; name a new output folder")
        return self._written[name, digest]

    def _read_ledger(self) -> dict[tuple[str, str], str]:
        written = {}
        for line in self._ledger.read_text().splitlines() if self._ledger.exists() else ():
            with suppress(ValueError):  # a kill may cut a line short
                name, digest, state = json.loads(line)
                written[name, digest] = state
        return written


def _by_output_name(images: list[Path], root: Path, folder: Path) -> dict[str, Path]:
    named: dict[str, Path] = {}
    for image in images:
        lossless = image if image.suffix.lower() in LOSSLESS_SUFFIXES else image.with_suffix(".png")
        if (name := "/".join(lossless.parts[len(root.parts) :])) in named:
            raise UserError(f"{named[name]} and {image} would both be written to {folder / name}; rename one")
        named[name] = image
    return named


def _state(image: Path) -> str:
    status = image.stat()
    return f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"


def _encoded(pixels: np.ndarray, name: str, scale: dict[str, Any]) -> bytes:
    if name.endswith(".png"):
        return as_png(pixels)
    stream = io.BytesIO()
    if name.endswith(TIFF_SUFFIXES):
        options: dict[str, Any] = {"photometric": "rgb", "metadata": None} | scale
        tifffile.imwrite(stream, pixels, **options)
    else:
        Image.fromarray(pixels).save(stream, name.rpartition(".")[2])
    return stream.getvalue()
