import subprocess
import sys
import time

import numpy as np
import pytest
import tifffile
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from robustpath.cli import main
from robustpath.defences.description import describe
from robustpath.defences.diffusion.diffpure import DiffPure
from robustpath.defences.filters import Blur
from robustpath.defences.folders.output import UNFINISHED, Output
from robustpath.defences.folders.windows import Windowed
from robustpath.doctor.stand_ins import compact_diffusion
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


def test_an_unreadable_image_is_named_and_alone_is_done_once_mended(purify, tmp_path, capsys):
    for name in ("broken.png", "phone.heic"):
        (tmp_path / "in" / name).write_bytes(b"\x89PNG and no more")
    (tmp_path / "in/gone.png").symlink_to("nowhere")
    with pytest.raises(SystemExit, match="3 could not be read"):
        purify("out")
    said, first = capsys.readouterr(), contents(tmp_path / "out")
    assert "broken.png is a broken image" in said.err and "phone.heic" in said.err and "3 purified" in said.out
    for name in ("phone.heic", "gone.png"):
        (tmp_path / "in" / name).unlink()
    Image.new("RGB", (4, 4)).save(tmp_path / "in/broken.png")
    purify("out")
    kept = {name: content for name, content in first.items() if UNFINISHED not in name}
    assert contents(tmp_path / "out") == kept | {"broken.png": (tmp_path / "out/broken.png").read_bytes()}


@pytest.mark.parametrize("change", ["their file", "edited", "another seed", "another model", "new input"])
def test_an_unfinished_run_replaces_only_its_own_files(purify, tmp_path, change, monkeypatch):
    with monkeypatch.context() as patched:
        patched.setattr(Output, "finish", lambda _: None)
        purify("out")
    if change == "their file":
        Image.new("RGB", (4, 4)).save(tmp_path / "in/late.png")
    if change == "another model":
        describe(tmp_path / "model", "noise", {"sigma": 0.2})
    edited = {"their file": "out/late.png", "edited": "out/a b.PNG", "new input": "in/a b.PNG"}
    if change in edited:
        Image.new("RGB", (5, 5)).save(tmp_path / edited[change])
    before = contents(tmp_path)
    if change == "new input":
        purify("out")
        assert Image.open(tmp_path / "out/a b.PNG").size == (5, 5)
    else:
        with pytest.raises(SystemExit, match="never overwritten"):
            purify("out", *["--seed", "1"] * (change == "another seed"))
        assert contents(tmp_path) == before


def test_a_killed_run_continues_to_what_an_unbroken_one_writes(purify, tmp_path):
    for number in range(150):
        Image.new("RGB", (200, 200), (number, 0, 0)).save(tmp_path / f"in/{number}.png")
    command = ["-c", "from robustpath.cli import main; main()", "purify", "model", "in", "killed", "--seed", "1"]
    with subprocess.Popen([sys.executable, *command], cwd=tmp_path) as process:
        while not (tmp_path / "killed/1.png").exists() and process.poll() is None:
            time.sleep(0.001)
        process.kill()
    early = {file: file.stat().st_ino for file in (tmp_path / "killed").glob("*.png")}
    for out in ("killed", "unbroken"):
        purify(out, "--seed", "1")
    assert 0 < len(early) < 150 and all(file.stat().st_ino == number for file, number in early.items())
    assert contents(tmp_path / "killed") == contents(tmp_path / "unbroken")


def test_with_a_seed_an_image_comes_out_the_same_among_any_others(phantom):
    purify = Windowed(DiffPure(compact_diffusion().eval(), 50, 2), 24, torch.device("cpu"), seed=1)
    large, others = np.concatenate(phantom.tiles[:4]), {str(row): phantom.tiles[row] for row in range(5)}
    alone = [purify({name: image})[0] for name, image in (("3", others["3"]), ("large", large))]
    together = purify({"twin": large, **others, "large": large})
    assert np.array_equal(together[4], alone[0]) and np.array_equal(together[-1], alone[1])
    assert not np.array_equal(together[0], together[-1])


@pytest.mark.parametrize(
    "options",
    [
        {"resolutionunit": "CENTIMETER"},
        {"imagej": True, "metadata": {"unit": "um"}},
        {"resolutionunit": "INCH", "extratags": [("Orientation", "H", 1, 6, True)]},
    ],
)
def test_a_tiff_keeps_the_size_of_its_pixels(purify, tmp_path, phantom, options):
    tifffile.imwrite(tmp_path / "in/scan.tiff", phantom.tiles[0], resolution=((100_000, 5), (7, 3)), **options)
    purify("out")
    before, after = (Image.open(tmp_path / side / "scan.tiff").tag_v2 for side in ("in", "out"))
    across, down = (283, 282) if "extratags" in options else (282, 283)
    assert (after[across], after[down], after[296]) == (before[282], before[283], before[296])
    assert ("unit=um" in after.get(270, "")) == ("imagej" in options)


def test_odd_ways_to_state_the_size_of_a_pixel_survive(purify, tmp_path, phantom):
    tile, folder = phantom.tiles[0], tmp_path / "in"
    tifffile.imwrite(folder / "a.ome.tif", tile, metadata={"PhysicalSizeX": 0.5, "PhysicalSizeY": 0.25})
    tifffile.imwrite(folder / "b.tif", tile, resolution=(2, 2), imagej=True, metadata={"unit": "um"})
    (folder / "b.tif").write_bytes((folder / "b.tif").read_bytes().replace(b"unit=um", b"unit=\xb5m"))
    Image.fromarray(tile).save(folder / "c.tif", tiffinfo={282: 3, 283: 3, 296: 0})
    purify("out")
    ome, imagej, unitless = (Image.open(tmp_path / "out" / name).tag_v2 for name in ("a.ome.tif", "b.tif", "c.tif"))
    assert (ome[282], ome[283], ome[296], unitless[282]) == (20_000, 40_000, 3, 3) and "unit=\\u00B5m" in imagej[270]
