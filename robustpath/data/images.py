"""The one place that finds and reads users' images."""

import os
import re
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path, PurePath
from typing import IO, Any

import numpy as np
from PIL import Image, ImageOps, PngImagePlugin

from robustpath.data import tiff
from robustpath.errors import UserError

MAX_IMAGE_SIDE = 8192  # limits apply to the area, so a longer and narrower image passes
MAX_SOURCE_SIDE = 4096
MOST_THREADS, MOST_AHEAD, VALUES_AHEAD = 4, 64, 2**20  # the last two are for each thread

IMAGE_SUFFIXES = {".png", ".jpg", ".jpeg", ".jfif", ".tif", ".tiff", ".bmp", ".gif", ".webp", ".jp2", ".ppm", ".pgm"}
_SLIDE_SUFFIXES = {".svs", ".ndpi", ".mrxs", ".scn", ".vms", ".vmu", ".vsi", ".bif", ".czi", ".isyntax", ".qptiff"}
_UNREADABLE_SUFFIXES = {".avif", ".dcm", ".heic", ".heif", ".jxl", ".lif", ".nd2", ".psd"}
_FORMATS = ("PNG", "JPEG", "BMP", "GIF", "WEBP", "JPEG2000", "PPM")
_ONE_CHANNEL = {("1",), ("L",), ("P",), ("I",), ("F",), ("L", "A"), ("P", "A")}
_SIGNATURES = (b"\x89PNG", b"\xff\xd8\xff", *tiff.SIGNATURES)
_RGB_PNG = re.compile(rb"\x89PNG.{8}IHDR.{9}[\x02\x06]", re.DOTALL)
_SYSTEM_NAMES = {"__macosx", "thumbs.db", "desktop.ini", "@eadir", "$recycle.bin", "lost+found", "icon\r"}

# A scanner's colour profile can pass 10 MB. Pillow refuses a PNG with one over 1 MB, and has only this switch.
PngImagePlugin.MAX_TEXT_CHUNK = max(PngImagePlugin.MAX_TEXT_CHUNK, 64 * 2**20)


def is_system_name(name: str) -> bool:
    return name.startswith(".") or name.lower() in _SYSTEM_NAMES


def is_image_member(name: str) -> bool:
    """Whether a name inside an archive is an image, and not a copy that the system keeps beside one."""
    path = PurePath(name)
    return path.suffix.lower() in IMAGE_SUFFIXES and not any(map(is_system_name, path.parts))


def _refuse(cause: str) -> None:
    raise UserError(cause)


def find_files(folder: Path, on_fault: Callable[[str], None] = _refuse) -> list[Path]:
    """Every file below `folder` but the system's own, sorted. `on_fault` is told of what cannot be listed."""
    if not folder.is_dir():
        raise UserError(f"{folder} is not a folder; name the folder that holds the images")
    return sorted(_walk(folder, on_fault), key=lambda path: path.parts)


def _walk(folder: Path, on_fault: Callable[[str], None]) -> Iterator[Path]:
    try:
        with os.scandir(folder) as listing:
            children = [child for child in listing if not is_system_name(child.name)]
    except PermissionError:
        return on_fault(f"{folder} cannot be opened; give yourself permission to read it")
    for child in children:
        path = folder / child.name
        if child.is_file():
            yield path
        elif child.is_dir(follow_symlinks=False):
            yield from _walk(path, on_fault)
        elif child.is_dir():
            on_fault(
                f"{path} is a link to a folder, and new files behind it would go unnoticed; "
                "make it a real folder, which may hold links to files"
            )
        elif child.is_symlink():
            on_fault(f"{path} is a link to a file that does not exist; mend or remove it")


def find_images(folder: Path) -> list[Path]:
    """Every image below `folder`, sorted. One in a format that cannot be read is an error."""
    return only_images(find_files(folder))


def only_images(files: Iterable[Path]) -> list[Path]:
    images = []
    for path in files:
        check_format(path)
        if path.suffix.lower() in IMAGE_SUFFIXES or _starts_like_an_image(path):
            images.append(path)
    return images


def check_format(path: Path) -> None:
    if path.suffix.lower() in _SLIDE_SUFFIXES:
        raise UserError(f"{path} is a whole-slide image; cut it into tiles first, and keep the slide elsewhere")
    if path.suffix.lower() in _UNREADABLE_SUFFIXES:
        raise UserError(f"{path} is in a format that robustpath does not read; save it as PNG, TIFF or JPEG")


def _starts_like_an_image(path: Path) -> bool:
    with _open(path) as file:
        return file.read(4).startswith(_SIGNATURES)


def _open(path: Path) -> IO[bytes]:
    try:
        return path.open("rb")
    except OSError as error:
        raise UserError(f"{path} cannot be opened ({error.strerror}); mend or remove it") from None


def read_rgb(path: Path, max_side: int = MAX_IMAGE_SIDE) -> np.ndarray:
    """uint8 (height, width, 3), at the image's own size."""
    with _open(path) as file:
        return decode_rgb(file, str(path), max_side)


