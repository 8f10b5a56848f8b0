import json

import numpy as np
import pytest

from robustpath.data.store import TileStore
from robustpath.errors import UserError


def test_names_that_look_like_numbers_or_gaps_stay_text(tmp_path, save_tile, fetched):
    for label in ["007", "NA", 'a, "b"']:
        for number in range(3):
            save_tile(tmp_path / "tiles" / label / f"{number}.png")
    store = fetched(source="folder", root=tmp_path / "tiles")
    assert store.about.classes == ["007", "NA", 'a, "b"']
    assert store.labels.tolist() == [0, 0, 0, 1, 1, 1, 2, 2, 2]
    assert set(store.index["group"]) == {""}


def test_tiles_are_mapped_read_only_and_splits_divide_the_rows(fetched):
    store = fetched(slides=3, tiles_per_slide=9)
    assert isinstance(store.tiles, np.memmap) and not store.tiles.flags.writeable
    assert (store.tiles.shape, store.tiles.dtype) == ((27, 16, 16, 3), np.uint8)
    assert np.concatenate([store.rows(split) for split in ("train", "val", "test")]).tolist() == list(range(27))


def test_a_later_format_is_refused(tmp_path):
    (tmp_path / "tiles.json").write_text(json.dumps({"format_version": 99}))
    with pytest.raises(UserError, match="upgrade robustpath"):
        TileStore(tmp_path)
