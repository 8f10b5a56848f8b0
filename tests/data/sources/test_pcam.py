import gzip

import h5py
import numpy as np
import pytest

from robustpath.data.sources import pcam
from robustpath.errors import UserError

PREFIX = "camelyonpatch_level_2_split_"
TILES = np.random.default_rng(0).integers(0, 256, (3, 4, 96, 96, 3), np.uint8)


@pytest.fixture
def copy(tmp_path):
    root = tmp_path / "pcam"
    root.mkdir()
    for split, tiles in zip(["train", "valid", "test"], TILES, strict=True):
        for key, array in {"x": tiles, "y": np.uint8([0, 1, 1, 0]).reshape(4, 1, 1, 1)}.items():
            path = root / f"{PREFIX}{split}_{key}.h5"
            with h5py.File(path, "w") as file:
                file[key] = array
            path.with_suffix(".h5.gz").write_bytes(gzip.compress(path.read_bytes(), 1))
        rows = "".join(f"{row},0,0,{split}_{row // 2}\n" for row in range(4))
        (root / f"{PREFIX}{split}_meta.csv").write_text(f",coord_y,coord_x,wsi\n{rows}")
    return root


def test_a_download_equals_an_unpacked_copy(copy, server, cache, monkeypatch, fetched):
    names = {key: f"{PREFIX}{key[0].replace('val', 'valid')}_{key[1]}" for key in pcam.MD5}
    checksums = {key: server.publish(name, (copy / name).read_bytes()).md5 for key, name in names.items()}
    monkeypatch.setattr(pcam, "ADDRESS", server.address)
    monkeypatch.setattr(pcam, "MD5", checksums)
    monkeypatch.setattr(pcam, "_TILES_PER_READ", 3)
    store = fetched(source="pcam", size=96)
    np.testing.assert_array_equal(store.tiles, TILES.reshape(12, 96, 96, 3))
    assert store.index.iloc[6].tolist() == ["val/000002", "tumour", "valid_1", "val"]
    assert {path.name for path in cache.iterdir()} == set(names.values())
    assert fetched(source="pcam", size=96, root=copy).about == store.about


def test_a_copy_without_meta_files_says_so(copy, fetched):
    for path in copy.glob("*.csv"):
        path.unlink()
    store = fetched(source="pcam", root=copy)
    assert set(store.index["group"]) == {""}
    assert "lacks meta.csv" in " ".join(store.about.notes)


@pytest.mark.parametrize("name", ["test_x.h5", "test_x.h5.gz", "test_y.h5", "test_meta.csv"])
def test_a_cut_file_is_named(copy, fetched, name):
    path = copy / f"{PREFIX}{name}"
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    if path.suffix == ".gz":
        path.with_suffix("").unlink()
    with pytest.raises(UserError, match=f"{name} .*replace it"):
        fetched(source="pcam", root=copy)
