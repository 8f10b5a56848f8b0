import errno
import shutil
import subprocess
import sys

import pytest

from robustpath.config.data import Data
from robustpath.data.fetch import fetch, files_read
from robustpath.errors import UserError


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def test_the_same_settings_give_the_same_bytes(fetched):
    first, again, other = (fetched(seed, slides=3, tiles_per_slide=9) for seed in (0, 0, 1))
    assert contents(first.folder) == contents(again.folder)
    assert set(contents(first.folder)) == {"tiles.npy", "index.csv", "tiles.json"}
    assert first.about.digest != other.about.digest


def test_the_digest_follows_pixels_and_index(tmp_path, save_tile, fetched):
    root = tmp_path / "tiles"
    for number in range(6):
        pixels = save_tile(root / "ab"[number % 2] / f"{number}.png")
    digests = {fetched(source="folder", root=root).about.digest}
    pixels[0, 0, 0] ^= 1
    save_tile(root / "b/5.png", pixels)
    digests.add(fetched(source="folder", root=root).about.digest)
    (root / "b/5.png").rename(root / "b/6.png")
    assert len(digests | {fetched(source="folder", root=root).about.digest}) == 3


@pytest.mark.parametrize("source", ["kather2016", "pathmnist", "pcam", "breakhis", "folder", "manifest"])
def test_a_wrong_root_is_named_before_any_work(tmp_path, source):
    (tmp_path / "empty").mkdir()
    (tmp_path / "file.zip").write_text("something else")
    for name in ["missing", "empty"] + ["file.zip"] * (source != "breakhis"):  # its archive is too slow to list
        with pytest.raises(UserError, match=name):
            files_read(Data(source=source, root=str(tmp_path / name), size=28))


def test_listing_the_phantoms_files_imports_nothing_heavy():
    script = """
import sys
from robustpath.config.data import Data
from robustpath.data.fetch import files_read
print(files_read(Data()), [name for name in ("numpy", "pandas", "torch") if name in sys.modules])
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "[] []"


def test_tiles_that_cannot_fit_the_disk_are_refused_before_rendering(tmp_path, monkeypatch):
    usage = shutil.disk_usage(tmp_path)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: usage._replace(free=10**9))
    with pytest.raises(OSError, match=r"need 9\.06 GB") as raised:
        fetch(Data(size=1024), 0, tmp_path)
    assert raised.value.errno == errno.ENOSPC


def test_a_failed_write_is_an_oserror_and_leaves_the_earlier_store(fetched):
    pytest.importorskip("resource")
    folder = fetched(slides=3, tiles_per_slide=9).folder
    before = contents(folder)
    script = """
import pathlib, resource, sys
from robustpath.config.data import Data
from robustpath.data.fetch import fetch
resource.setrlimit(resource.RLIMIT_FSIZE, (50_000, 50_000))
try:
    fetch(Data(), 0, pathlib.Path(sys.argv[1]))
except OSError as error:
    print(error.errno)
"""
    assert int(subprocess.check_output([sys.executable, "-B", "-c", script, folder])) == errno.EFBIG
    assert contents(folder) == before
