"""Each change of stain and scanner against an implementation that shares no code with ours."""

import io

import numpy as np
import pandas as pd
import pytest
import torch
import torchstain
from PIL import Image, ImageEnhance
from scipy import ndimage
from skimage import color
from torchvision.transforms import functional

from robustpath.config.tables import CORRUPTIONS
from robustpath.data.tileset import TileSet
from robustpath.errors import UserError
from robustpath.imaging import corruptions
from robustpath.imaging.batches import to_batch, to_pixels
from robustpath.perturbations import Corruption, OtherSlide, Stain
from robustpath.runtime.seeds import TileGenerators

H, E = np.array([0.5626, 0.7201, 0.4062]), np.array([0.2159, 0.8012, 0.5581])


def versions(change, pixels, groups=()):
    tiles = to_batch(pixels)
    return np.stack([*change.versions(pixels, tiles, groups, TileGenerators.of(tiles))])


def gap(first, second):
    return np.abs(first.astype(float) - second).max()


@pytest.fixture
def pixels(phantom):
    """Three tiles, and then a white, a grey and a black one."""
    return np.concatenate([phantom.tiles[:3], np.array([255, 128, 0], np.uint8).repeat(768).reshape(3, 16, 16, 3)])


@pytest.fixture
def large(phantom):
    return np.asarray(Image.fromarray(phantom.tiles[0]).resize((224, 224), Image.Resampling.NEAREST))[None]


@pytest.mark.parametrize("change", [Stain(0), *(Corruption(kind, 0) for kind in CORRUPTIONS)], ids=str)
def test_a_severity_of_zero_returns_the_tile(change, pixels):
    assert (versions(change, pixels) == pixels).all()


def test_stain_scales_and_shifts_two_amounts_and_leaves_the_third(pixels):
    matrix = np.stack([H, E, np.cross(H, E)])
    amounts = -np.log(np.maximum(pixels, 1) / 255) @ np.linalg.inv(matrix)
    expected = 255 * np.exp(-(amounts * [1.2, 0.9, 1] + [-0.05, 0.0125, 0]) @ matrix).clip(0, 1)
    found = to_pixels(Stain(0.2).at(to_batch(pixels), torch.tensor([[1, -0.5, -1, 0.25]])))
    assert gap(found[:5], expected[:5]) <= 0.51 and gap(found, expected) <= 1.51
    Stain(0.2).verify(pixels, found)
    with pytest.raises(RuntimeError):
        Stain(0.1).verify(pixels, found)


def test_random_stains_fill_the_whole_range():
    tiles = torch.rand(200, 3, 2, 2)
    points = Stain(0.2).random_points(tiles, TileGenerators.of(tiles)).flatten(0, 1)
    assert points.abs().max() <= 1 and points.mean(0).abs().max() < 0.06
    torch.testing.assert_close(points.T.cov(), torch.eye(4) / 3, atol=0.04, rtol=0)


def _jpeg(image, quality):
    image.save(buffer := io.BytesIO(), "JPEG", quality=quality)
    return Image.open(buffer)


def _saturated(image, added):
    return 255 * color.hsv2rgb((color.rgb2hsv(np.array(image)) + np.array([0, added, 0])).clip(0, 1))


@pytest.mark.parametrize(
    ("kind", "severity", "oracle"),
    [
        ("jpeg", 2, lambda image: _jpeg(image, 30)),
        ("pixelate", 5, lambda image: np.array(image).reshape(4, 4, 4, 4, 3).mean((1, 3)).repeat(4, 0).repeat(4, 1)),
        ("brightness_up", 3, lambda image: (np.array(image) * 1.2).clip(0, 255)),
        ("brightness_down", 5, lambda image: np.array(image) * 0.7),
        ("contrast_up", 5, lambda image: functional.adjust_contrast(image, 1.6)),
        ("contrast_down", 1, lambda image: functional.adjust_contrast(image, 0.8)),
        ("saturation", 4, lambda image: _saturated(image, 0.2)),
    ],
)
def test_corruptions_of_colour_and_storage(kind, severity, oracle, pixels):
    expected = np.stack([np.asarray(oracle(Image.fromarray(tile))) for tile in pixels])
    assert gap(versions(Corruption(kind, severity), pixels)[0], expected) <= 1


def test_defocus_is_a_disc_at_the_published_size(large):
    disc = np.hypot(*np.mgrid[-5:6, -5:6]) <= 5
    expected = ndimage.correlate(large[0].astype(float), disc[..., None] / disc.sum(), mode="mirror")
    assert gap(versions(Corruption("defocus", 3), large)[0, 0], expected) <= 0.51


def test_motion_is_half_a_gaussian_along_its_angle(large):
    weights = np.r_[np.zeros(10), np.exp(-(np.arange(11) ** 2) / 50)]
    expected = ndimage.correlate1d(large[0].astype(float), weights / weights.sum(), 1, mode="mirror")
    found = corruptions.motion(to_batch(large), (5, 5), lambda count: torch.full((1, count), 0.5))
    assert gap(to_pixels(found)[0], expected) <= 0.51


