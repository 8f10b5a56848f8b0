"""The images go through in rounds: one is read and one is written while the model works on a third."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from tqdm import tqdm

from robustpath.data.images import find_files, only_images, read_rgb, tiff_scale
from robustpath.defences.description import description_of
from robustpath.defences.folders.output import TIFF_SUFFIXES, Output
from robustpath.defences.folders.windows import Windowed
from robustpath.defences.storage import load_purifier
from robustpath.errors import UserError
from robustpath.runtime.compute import compute_on
from robustpath.runtime.files import content_digest, files_under
from robustpath.runtime.placing import frozen

WINDOW = 256
ROUND_PIXELS = 2**20


class _Image(NamedTuple):
    name: str
    pixels: np.ndarray
    scale: dict[str, Any]


def purify_folder(
    model: Path, source: Path, out: Path, seed: int | None = None, device: str | None = None
) -> tuple[int, list[str]]:
    """Returns the number of purified images that `out` now holds, and a line for each file that could not be read."""
    description, compute, skipped = description_of(model), compute_on(device), list[str]()
    images = _images(source, skipped)
    output = Output(out, source, images, f"{content_digest(files_under(model))} {seed} {source.resolve()}")
    # A purifier that resizes its input is right only at the size that it was trained on.
    resolution = description.get("resolution") or 0
    window = description["tile_size"] if resolution else WINDOW
    purify = Windowed(frozen(load_purifier(model), compute), window, compute.device, seed, resolution)
    count, rounds = len(images) - len(output.pending), _rounds(output.pending, skipped)

    def write(images: list[_Image], purified: list[np.ndarray]) -> None:
        for image, pixels in zip(images, purified, strict=True):
            output.write(image.name, pixels, image.scale)

    with tqdm(desc="purify", total=len(images), initial=count, unit="image") as bar, ThreadPoolExecutor(2) as pool:
        reading, writing = pool.submit(next, rounds), pool.submit(write, [], [])
        while read := reading.result():
            reading = pool.submit(next, rounds)
            purified = purify({image.name: image.pixels for image in read})
            writing.result()
            writing = pool.submit(write, read, purified)
            count += len(read)
            bar.update(len(read))
        writing.result()
    if not skipped:
        output.finish()
    return count, skipped


def _images(source: Path, skipped: list[str]) -> list[Path]:
    images = []
    for file in [] if source.is_file() else find_files(source, skipped.append):
        try:
            images += only_images([file])
        except UserError as error:
            skipped.append(str(error))
    if not (images or source.is_file()):
        raise UserError(
            skipped[0] if skipped else f"{source} holds no images; name a folder of PNG, JPEG or TIFF files"
        )
    return images or [source]


def _rounds(files: dict[str, Path], skipped: list[str]) -> Iterator[list[_Image]]:
    """The last round is empty."""
    held, pixels = [], 0
    for name, file in files.items():
        try:
            held.append(_Image(name, read_rgb(file), tiff_scale(file) if name.lower().endswith(TIFF_SUFFIXES) else {}))
        except UserError as error:
            skipped.append(str(error))
            continue
        if (pixels := pixels + held[-1].pixels.size // 3) >= ROUND_PIXELS:
            yield held
            held, pixels = [], 0
    yield from (held, [])
