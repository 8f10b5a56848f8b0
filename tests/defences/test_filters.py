import json

import numpy as np
import pytest
import scipy.ndimage
import torch
from PIL import Image

import robustpath
from robustpath.defences.description import DESCRIPTION_FILE, describe
from robustpath.errors import UserError
from robustpath.imaging.batches import to_batch, to_pixels


@pytest.fixture
def load(tmp_path):
    def load(kind, **settings):
        describe(tmp_path, kind, settings)
        return robustpath.load_purifier(tmp_path)

    return load


def test_jpeg_equals_a_saved_file(load, phantom, tmp_path):
    Image.fromarray(phantom.tiles[3]).save(tmp_path / "tile.jpg", quality=30)
    found = to_pixels(load("jpeg", quality=30)(to_batch(phantom.tiles[3:4])))[0]
    np.testing.assert_array_equal(found, Image.open(tmp_path / "tile.jpg"))


def test_blur_equals_scipy(load):
    tiles = torch.rand(2, 3, 4, 9)
    expected = scipy.ndimage.gaussian_filter(tiles, 2, axes=(2, 3), mode="nearest", truncate=3)
    np.testing.assert_allclose(load("blur", radius=2)(tiles), expected, atol=1e-5)


def test_noise_has_the_deviation_asked_for(load):
    noisy = load("noise", sigma=0.03)(torch.full((8, 3, 32, 32), 0.5), torch.Generator().manual_seed(0))
    assert noisy.std().item() == pytest.approx(0.03, rel=0.03)


def test_a_folder_from_a_later_release_is_refused(tmp_path):
    (tmp_path / DESCRIPTION_FILE).write_text(json.dumps({"format_version": 99}))
    with pytest.raises(UserError, match="upgrade robustpath"):
        robustpath.load_purifier(tmp_path)
