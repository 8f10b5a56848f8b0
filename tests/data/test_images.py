import struct
import warnings
import zlib

import numpy as np
import pytest
from PIL import ExifTags, Image

from robustpath.data.images import find_images, read_each, read_rgb
from robustpath.errors import UserError

RGB = np.random.default_rng(0).integers(0, 256, (12, 16, 3), np.uint8)
GREY = RGB[..., 0]


def png(width, height, bits, rows=b""):
    """An RGB PNG written by hand: Pillow saves neither 16-bit colour nor a header with no pixels."""
    header = struct.pack(">IIBBBBB", width, height, bits, 2, 0, 0, 0)
    chunks = [b"IHDR" + header, b"IDAT" + zlib.compress(rows), b"IEND"]
    framed = [struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk)) for chunk in chunks]
    return b"\x89PNG\r\n\x1a\n" + b"".join(framed)


def png16(pixels):
    return png(16, 12, 16, b"".join(b"\0" + row.astype(">u2").tobytes() for row in pixels))


@pytest.mark.parametrize("name", ["a.png", "a.TIF"])
@pytest.mark.parametrize(
    ("saved", "expected"),
    [
        (RGB, RGB),
        (np.dstack([RGB, np.full_like(GREY, 255)]), RGB),
        (np.dstack([RGB, np.zeros_like(GREY)]), np.full_like(RGB, 255)),
        (GREY, np.dstack([GREY] * 3)),
        (GREY.astype(np.uint16) * 257, np.dstack([GREY] * 3)),
    ],
    ids=["rgb", "opaque", "transparent", "grey", "grey16"],
)
def test_every_mode_gives_the_clean_pixels(tmp_path, name, saved, expected):
    Image.fromarray(saved).save(tmp_path / name)
    np.testing.assert_array_equal(read_rgb(tmp_path / name), expected, strict=True)


def test_palette(tmp_path):
    colours = RGB.reshape(-1, 3)
    image = Image.fromarray(np.arange(len(colours), dtype=np.uint8).reshape(GREY.shape))
    image.putpalette(colours.tobytes())
    image.save(tmp_path / "a.png")
    np.testing.assert_array_equal(read_rgb(tmp_path / "a.png"), RGB)


def test_a_scanners_colour_profile_is_passed_over(tmp_path):
    Image.fromarray(RGB).save(tmp_path / "a.png", icc_profile=bytes(14_000_000))
    np.testing.assert_array_equal(read_rgb(tmp_path / "a.png"), RGB)


def test_sixteen_bit_colour(tmp_path):
    (tmp_path / "a.png").write_bytes(png16(RGB.astype(np.uint16) * 257))
    np.testing.assert_array_equal(read_rgb(tmp_path / "a.png"), RGB)


@pytest.mark.parametrize("name", ["a.png", "a.tif"])
def test_an_image_is_turned_as_a_viewer_shows_it(tmp_path, name):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    Image.fromarray(np.rot90(RGB)).save(tmp_path / name, exif=exif)
    np.testing.assert_array_equal(read_rgb(tmp_path / name), RGB)


def test_a_thumbnail_page_is_ignored_and_a_stack_is_refused(tmp_path):
    image = Image.fromarray(RGB)
    image.save(tmp_path / "a.tif", save_all=True, append_images=[image.reduce(2)])
    np.testing.assert_array_equal(read_rgb(tmp_path / "a.tif"), RGB)
    image.save(tmp_path / "a.tif", save_all=True, append_images=[image.copy()])
    with pytest.raises(UserError, match="several pages"):
        read_rgb(tmp_path / "a.tif")


def test_floating_point_pixels_are_refused(tmp_path):
    Image.fromarray(GREY.astype(np.float32) / 255).save(tmp_path / "a.tif")
    with pytest.raises(UserError, match="white level"):
        read_rgb(tmp_path / "a.tif")


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "broken image"),
        (b"<html></html>", "broken image"),
        (png16(RGB.astype(np.uint16) * 257)[:200], "broken image"),
        (png16(RGB.astype(np.uint16) * 16), "at most 12"),
        (png(10_000, 10_000, 8), "limit of 8192 x 8192"),
        (png(100_000, 80_000, 8), "limit of 8192 x 8192"),
    ],
    ids=["empty", "page", "cut", "twelve-bit", "large", "slide"],
)
def test_a_bad_image_is_named_with_its_cause(tmp_path, content, cause):
    (tmp_path / "a.png").write_bytes(content)
    with pytest.raises(UserError, match=rf"a\.png .*{cause}"):
        read_rgb(tmp_path / "a.png")


def test_finds_images_by_name_or_content_and_skips_system_files(tmp_path):
    for name in ["b/c.JPG", "a.Tiff", "._a.png", ".DS_Store", "Thumbs.db", "__MACOSX/a.png", "notes.txt"]:
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    (tmp_path / "no extension").write_bytes(png(1, 1, 8))
    (tmp_path / "link.png").symlink_to(tmp_path / "a.Tiff")
    assert find_images(tmp_path) == [tmp_path / name for name in ["a.Tiff", "b/c.JPG", "link.png", "no extension"]]


@pytest.mark.parametrize(("name", "cause"), [("a.svs", "whole-slide"), ("a.HEIC", "does not read")])
def test_an_image_that_cannot_be_read_is_not_skipped(tmp_path, name, cause):
    (tmp_path / name).touch()
    with pytest.raises(UserError, match=cause):
        find_images(tmp_path)


@pytest.mark.parametrize(("target", "cause"), [(".", "link to a folder"), ("gone.png", "does not exist")])
def test_links_that_hide_files_are_refused(tmp_path, target, cause):
    (tmp_path / "link").symlink_to(tmp_path / target)
    with pytest.raises(UserError, match=cause):
        find_images(tmp_path)


def test_many_images_are_read_in_order_and_the_first_broken_one_is_named(tmp_path):
    paths, filters = [tmp_path / f"{number}.png" for number in range(200)], list(warnings.filters)
    for number, path in enumerate(paths):
        Image.new("RGB", (900 if number == 3 else 4,) * 2, (number, 0, 0)).save(path)
    assert [image[0, 0, 0] for image in read_each(paths, 1000)] == list(range(200)) and warnings.filters == filters
    for path in paths[50:]:
        path.write_text("broken")
    with pytest.raises(UserError, match=r"/50\.png is a broken image"):
        list(read_each(paths, 1000))
