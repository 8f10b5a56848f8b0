"""What every entry of SOURCES promises. A new source needs a function in SAMPLES that writes a small input."""

from importlib import import_module

import h5py
import numpy as np
import pytest

from robustpath.config.data import Data
from robustpath.config.tables import SOURCES
from robustpath.data.collection import SPLITS
from robustpath.data.fetch import files_read
from robustpath.data.images import to_tile


def noise(count, size, seed):
    return np.random.default_rng(seed).integers(0, 256, (count, size, size, 3), np.uint8)


def phantom(root, save_tile):
    return {"slides": 3, "tiles_per_slide": 9}


def pathmnist(root, save_tile):
    arrays = {f"{split}_images": noise(9, 28, seed) for seed, split in enumerate(SPLITS)}
    np.savez(root / "pathmnist.npz", **arrays, **{f"{split}_labels": np.arange(9)[:, None] for split in SPLITS})
    return {"root": str(root), "size": 28}


def kather2016(root, save_tile):
    for label in ["01_TUMOR", "02_STROMA"]:
        for slide in ["01", "07", "09"]:
            save_tile(root / label / f"1A_CRC-Prim-HE-{slide}.tif")
    return {"root": str(root)}


def pcam(root, save_tile):
    for seed, split in enumerate(["train", "valid", "test"]):
        for key, array in {"x": noise(2, 96, seed), "y": np.uint8([0, 1]).reshape(2, 1, 1, 1)}.items():
            with h5py.File(root / f"camelyonpatch_level_2_split_{split}_{key}.h5", "w") as file:
                file[key] = array
    return {"root": str(root)}


def breakhis(root, save_tile):
    for patient in range(6):
        save_tile(root / f"SOB_{['B_A', 'M_DC'][patient % 2]}-14-{patient}-40-001.png")
    return {"root": str(root)}


def folder(root, save_tile):
    for number in range(6):
        save_tile(root / "ab"[number % 2] / f"{number}.png")
    return {"root": str(root)}


def manifest(root, save_tile):
    folder(root, save_tile)
    (root / "tiles.csv").write_text("path,label\n" + "".join(f"{p},{p.parent.name}\n" for p in root.glob("*/*.png")))
    return {"root": str(root / "tiles.csv")}


SAMPLES = {write.__name__: write for write in [phantom, pathmnist, kather2016, pcam, breakhis, folder, manifest]}


@pytest.mark.parametrize("source", SOURCES)
def test_a_source_fills_a_store_from_the_files_that_it_lists(tmp_path, save_tile, fetched, source):
    assert source in SAMPLES, f"add a sample input for {source}"
    settings = {"source": source, "size": 16, **SAMPLES[source](tmp_path, save_tile)}
    config, store = Data(**settings), fetched(**settings)
    assert set(files_read(config)) == {path for path in tmp_path.rglob("*") if path.is_file()}

    collection = import_module(SOURCES[source]).load(config, 0)
    pixels = sorted(collection.pixels, key=lambda pair: pair[0])
    assert [row for row, _ in pixels] == list(range(len(store)))
    np.testing.assert_array_equal(np.stack([to_tile(image, config.size) for _, image in pixels]), store.tiles)
    assert all(image.dtype == np.uint8 for _, image in pixels)

    index = store.index
    assert index["id"].is_unique and set(index["label"]) <= set(store.about.classes)
    assert set(index["split"]) == set(SPLITS)
    assert (index[index["group"] != ""].groupby("group")["split"].nunique() == 1).all()
    assert store.about.title and store.about.licence
    assert fetched(**settings).about == store.about
