"""TIFF, read by its axes. Pillow takes planes and extra samples for something else, with no error."""

import logging
import math
import re
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO, Any
from xml.etree import ElementTree

import numpy as np
from PIL import ExifTags, Image
from tifffile import COMPRESSION, EXTRASAMPLE, PHOTOMETRIC, RESUNIT, TiffFile, TiffPageSeries

from robustpath.errors import UserError

SIGNATURES = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")  # the last two are BigTIFF
NO_WHITE_LEVEL = "has 32-bit or signed pixels, whose white level is unknown; save it with 8 or 16 bits"
TOO_DARK = "has 16 bits but uses at most 12, so it reads as black; save it with 8 bits"

_MAX_SAMPLES = 2**28
_GREY = (PHOTOMETRIC.MINISBLACK, PHOTOMETRIC.MINISWHITE)
_FAX = (2, 3, 4)  # their names differ between versions of tifffile
_MICRONS = ("\N{MICRO SIGN}m", "\N{GREEK SMALL LETTER MU}m", "um")
_SIDE_PICTURE = re.compile("label|macro|overview|thumbnail", re.IGNORECASE)
_STAIN = re.compile(r"dapi|hoechst|fitc|tritc|gfp|alexa|opal|\bcy\d|matoxylin|eosin|\bdab\b", re.IGNORECASE)

logging.getLogger("tifffile").addHandler(logging.NullHandler())  # it would print a line for each odd tag of each tile


@contextmanager
def opened(file: IO[bytes], name: str) -> Iterator["Tiff"]:
    # An OME-TIFF can name other files, which the pipeline would not track.
    with TiffFile(file, name="tile.tif", _multifile=False) as container:
        yield Tiff(container, file, name)


