import numpy as np
import pytest
import tifffile
from PIL import ExifTags, Image, ImageOps

from robustpath.data.images import find_images, read_rgb
from robustpath.errors import UserError

RGB = np.random.default_rng(0).integers(0, 256, (32, 48, 3), np.uint8)
PLANES, GREY, ALPHA = RGB.transpose(2, 0, 1), RGB[..., 0], RGB[::-1, :, 1]
OPAQUE = np.dstack([RGB, np.full_like(GREY, 255)])
RAMP = np.arange(256, dtype=np.uint8)
LUTS = [np.eye(3, dtype=np.uint8)[channel][:, None] * RAMP for channel in range(3)]
AS_RGB, AS_GREY = {"photometric": "rgb"}, {"photometric": "minisblack"}


def wide(array):
    return array.astype(np.uint16) * 257


def ome(axes="CYX", **metadata):
    return {**AS_GREY, "ome": True, "metadata": {"axes": axes, **metadata}}


def imagej(axes="CYX", **metadata):
    return {"imagej": True, "metadata": {"axes": axes, **metadata}}


@pytest.fixture
def path(tmp_path):
    return tmp_path / "a.tif"


LAYOUTS = {
    "planar": (PLANES, {**AS_RGB, "planarconfig": "separate"}),
    "planar16": (wide(PLANES), {**AS_RGB, "planarconfig": "separate", "ome": True}),
    "bigtiff": (wide(RGB), {**AS_RGB, "bigtiff": True, "byteorder": ">"}),
    "lzw": (wide(RGB), {**AS_RGB, "compression": "lzw", "predictor": True}),
    "tiled": (RGB, {**AS_RGB, "compression": "zstd", "tile": (16, 32)}),
    "jpeg2000": (RGB, {**AS_RGB, "compression": "jpeg2000"}),
    "opaque": (OPAQUE, AS_RGB),
    "extra": (np.dstack([RGB, ALPHA]), {**AS_RGB, "extrasamples": ["unspecified"]}),
    "grey-samples": (RGB, {**AS_GREY, "planarconfig": "contig"}),
    "grey-planes": (wide(PLANES), {**AS_GREY, "planarconfig": "separate"}),
    "grey-alpha": (OPAQUE, {**AS_GREY, "planarconfig": "contig", "extrasamples": [0, 0, 2]}),
    "miniswhite": (255 - RGB, {"photometric": "miniswhite", "planarconfig": "contig"}),
    "shaped": (PLANES, {**AS_GREY, "metadata": {"axes": "CYX"}}),
    "channels-last": (RGB, {**AS_GREY, "metadata": {"axes": "YXC"}}),
    "batch-of-one": (RGB[None], AS_RGB),
    "ome": (wide(PLANES)[None, :, None], ome("TCZYX")),
    "ome-names": (PLANES[[1, 2, 0]], ome(Channel={"Name": ["Green", "Blue", "Red"]})),
    "ome-colours": (PLANES[::-1], ome(Channel={"Color": [65535, 16711935, -16776961]})),
    "ome-12-bits": (PLANES.astype(np.uint16) << 4, ome(SignificantBits=12)),
    "packed-12-bits": (RGB.astype(np.uint16) << 4, {**AS_RGB, "bitspersample": 12}),
    "stated-14-bits": (RGB.astype(np.uint16) << 6, {**AS_RGB, "extratags": [(281, "H", 3, [2**14 - 1] * 3)]}),
    "imagej": (PLANES, imagej(mode="composite")),
    "imagej-rgb": (RGB, imagej("YXS")),
    "imagej-luts": (PLANES[::-1], imagej(LUTs=LUTS[::-1])),
    "imagej-one-directory": (wide(PLANES), {**imagej(), "truncate": True, "byteorder": ">"}),
    "stale-description": (RGB, {**AS_RGB, "description": "ImageJ=1.54\nimages=9\nslices=9\n", "metadata": None}),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_layout_gives_the_same_pixels(path, layout):
    array, options = LAYOUTS[layout]
    tifffile.imwrite(path, array, **options)
    np.testing.assert_array_equal(read_rgb(path), RGB, strict=True)


def as_pillow_shows(path):
    with Image.open(path) as image:
        turned = ImageOps.exif_transpose(image).convert("RGBA")
    return np.asarray(Image.alpha_composite(Image.new("RGBA", turned.size, "white"), turned))[..., :3]


@pytest.mark.parametrize(
    ("mode", "compression"),
    [(mode, way) for mode in ["1", "L", "LA", "P", "PA", "RGB", "RGBA", "CMYK"] for way in ["raw", "tiff_lzw"]]
    + [(mode, "jpeg") for mode in ["L", "RGB", "YCbCr", "CMYK"]]
    + [("1", "group4"), ("RGB", "packbits"), ("YCbCr", "tiff_lzw"), ("LAB", "raw")],
)
def test_what_pillow_writes_reads_as_pillow_shows_it(path, mode, compression):
    image = Image.fromarray(RGB).convert(mode[:-1] if mode.endswith("A") else mode)
    if mode.endswith("A"):
        image.putalpha(Image.fromarray(ALPHA))
    image.save(path, compression=compression)
    np.testing.assert_array_equal(read_rgb(path), as_pillow_shows(path))


@pytest.mark.parametrize(
    ("array", "options"),
    [
        (RGB, {**AS_RGB, "compression": "jpeg", "tile": (16, 16)}),
        (np.dstack([RGB // 4, ALPHA | 64]), {**AS_RGB, "extrasamples": ["assocalpha"]}),
        (GREY, {"photometric": "miniswhite"}),
        (GREY > 99, {"photometric": "miniswhite"}),
        (GREY >> 4, {**AS_GREY, "bitspersample": 4}),
        *[(RGB, {**AS_RGB, "extratags": [(ExifTags.Base.Orientation, "H", 1, turn)]}) for turn in range(2, 9)],
    ],
)
def test_other_files_that_pillow_reads_correctly(path, array, options):
    tifffile.imwrite(path, array, **{"compression": None if "bitspersample" in options else "zlib", **options})
    np.testing.assert_array_equal(read_rgb(path), as_pillow_shows(path))


def test_uncompressed_ycbcr_is_converted(path):
    Image.fromarray(RGB).convert("YCbCr").save(path)
    np.testing.assert_allclose(read_rgb(path).astype(int), RGB, atol=3)


def test_sixteen_bit_miniswhite_and_black(path):
    tifffile.imwrite(path, wide(255 - GREY), photometric="miniswhite")
    np.testing.assert_array_equal(read_rgb(path), np.dstack([GREY] * 3))
    tifffile.imwrite(path, wide(0 * RGB))
    assert not read_rgb(path).any()


@pytest.mark.parametrize(("array", "options"), [(RGB, AS_RGB), (PLANES, ome())])
def test_a_pyramid_gives_its_full_resolution(path, array, options):
    with tifffile.TiffWriter(path, ome=options.get("ome")) as file:
        file.write(array, subifds=1, tile=(16, 16), **{key: options[key] for key in options.keys() - {"ome"}})
        half = array[::2, ::2] if array is RGB else array[:, ::2, ::2]
        file.write(half, subfiletype=1, tile=(16, 16), photometric=options["photometric"])
        file.write(RGB[::4, ::4], **AS_RGB)
    np.testing.assert_array_equal(read_rgb(path), RGB)


def test_a_thumbnail_that_comes_first_is_passed_over(path):
    with tifffile.TiffWriter(path) as file:
        file.write(RGB[::4, ::4], subfiletype=1, metadata=None)
        file.write(RGB, metadata=None)
    np.testing.assert_array_equal(read_rgb(path), RGB)


REFUSED = {
    "z-stack": (PLANES, imagej("ZYX"), "several pages"),
    "unmarked-pages": (PLANES, {**AS_GREY, "metadata": None}, "several pages"),
    "time-series": (np.stack([PLANES] * 2), ome("TCYX"), "several pages"),
    "two-channels": (PLANES[:2], ome(), "2 channels"),
    "five-samples": (np.dstack([RGB, GREY, GREY]), {**AS_GREY, "planarconfig": "contig"}, "5 channels"),
    "fluorescence": (PLANES, ome(Channel={"Name": ["DAPI", "FITC", "Cy5"]}), "DAPI, FITC, Cy5"),
    "twelve-bits": (PLANES.astype(np.uint16) << 4, ome(), "at most 12"),
    "signed": (RGB.astype(np.int16), AS_RGB, "white level"),
}


@pytest.mark.parametrize("kind", REFUSED)
def test_what_is_not_one_colour_picture_is_refused(path, kind):
    array, options, cause = REFUSED[kind]
    tifffile.imwrite(path, array, **options)
    with pytest.raises(UserError, match=rf"a\.tif .*{cause}"):
        read_rgb(path)


@pytest.mark.parametrize(
    ("array", "options"),
    [(RGB, {}), (RGB, {"compression": "jpeg"}), (RGB, {"compression": "lzw"}), (PLANES, ome()), (PLANES, imagej())],
)
@pytest.mark.parametrize("share", [0.02, 0.5, 0.8])
def test_a_cut_file_is_never_read(path, array, options, share):
    tifffile.imwrite(path, array, **options)
    path.write_bytes(path.read_bytes()[: int(share * path.stat().st_size)])
    with pytest.raises(UserError, match="broken image"):
        read_rgb(path)


def test_a_channel_whose_siblings_lie_in_other_files_is_refused(path):
    tifffile.imwrite(path, GREY, **ome("YX"))
    tifffile.tiffcomment(path, tifffile.tiffcomment(path).replace('SizeC="1"', 'SizeC="3"'))
    with pytest.raises(UserError, match="lacks some of its planes"):
        read_rgb(path)


def test_a_slide_is_refused_from_its_header(path):
    tifffile.imwrite(path, shape=(9000, 9000, 3), dtype=np.uint8)
    with pytest.raises(UserError, match="limit of 8192"):
        read_rgb(path)


def test_a_bigtiff_is_found_under_any_name(tmp_path):
    tifffile.imwrite(tmp_path / "a.btf", RGB, bigtiff=True)
    assert find_images(tmp_path) == [tmp_path / "a.btf"]
