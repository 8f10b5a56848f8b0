import os
import subprocess
import sys
import zipfile

import numpy as np
import pytest

from robustpath.data.sources import pathmnist
from robustpath.data.store import TileStore
from robustpath.errors import UserError

SPLITS = ("train", "val", "test")


def arrays(size):
    random = np.random.default_rng(0)
    images = {f"{split}_images": random.integers(0, 256, (9, size, size, 3), np.uint8) for split in SPLITS}
    return images | {f"{split}_labels": random.permutation(9).astype(np.uint8)[:, None] for split in SPLITS}


@pytest.mark.parametrize(("size", "suffix"), [(28, ""), (64, "_64"), (128, "_128"), (224, "_224")])
def test_a_download_holds_the_archives_tiles(tmp_path, server, cache, monkeypatch, fetched, size, suffix):
    saved, info = arrays(size), pathmnist.published_info()
    assert f"/pathmnist{suffix}.npz" in info[f"url{suffix}"] and len(info[f"MD5{suffix}"]) == 32
    np.savez(tmp_path / "published.npz", **saved)
    remote = server.publish("published.npz", (tmp_path / "published.npz").read_bytes())
    served = {key: info[key] for key in ("label", "n_samples")} | {
        f"url{suffix}": remote.url,
        f"MD5{suffix}": remote.md5,
    }
    monkeypatch.setattr(pathmnist, "published_info", lambda: served)
    store = fetched(source="pathmnist", size=size)
    for split in SPLITS:
        np.testing.assert_array_equal(store.tiles[store.rows(split)], saved[f"{split}_images"])
        names = [info["label"][str(code)] for code in saved[f"{split}_labels"].ravel()]
        assert store.index["label"][store.rows(split)].tolist() == names
    assert fetched(source="pathmnist", size=size, root=cache).about == store.about


def test_a_leak_in_the_published_split_is_noted_and_kept(tmp_path, fetched):
    saved = arrays(28)
    saved["test_images"][2] = saved["train_images"][1]
    np.savez(tmp_path / "pathmnist.npz", **saved)
    store = fetched(source="pathmnist", size=28, root=tmp_path)
    assert len(store.index) == 27
    assert "train/00001 (train) with test/00002 (test)" in " ".join(store.about.notes)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (arrays(64), "correct data.size"),
        ({"val_images": None}, "lacks val_images"),
        ({"val_labels": np.full((9, 1), 9)}, "labels outside 0 to 8"),
        ({"val_images": np.zeros((9, 28, 28, 3))}, "uint8"),
    ],
)
def test_another_archive_is_refused(tmp_path, fetched, change, cause):
    np.savez(tmp_path / "a.npz", **{key: value for key, value in (arrays(28) | change).items() if value is not None})
    with pytest.raises(UserError, match=cause):
        fetched(source="pathmnist", size=28, root=tmp_path / "a.npz")


CAPPED_FETCH = """
import pathlib, resource, sys
archive, out, cap_bytes = sys.argv[1:]
resource.setrlimit(resource.RLIMIT_DATA, (int(cap_bytes), int(cap_bytes)))
import numpy as np
from robustpath.config.data import Data
from robustpath.data.fetch import fetch
fetch(Data(source="pathmnist", root=archive, size=224), 0, pathlib.Path(out))
try:
    np.load(archive)["train_images"]
except MemoryError:
    print("the cap holds", "torch" in sys.modules)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux counts mapped memory against RLIMIT_DATA")
def test_an_archive_larger_than_the_memory_cap_is_converted(tmp_path):
    cap_bytes, counts = 300 * 10**6, {"train": 2100, "val": 9, "test": 9}
    assert counts["train"] * 224 * 224 * 3 > cap_bytes
    path, out = tmp_path / "pathmnist_224.npz", tmp_path / "tiles"
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        for split, count in counts.items():
            with archive.open(f"{split}_labels.npy", "w") as file:
                np.save(file, (np.arange(count) % 9).astype(np.uint8)[:, None])
            with archive.open(f"{split}_images.npy", "w", force_zip64=True) as file:
                header = {"descr": "|u1", "fortran_order": False, "shape": (count, 224, 224, 3)}
                np.lib.format.write_array_header_1_0(file, header)
                for row in range(count):
                    file.write(bytes([row % 251]) * (224 * 224 * 3))
    one_thread = os.environ | {"OPENBLAS_NUM_THREADS": "1", "OMP_NUM_THREADS": "1"}  # each thread reserves memory
    command = [sys.executable, "-c", CAPPED_FETCH, path, out, str(cap_bytes)]
    assert subprocess.check_output(command, env=one_thread, text=True, timeout=300).strip() == "the cap holds False"
    assert TileStore(out).tiles[:, -1, -1, -1].tolist() == [row % 251 for n in counts.values() for row in range(n)]
    (out / "tiles.npy").unlink()