class Tiff:
    """The main picture of a file, at full resolution."""

    def __init__(self, container: TiffFile, file: IO[bytes], name: str) -> None:
        self._container, self._file, self._name = container, file, name
        self._series, *self._others = _pictures(container)
        self._page: Any = self._series.keyframe
        self.height, self.width = _size(self._series)
        self.planes = math.prod(self._series.shape) // (self.height * self.width)

    def samples(self) -> np.ndarray:
        """The stored numbers: (height, width, planes)."""
        if self.height * self.width * self.planes > _MAX_SAMPLES:
            raise self._refusal(f"has {self.planes:,} planes; save it as one RGB image")
        self._check_complete()
        array = self._series.asarray(maxworkers=1).reshape(self._series.shape)
        rows_and_columns = [self._series.axes.index(axis) for axis in "YX"]
        return np.moveaxis(array, rows_and_columns, (0, 1)).reshape(self.height, self.width, self.planes)

    def as_image(self) -> Image.Image:
        """With 8 bits a channel, and the file's transparency and orientation."""
        self._check_one_picture()
        if self._needs_libtiff():
            self._file.seek(0)
            return Image.open(self._file, formats=["TIFF"])
        mode, channels = self._channels(self.samples())
        image = Image.frombytes(mode, (self.width, self.height), channels.tobytes())
        if mode in ("RGBa", "La"):
            image = image.convert(mode.upper())
        image.getexif()[ExifTags.Base.Orientation] = int(self._page.tags.valueof("Orientation", 1))
        return image

    def scale(self) -> dict[str, Any]:
        """The size of a pixel, as the arguments with which `tifffile.imwrite` states it for the upright image."""
        tags, order = self._page.tags, -1 if self._page.tags.valueof("Orientation", 1) > 4 else 1
        for pixels in self._ome("Pixels")[:1]:
            sizes = [float(pixels.get(f"PhysicalSize{axis}", 0)) for axis in "XY"]
            if min(sizes) > 0 and pixels.get("PhysicalSizeXUnit", _MICRONS[0]) in _MICRONS:
                return {"resolution": [1e4 / size for size in sizes][::order], "resolutionunit": RESUNIT.CENTIMETER}
        resolution, unit = [tags.valueof(name) for name in ("XResolution", "YResolution")], self._page.resolutionunit
        if not all(isinstance(each, tuple) and len(each) == 2 and each[1] for each in resolution):
            return {}
        found = {"resolution": resolution[::order], "resolutionunit": unit if unit in list(RESUNIT) else RESUNIT.NONE}
        if own := (self._container.imagej_metadata or {}).get("unit"):  # ImageJ keeps its unit in the description
            escaped = re.sub(r"[^ -~]", lambda letter: f"\\u{ord(letter[0]):04X}", str(own))
            return found | {"imagej": True, "metadata": {"unit": escaped}}
        return found

    def _refusal(self, cause: str) -> UserError:
        return UserError(f"{self._name} {cause}")

    def _check_one_picture(self) -> None:
        stacked = [axis for axis, size in zip(self._series.axes, self._series.shape, strict=True) if size > 1]
        rivals = [other for other in self._others if math.prod(_size(other)) >= self.height * self.width]
        if rivals or set(stacked) - set("YXCS") or {"C", "S"} <= set(stacked):
            raise self._refusal(
                "has several pages that are not marked as the colour channels of one image; save each tile as RGB"
            )

    def _check_complete(self) -> None:
        """tifffile fills in what is missing."""
        container, pages = self._container, list(self._series.pages)
        if any(page is None for page in pages):
            raise self._refusal("lacks some of its planes, which may lie in other files; save it as one RGB image")
        handle = container.filehandle
        handle.seek(container.pages.next_page_offset or 0)
        lost_page = any(handle.read(container.tiff.offsetsize))
        pieces = [piece for page in pages if page for piece in zip(page.dataoffsets, page.databytecounts, strict=True)]
        compressed = self._page.compression != COMPRESSION.NONE  # otherwise a short read raises
        if lost_page or any(not count or (compressed and start + count > handle.size) for start, count in pieces):
            raise EOFError("a part of it is missing")

    def _needs_libtiff(self) -> bool:
        """Colour spaces that tifffile does not convert and codecs that it may lack. Pillow has libtiff decode them."""
        page = self._page
        if page.photometric == PHOTOMETRIC.YCBCR:
            return page.compression not in (COMPRESSION.NONE, COMPRESSION.JPEG) or (
                page.compression == COMPRESSION.JPEG and page.planarconfig != 1
            )
        return page.photometric == PHOTOMETRIC.CIELAB or page.compression in (*_FAX, COMPRESSION.OJPEG)

    def _channels(self, samples: np.ndarray) -> tuple[str, np.ndarray]:
        """Pillow's name for the channels, and their values as uint8."""
        page, kind = self._page, self._page.photometric
        if samples.dtype.kind not in "ub" or samples.dtype.itemsize > 2:
            raise self._refusal(NO_WHITE_LEVEL)
        alpha_at = self._alpha_position()
        colours = samples[..., :alpha_at]
        count = colours.shape[-1]
        if kind == PHOTOMETRIC.PALETTE and count == 1:
            palette = page.colormap.T  # a few writers store 8 bits where 16 belong
            mode, colours = "RGB", (palette >> 8 if palette.max() > 255 else palette)[colours[..., 0].astype(int)]
        elif kind in (*_GREY, PHOTOMETRIC.PALETTE) and count in (1, 3):
            mode = "RGB" if count == 3 else "L"
            colours = self._in_8_bits(colours[..., self._rgb_order()] if count == 3 else colours)
            colours = 255 - colours if kind == PHOTOMETRIC.MINISWHITE else colours
        elif kind in (PHOTOMETRIC.RGB, PHOTOMETRIC.YCBCR) and count >= 3:
            mode = "YCbCr" if kind == PHOTOMETRIC.YCBCR and page.compression == COMPRESSION.NONE else "RGB"
            colours = self._in_8_bits(colours[..., :3])
        elif kind == PHOTOMETRIC.SEPARATED and count >= 4 and alpha_at is None:
            mode, colours = "CMYK", self._in_8_bits(colours[..., :4])
        else:
            raise self._refusal(f"has {count} channels that are not red, green and blue; save it as RGB")
        if alpha_at is None:
            return mode, colours.astype(np.uint8)
        alpha = samples[..., alpha_at] >> max(page.bitspersample - 8, 0)
        mode += "a" if EXTRASAMPLE.ASSOCALPHA in page.extrasamples else "A"
        return mode, np.dstack([colours, alpha]).astype(np.uint8)

    def _alpha_position(self) -> int | None:
        page = self._page
        if page.photometric == PHOTOMETRIC.RGB and self.planes == 4 and not page.extrasamples:
            return 3  # OpenCV does not mark it
        if page.photometric in _GREY and self.planes == 3:
            return None  # colour written as grey, whatever the extra samples are called
        first = self.planes - len(page.extrasamples)
        return next((at for at, kind in enumerate(page.extrasamples, first) if kind != EXTRASAMPLE.UNSPECIFIED), None)

    def _in_8_bits(self, values: np.ndarray) -> np.ndarray:
        bits = self._page.bitspersample
        if bits <= 8:
            return values if bits == 8 else values.astype(np.uint16) * 255 // (2**bits - 1)
        brightest = int(values.max())
        stated = [int(pixels.get("SignificantBits", bits)) for pixels in self._ome("Pixels")[:1]]
        if (top := np.max(self._page.tags.valueof("MaxSampleValue", 0))) in (2**10 - 1, 2**12 - 1, 2**14 - 1):
            stated.append(int(top).bit_length())  # any other value is merely the brightest pixel
        bits = min([bits, *(depth for depth in stated if depth >= 8 and brightest < 2**depth)])
        if bits == 16 and 0 < brightest < 2**12:
            raise self._refusal(TOO_DARK)
        return values >> (bits - 8)

    def _ome(self, tag: str) -> list[ElementTree.Element]:
        try:
            return ElementTree.fromstring(self._container.ome_metadata or "<OME/>").findall(f".//{{*}}{tag}")
        except ElementTree.ParseError:
            return []

    def _rgb_order(self) -> list[int]:
        """Where red, green and blue lie among three channels, by their names or else by their display colours."""
        channels, imagej = self._ome("Channel")[:3], self._container.imagej_metadata or {}
        names = [str(name) for name in imagej.get("Labels") or [channel.get("Name", "") for channel in channels]]
        if any(map(_STAIN.search, names)):
            raise self._refusal(f"has the channels {', '.join(names)}, not red, green and blue; save it as RGB")
        named = [re.search(r"(?<![a-z])(r|g|b|red|green|blue)(?![a-z])", name.lower()) for name in names]
        shown = [lut[:, -1] for lut in imagej.get("LUTs", [])] or [
            list(struct.pack(">I", int(channel.get("Color", -1)) % 2**32)[:3]) for channel in channels
        ]
        for found in (["rgb".index(name[1][0]) for name in named if name], [int(np.argmax(rgb)) for rgb in shown]):
            if sorted(found) == [0, 1, 2]:
                return [found.index(colour) for colour in range(3)]
        return [0, 1, 2]


def _pictures(container: TiffFile) -> list[TiffPageSeries]:
    """The file's images without its thumbnails. A pyramid is one, and reads as its largest level."""
    first: Any = container.pages.first
    if first.samplesperpixel >= 3 and len(container.pages) == 1 and not first.subifds:
        return [TiffPageSeries([first], parent=container)]  # a cropped tile may still carry its slide's description
    found: list[Any] = container.series
    main = [series for series in found if not (series.keyframe.is_reduced or _SIDE_PICTURE.match(series.name or ""))]
    return main or found


def _size(series: TiffPageSeries) -> tuple[int, int]:
    return series.shape[series.axes.index("Y")], series.shape[series.axes.index("X")]