@pytest.mark.parametrize("side", [64, 448])
def test_a_blur_takes_as_much_of_the_same_pattern_at_any_size(side):
    def contrast_left(size):
        stripes = 0.5 + 0.4 * torch.cos(2 * torch.pi * 12 * torch.arange(size) / size).expand(1, 3, size, size)
        return float(corruptions.defocus(stripes, 7, None)[..., size // 4 : -size // 4].std() / stripes.std())

    assert contrast_left(side) == pytest.approx(contrast_left(224), abs=0.01) and contrast_left(224) < 0.5


@pytest.mark.parametrize(("kind", "sign"), [("stain_deposit", -1), ("bubble", 1)])
def test_marks_cover_more_with_each_severity(kind, sign):
    grey = np.arange(100, 132, dtype=np.uint8).repeat(64 * 64 * 3).reshape(32, 64, 64, 3)
    changes = [versions(Corruption(kind, severity), grey)[0].astype(int) - grey for severity in range(1, 6)]
    assert all((sign * change >= 0).all() and change.any((1, 2, 3)).all() for change in changes)
    assert (np.diff([(change != 0).mean() for change in changes]) > 0).all() and (changes[-1] == 0).mean() > 0.5


@pytest.mark.parametrize("kind", CORRUPTIONS)
def test_a_tiles_corruption_does_not_depend_on_its_neighbours(kind, pixels):
    oblong, change = pixels[:, :9], Corruption(kind, 5)
    together = versions(change, oblong)
    assert together.shape == (1, *oblong.shape) and gap(together[:, 1:2], versions(change, oblong[1:2])) <= 1
    assert (together[0, :3] != oblong[:3]).any()


@pytest.mark.parametrize(
    "mistake",
    [lambda: Corruption("fog"), lambda: Corruption("jpeg", 6), lambda: Stain(20), lambda: OtherSlide("no.png")],
)
def test_mistakes_are_refused(mistake):
    with pytest.raises(UserError):
        mistake()


def slides(phantom, tiles, labels, groups):
    return TileSet(np.stack(tiles), pd.DataFrame({"label": list(labels), "group": list(groups)}), phantom.about)


def test_a_reference_image_restyles_a_lone_tile_as_torchstain_does(phantom, tmp_path):
    tile, reference = phantom.tiles[0], phantom.tiles[40]
    Image.fromarray(reference).save(tmp_path / "reference.png")
    (change,) = OtherSlide(tmp_path / "reference.png").singles(slides(phantom, [tile], "a", [""]))
    oracle = torchstain.normalizers.ReinhardNormalizer(backend="numpy")
    oracle.fit(reference)
    assert gap(versions(change, tile[None], [""])[0, 0], oracle.normalize(tile)) <= 1 < gap(tile, reference)


def test_a_tile_takes_each_other_slides_stain_and_not_its_mix_of_classes(phantom):
    def darker(tile, by):
        return (255 * color.lab2rgb(color.rgb2lab(tile) - [by, 0, 0])).round().astype(np.uint8)

    dense, pale = (np.clip(phantom.tiles[0] // 4 + base, 0, 255).astype(np.uint8) for base in (90, 170))
    # Slide 2 is stained as slide 1, but has only the pale class. Slide 3 is darker.
    tiles = slides(phantom, [dense, pale, pale, darker(dense, 10)], "dppd", "1123")
    (change,) = OtherSlide().singles(tiles)
    found = sorted(versions(change, dense[None], ["1"])[:, 0], key=np.mean)
    assert len(found) == 2 and gap(found[0], darker(dense, 10)) <= 2 and gap(found[1], dense) <= 2
    assert OtherSlide().singles(slides(phantom, [dense, pale], "dp", "11")) == []


@pytest.mark.parametrize("shape", [(16, 16), (50, 37), (64, 64)])
@pytest.mark.parametrize(
    "kind", ["jpeg", "pixelate", "brightness_up", "brightness_down", "contrast_up", "contrast_down"]
)
def test_a_corruption_of_stored_tiles_equals_pillows_to_the_byte(kind, shape):
    def by_pillow(image, setting):
        if kind == "jpeg":
            return _jpeg(image, setting)
        if kind == "pixelate":
            small = image.resize([int(side * setting) for side in image.size], Image.Resampling.BOX)
            return small.resize(image.size, Image.Resampling.BOX)
        return getattr(ImageEnhance, kind.partition("_")[0].title())(image).enhance(setting)

    pixels = np.random.default_rng(0).integers(0, 256, (3, *shape, 3), np.uint8) // np.uint8([1, 2, 3]).reshape(
        3, 1, 1, 1
    )
    for severity, setting in enumerate(CORRUPTIONS[kind][2], 1):
        expected = np.stack([by_pillow(Image.fromarray(tile), setting) for tile in pixels])
        assert gap(versions(Corruption(kind, severity), pixels)[0], expected) == 0
