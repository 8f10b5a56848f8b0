import shutil
from pathlib import Path

import numpy as np
import pytest

from robustpath.config.data import Data
from robustpath.data.fetch import files_read
from robustpath.data.sources import kather2016
from robustpath.errors import UserError

SLIDES = {"01b": "train", "02_copy": "train", "06_005": "train", "07": "val", "09_001": "test", "10_020": "test"}


@pytest.fixture
def copy(tmp_path, save_tile):
    root = tmp_path / "copy"
    for label in ["01_TUMOR", "08_EMPTY"]:
        for slide in SLIDES:
            name = f"1A_CRC-Prim-HE-{slide}.tif_Row_1_Col_1.tif"
            save_tile(root / kather2016.FOLDER / label / name, shape=(150, 150))
    (root / "__MACOSX").mkdir()
    (root / "__MACOSX/._1A.tif").write_text("resource fork")
    return root


@pytest.fixture
def archive(copy):
    return Path(shutil.make_archive(copy.parent / kather2016.FOLDER, "zip", copy))


def test_a_download_equals_every_kind_of_copy(copy, archive, server, monkeypatch, fetched):
    monkeypatch.setattr(kather2016, "ARCHIVE", server.publish(archive.name, archive.read_bytes()))
    store = fetched(source="kather2016")
    assert store.index["split"].tolist() == [*SLIDES.values()] * 2
    assert store.index["group"].tolist() == ["01", "02", "06", "07", "09", "10"] * 2
    assert "This copy has 12 images" in store.about.notes[0]
    assert "The val split has no tile of 02_STROMA" in " ".join(store.about.notes)
    for root in [copy, copy / kather2016.FOLDER, archive, archive.parent]:
        assert fetched(source="kather2016", root=root).about == store.about
    assert files_read(Data(source="kather2016")) == []
    assert files_read(Data(source="kather2016", root=str(archive.parent))) == [archive]
    assert len(files_read(Data(source="kather2016", root=str(copy)))) == 12


def test_a_cut_archive_is_named(archive, fetched):
    archive.write_bytes(archive.read_bytes()[:5000])
    with pytest.raises(UserError, match=r"5000\.zip is cut off"):
        fetched(source="kather2016", root=archive)


def test_a_copy_without_the_test_slides_is_refused(copy, fetched):
    for path in [*copy.rglob("*HE-09*"), *copy.rglob("*HE-10*")]:
        path.unlink()
    with pytest.raises(UserError, match="no Kather tiles of the test slides"):
        fetched(source="kather2016", root=copy)


def test_the_reference_split_and_the_originals_pixels(real_data, fetched):
    store = fetched(source="kather2016", root=real_data / "kather2016_64px", size=64)
    assert store.index["split"].value_counts().to_dict() == {"train": 3917, "val": 503, "test": 580}
    assert store.about.notes == ["The val split has no tile of 08_EMPTY."]
    originals = fetched(source="kather2016", root=real_data / "kather2016_originals", size=64)
    np.testing.assert_array_equal(store.tiles[store.index["id"].isin(originals.index["id"])], originals.tiles)
