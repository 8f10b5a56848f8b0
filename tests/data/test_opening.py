import numpy as np
import pandas as pd
import pytest

from robustpath.data.opening import open_tiles
from robustpath.errors import UserError

BY_PATIENT = {"group_pattern": r"^(p\d+)"}


@pytest.fixture
def root(tmp_path, save_tile):
    for number in range(6):
        save_tile(tmp_path / f"tiles/test/{'ab'[number % 2]}/p{number}.png", shape=(20, 20) if number else (30, 17))
    return tmp_path / "tiles"


@pytest.mark.parametrize("size", [None, 16])
def test_a_folder_opens_as_it_is_fetched(root, fetched, size):
    files = set(root.parent.rglob("*"))
    tiles = open_tiles(root, size=size, **BY_PATIENT)
    assert set(root.parent.rglob("*")) == files
    store = fetched(source="folder", root=root, size=size or 20, **BY_PATIENT)
    assert tiles.about == store.about
    pd.testing.assert_frame_equal(tiles.index, store.index)
    for rows in [slice(None), slice(0), 3, np.array([4, 0]), store.labels == 1]:
        np.testing.assert_array_equal(tiles.tiles[rows], np.array(store.tiles[rows]), strict=True)


def test_only_the_test_tiles_are_taken_and_every_class_keeps_its_number(root, save_tile):
    save_tile(root / "train/a0/p9.png")
    tiles = open_tiles(root)
    assert (tiles.about.classes, tiles.labels.tolist()) == (["a", "a0", "b"], [0, 0, 0, 2, 2, 2])
    assert "Only the test tiles were used: 6 of 7." in tiles.about.notes


def test_a_copy_of_a_training_tile_is_refused(root, save_tile):
    save_tile(root / "test/a/copy.png", save_tile(root / "train/a/p9.png"))
    with pytest.raises(UserError, match="more than one split"):
        open_tiles(root)


def test_a_manifest_of_ids_and_one_class(root):
    (root / "ids.csv").write_text("id,label\np4,a\np2,a\n")
    tiles = open_tiles(root / "ids.csv", path_pattern="test/a/{}.png", **BY_PATIENT)
    assert tiles.index.to_numpy().tolist() == [[f"test/a/{name}.png", "a", name, "test"] for name in ["p2", "p4"]]


def test_a_broken_file_is_named_at_once(root):
    (root / "test/b/p5.png").write_text("x")
    with pytest.raises(UserError, match=r"p5\.png is a broken image"):
        open_tiles(root)


@pytest.mark.parametrize(
    ("name", "settings", "cause"),
    [
        ("gone", {}, "does not exist"),
        ("test/a", {}, "in no class folder"),
        ("", {"size": 3}, r"--size \(size in Python\)"),
        ("", {"group_pattern": "("}, "--group-pattern"),
        ("", {"group_pattern": "(q)"}, "--group-pattern"),
        ("", {"path_pattern": "{}.png"}, "--path-pattern"),
        ("ids.csv", {}, r"--path-pattern \(path_pattern in Python\)"),
        ("ids.csv", {"path_pattern": "test/a/{}.png"}, "17 x 30.*--size"),
    ],
)
def test_messages_name_the_callers_settings(root, name, settings, cause):
    (root / "ids.csv").write_text("id,label\np0,a\n")
    with pytest.raises(UserError, match=cause) as raised:
        open_tiles(root / name, **settings)
    assert "data." not in str(raised.value)
