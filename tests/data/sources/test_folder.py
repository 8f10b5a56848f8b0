import unicodedata

import numpy as np
import pytest

from robustpath.config.data import Data
from robustpath.data import own_tiles
from robustpath.data.fetch import files_read
from robustpath.errors import UserError

BY_PATIENT = {"source": "folder", "group_pattern": r"^(p\d+)"}


@pytest.fixture
def root(tmp_path):
    return tmp_path / "my tiles"


@pytest.fixture
def fill(root, save_tile):
    def fill(prefix="", patients=range(6)):
        names = [f"{prefix}{label}/p{patient}_0.png" for label in ("a", "b") for patient in patients]
        return {name: save_tile(root / name) for name in names}

    return fill


def test_tiles_keep_their_pixels_and_patients_keep_to_one_split(root, fill, fetched):
    saved = fill()
    store = fetched(root=root, **BY_PATIENT)
    assert store.index["id"].tolist() == list(saved)
    np.testing.assert_array_equal(store.tiles, list(saved.values()))
    assert store.index.groupby("group")["split"].nunique().tolist() == [1] * 6
    assert store.index["split"].value_counts().to_dict() == {"train": 8, "val": 2, "test": 2}
    assert files_read(Data(source="folder", root=str(root))) == [root / name for name in saved]


def test_clutter_and_a_linked_root_change_nothing(root, fill, fetched):
    fill()
    clean = fetched(source="folder", root=root).about
    assert "inflates accuracy" in clean.notes[0]
    (root / ".ipynb_checkpoints").mkdir()
    for name in [".DS_Store", "a/._p0_0.png", "b/Thumbs.db", "notes.txt"]:
        (root / name).write_text("x")
    (root.parent / "link").symlink_to(root)
    messy = fetched(source="folder", root=root.parent / "link").about
    assert messy.digest == clean.digest
    assert messy.notes == ["Files that are not images were left out: notes.txt.", *clean.notes]


def test_accents_and_other_sizes(root, fill, save_tile, fetched):
    fill()
    save_tile(root / unicodedata.normalize("NFD", "nécrose/é 1.JPG"), shape=(20, 30))
    store = fetched(source="folder", root=root)
    assert store.index.iloc[-1].tolist() == ["nécrose/é 1.JPG", "nécrose", "", "train"]
    assert "1 of 13 images were resized to 16 px, from 30 x 20." in store.about.notes
    assert "The test split has no tile of nécrose." in store.about.notes


def test_a_given_split_is_kept_and_a_missing_one_comes_from_train(root, fill, fetched):
    fill("Train/")
    test = fill("TEST/", [7, 8])
    index = fetched(root=root, **BY_PATIENT).index
    assert index["id"][index["split"] == "test"].tolist() == list(test)
    assert index["group"][index["split"] == "val"].nunique() == 1
    val = fill("validation/", [9])
    index = fetched(root=root, **BY_PATIENT).index
    assert index["id"][index["split"] == "val"].tolist() == list(val)


def test_test_tiles_alone_stay_test_tiles(root, fill, fetched):
    fill("test/")
    store = fetched(source="folder", root=root)
    assert (store.index["split"].tolist(), store.about.notes) == (["test"] * 12, [])


def test_a_patient_in_two_given_splits_is_refused_without_decoding(root, fill):
    fill("train/")
    fill("test/", [5, 6])
    with pytest.raises(UserError, match=r"test/a/p5_0.png \(test\) with train/a/p5_0.png \(train\)"):
        files_read(Data(root=str(root), **BY_PATIENT))


def test_a_tile_in_two_given_splits_is_refused_in_any_format(root, fill, save_tile, fetched):
    save_tile(root / "test/a/copy.tif", fill("train/")["train/a/p1_0.png"])
    with pytest.raises(UserError, match=r"test/a/copy.tif \(test\) with train/a/p1_0.png \(train\)"):
        fetched(source="folder", root=root)


@pytest.mark.parametrize("seed", range(3))
def test_patients_who_share_a_tile_stay_together(root, fill, save_tile, fetched, seed):
    saved = fill(patients=range(4))
    save_tile(root / "b/p1_copy.png", saved["a/p0_0.png"])
    store = fetched(seed, root=root, **BY_PATIENT)
    assert store.index["split"][store.index["group"].isin(["p0", "p1"])].nunique() == 1
    assert "different labels: a/p0_0.png (a) with b/p1_copy.png (b)" in " ".join(store.about.notes)


def test_too_few_separate_patients_names_the_tiles_that_join_them(root, fill, save_tile, fetched):
    save_tile(root / "a/p1_copy.png", fill(patients=range(3))["a/p0_0.png"])
    with pytest.raises(UserError, match=r"there are 2 .*a/p1_copy\.png"):
        fetched(root=root, **BY_PATIENT)


@pytest.mark.parametrize(
    ("names", "cause"),
    [
        (["a/p1.png", "a/p2.png"], "only the class a"),
        (["a/p1.png", "b/p2.png", "c/notes.txt"], "c is a class folder with no images"),
        (["a/p1.png", "b/p2.png", "p3.png"], r"p3\.png is in no class folder"),
        (["a/p1.png", "b/other.png"], r"no group in the name of .*other\.png"),
        (["train/a/p1.png", "extra/b/p2.png"], "split folders beside extra"),
        (["val/a/p1.png", "val/b/p2.png"], "only val tiles"),
        (["train/tumour/p1.png", "test/Tumour/p2.png"], "'Tumour' and the class 'tumour'"),
        (["a/train/p1.png", "b/test/p2.png"], "splits inside its class folders"),
        (["11/0/p1.png", "12/1/p2.png", "13/0/p3.png"], "either could be the classes"),
    ],
)
def test_a_mistake_in_the_layout_shows_without_decoding(root, names, cause):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).touch()
    with pytest.raises(UserError, match=cause):
        files_read(Data(root=str(root), **BY_PATIENT))


@pytest.mark.parametrize(("limit", "value"), [("MAX_TILES", 11), ("MAX_CLASSES", 1)])
def test_limits_are_stated(root, fill, monkeypatch, fetched, limit, value):
    fill()
    monkeypatch.setattr(own_tiles, limit, value)
    with pytest.raises(UserError, match=f"limit (of|is) {value}"):
        fetched(source="folder", root=root)


def test_a_broken_image_stops_the_fetch(root, fill, fetched):
    fill()
    (root / "b/p3_0.png").write_text("x")
    with pytest.raises(UserError, match=r"p3_0\.png is a broken image"):
        fetched(source="folder", root=root)


def test_real_tiles_of_mixed_formats(real_data, fetched):
    store = fetched(source="folder", root=real_data / "crc_val_224")
    assert (len(store.index), len(store.about.classes)) == (46, 9)
