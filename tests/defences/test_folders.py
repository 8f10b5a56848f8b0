import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from robustpath.cli import main
from robustpath.defences.description import describe
from robustpath.defences.filters import Blur
from robustpath.defences.folders.windows import Windowed
from robustpath.imaging.batches import to_batch, to_pixels


@given(st.integers(1, 200), st.integers(1, 200))
def test_windows_leave_no_seam_and_bound_the_memory(height, width):
    pixels, blur, sides = np.random.default_rng(0).integers(0, 256, (height, width, 3), dtype=np.uint8), Blur(1), []
    whole = to_pixels(blur(to_batch(pixels[None])))[0]
    blur.register_forward_pre_hook(lambda _, inputs: sides.extend(inputs[0].shape[-2:]))
    assert np.abs(Windowed(blur, 64, torch.device("cpu"))({"a": pixels})[0].astype(int) - whole).max() <= 1
    assert max(sides) <= 64


@pytest.fixture
def purify(tmp_path, phantom):
    (tmp_path / "in/tumeur é").mkdir(parents=True)
    Image.fromarray(phantom.tiles[0]).save(tmp_path / "in/a b.PNG")
    Image.fromarray(phantom.tiles[1]).resize((300, 21)).save(tmp_path / "in/tumeur é/wide.tif")
    Image.fromarray(phantom.tiles[2]).save(tmp_path / "in/tumeur é/photo.jpg")
    (tmp_path / "in/.DS_Store").write_bytes(b"\0")
    describe(tmp_path / "model", "noise", {"sigma": 0.1})
    return lambda out, *more: main(
        ["purify", str(tmp_path / "model"), str(tmp_path / "in"), str(tmp_path / out), *more]
    )


def contents(folder):
    return {file.relative_to(folder).as_posix(): file.read_bytes() for file in folder.rglob("*") if file.is_file()}


def test_keeps_names_tree_and_sizes_and_writes_losslessly(purify, tmp_path):
    before = contents(tmp_path / "in")
    purify("out")
    written = {name: Image.open(tmp_path / "out" / name) for name in contents(tmp_path / "out")}
    assert {name: (image.format, image.size) for name, image in written.items()} == {
        "a b.PNG": ("PNG", (16, 16)),
        "tumeur é/wide.tif": ("TIFF", (300, 21)),
        "tumeur é/photo.png": ("PNG", (16, 16)),
    }
    assert contents(tmp_path / "in") == before


def test_noise_is_fresh_unless_seeded(purify, tmp_path):
    for out, more in (("a", ()), ("b", ()), ("c", ("--seed", "1")), ("d", ("--seed", "1"))):
        purify(out, *more)
    assert contents(tmp_path / "a") != contents(tmp_path / "b") and contents(tmp_path / "c") == contents(tmp_path / "d")


@pytest.mark.parametrize("out", ["in", "in/purified", "link", "used"])
def test_never_overwrites(purify, tmp_path, out):
    (tmp_path / "link").symlink_to(tmp_path / "in")
    purify("used")
    before = contents(tmp_path)
    with pytest.raises(SystemExit, match=r"input folder|never overwritten"):
        purify(out)
    assert contents(tmp_path) == before


def test_two_images_with_one_output_name_are_refused(purify, tmp_path):
    Image.new("RGB", (4, 4)).save(tmp_path / "in/tumeur é/photo.png")
    with pytest.raises(SystemExit, match="would both be written"):
        purify("out")