def read_each(paths: Sequence[Path], max_side: int) -> Iterator[np.ndarray]:
    """In order, decoded by several threads. The larger the last images were, the fewer are read ahead."""
    threads, done, share = min(MOST_THREADS, os.cpu_count() or 1), 0, 1
    with ThreadPoolExecutor(threads) as pool:
        while done < len(paths):
            shares = [paths[done + share * number : done + share * (number + 1)] for number in range(threads)]
            with _without_size_warnings():  # a thread's own block would restore another's filters
                parts = list(pool.map(lambda files: [read_rgb(file, max_side) for file in files], shares))
            images = [image for part in parts for image in part]
            done, share = done + len(images), min(MOST_AHEAD, 1 + VALUES_AHEAD // max(image.size for image in images))
            yield from images


def _without_size_warnings() -> AbstractContextManager[Any]:
    return warnings.catch_warnings(action="ignore", category=Image.DecompressionBombWarning)


def decode_rgb(file: IO[bytes], name: str, max_side: int = MAX_IMAGE_SIDE) -> np.ndarray:
    with _opened_image(file, name, max_side) as image:
        if isinstance(image, tiff.Tiff):
            return _as_rgb(image.as_image(), name)
        _refuse_stack(image, name)
        return _as_rgb(image, name)


def tiff_scale(path: Path) -> dict[str, Any]:
    """Empty for a file that is no TIFF."""
    with _open(path) as file, _opened_image(file, str(path), MAX_IMAGE_SIDE) as image:
        return image.scale() if isinstance(image, tiff.Tiff) else {}


def has_one_channel(path: Path) -> bool:
    """Whether an image is grey or has a palette, from its header."""
    with _open(path) as file:
        if _RGB_PNG.match(file.read(26)):  # every tile is asked, and most are these
            return False
        file.seek(0)
        with _opened_image(file, str(path), MAX_SOURCE_SIDE) as image:
            return image.planes == 1 if isinstance(image, tiff.Tiff) else image.getbands() in _ONE_CHANNEL


def read_samples(path: Path) -> np.ndarray:
    """The numbers in the file, of any type and with no palette applied: (height, width, channels)."""
    with _open(path) as file, _opened_image(file, str(path), MAX_SOURCE_SIDE) as image:
        return image.samples() if isinstance(image, tiff.Tiff) else np.atleast_3d(np.asarray(image))


@contextmanager
def _opened_image(file: IO[bytes], name: str, max_side: int) -> Iterator[Image.Image | tiff.Tiff]:
    """Reads the header and checks the size. Whatever a decoder raises inside becomes one line."""
    too_large = f"{name} is larger than the limit of {max_side} x {max_side} pixels; cut it into tiles first"
    try:
        is_tiff = file.read(4) in tiff.SIGNATURES
        file.seek(0)
        with (
            _without_size_warnings(),
            tiff.opened(file, name) if is_tiff else Image.open(file, formats=_FORMATS) as image,
        ):
            if image.width * image.height > max_side**2:
                raise UserError(too_large)
            yield image
    except (UserError, MemoryError):
        raise
    except Image.DecompressionBombError:
        raise UserError(too_large) from None
    except Exception as error:  # the decoders raise a dozen types on damaged files
        cause = "not a PNG, JPEG or TIFF that can be decoded" if type(error) is Image.UnidentifiedImageError else error
        raise UserError(f"{name} is a broken image ({cause}); replace or remove it") from None


def _refuse_stack(image: Image.Image, name: str) -> None:
    """A smaller second frame is a thumbnail. One of the same size is data that would be lost."""
    if getattr(image, "is_animated", False):
        size = image.size
        image.seek(1)
        if image.size == size:
            raise UserError(f"{name} has several pages or frames; save each as an RGB image of its own")
        image.seek(0)


def _as_rgb(image: Image.Image, name: str) -> np.ndarray:
    if image.mode in ("I", "F"):
        raise UserError(f"{name} {tiff.NO_WHITE_LEVEL}")
    sixteen_bit = ";16" in str(getattr(image, "tile", ""))  # for colour, only the decoder's raw mode tells
    ImageOps.exif_transpose(image, in_place=True)
    if image.mode.startswith("I;16"):  # Pillow's own conversion would clip; it keeps the high byte of colour images
        image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
    if image.has_transparency_data:  # slide readers leave unscanned glass transparent
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    pixels = np.array(image if image.mode == "RGB" else image.convert("RGB"))
    if sixteen_bit and pixels.max() < 16:
        raise UserError(f"{name} {tiff.TOO_DARK}")
    return pixels


def to_tile(array: np.ndarray, size: int) -> np.ndarray:
    """The whole image at size x size, with nothing cropped."""
    if array.shape[:2] == (size, size):
        return array
    return np.array(Image.fromarray(array).resize((size, size), Image.Resampling.BICUBIC))
