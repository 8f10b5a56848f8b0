"""Purifying a folder of users' images."""

from pathlib import Path

import numpy as np
import torch
from PIL import Image
from tqdm import tqdm

from robustpath.config.run import Runtime
from robustpath.data.images import find_images, read_rgb
from robustpath.defences.base import Defence
from robustpath.defences.description import description_of
from robustpath.defences.storage import load_purifier
from robustpath.errors import UserError
from robustpath.imaging.batches import to_batch, to_pixels
from robustpath.runtime.compute import choose_compute
from robustpath.runtime.files import replacing
from robustpath.runtime.placing import frozen
from robustpath.runtime.seeds import seeded_generator

WINDOW = 256
LOSSLESS_SUFFIXES = {".png", ".tif", ".tiff", ".bmp", ".ppm"}


def purify_folder(model: Path, source: Path, out: Path, seed: int | None = None) -> int:
    """Returns the number of images written."""
    targets = _targets(source, out)
    description, compute = description_of(model), choose_compute(Runtime())
    # A purifier that resizes its input is right only at the size that it was trained on.
    window = description["tile_size"] if description.get("resolution") else WINDOW
    defence = frozen(load_purifier(model), compute)
    for target, image in tqdm(targets.items(), desc="purify", unit="image"):
        generator = None if seed is None else seeded_generator(seed, target.relative_to(out).as_posix())
        pixels = purify_image(defence, read_rgb(image), window, compute.device, generator)
        with replacing(target) as partial:
            Image.fromarray(pixels).save(partial)
    return len(targets)


@torch.no_grad()
def purify_image(
    defence: Defence, pixels: np.ndarray, window: int, device: torch.device, generator: torch.Generator | None = None
) -> np.ndarray:
    """In overlapping windows, of which the edges serve only as context, so the model's memory is bounded."""
    result, defence = np.empty_like(pixels), defence.for_image(pixels)
    for rows, kept_rows in _windows(pixels.shape[0], window):
        for columns, kept_columns in _windows(pixels.shape[1], window):
            purified = to_pixels(defence(to_batch(pixels[None, rows, columns], device), generator))[0]
            result[rows, columns][kept_rows, kept_columns] = purified[kept_rows, kept_columns]
    return result


def _windows(length: int, window: int) -> list[tuple[slice, slice]]:
    """Each window along one side, and the part of it to keep. The next window overwrites its far edge."""
    margin = window // 16
    starts = [*range(0, length - window, window - 2 * margin), max(length - window, 0)]
    return [(slice(start, start + window), slice(margin if start else 0, None)) for start in starts]


def _targets(source: Path, out: Path) -> dict[Path, Path]:
    """Each file to write, and its input. Nothing that exists is replaced."""
    root, images = (source.parent, [source]) if source.is_file() else (source, find_images(source))
    if not images:
        raise UserError(f"{source} holds no images; name a folder of PNG, JPEG or TIFF files")
    if source.is_dir() and out.resolve().is_relative_to(source.resolve()):
        raise UserError(f"{out} is, or lies inside, the input folder; name a folder outside it")
    targets: dict[Path, Path] = {}
    for image in images:
        target = out / image.relative_to(root)
        target = target if target.suffix.lower() in LOSSLESS_SUFFIXES else target.with_suffix(".png")
        if target in targets:
            raise UserError(f"{targets[target]} and {image} would both be written to {target}; rename one")
        if target.exists():
            raise UserError(f"{target} exists, and is never overwritten; name a new output folder")
        targets[target] = image
    return targets
