import numpy as np
import pytest
import torch
from sklearn.ensemble import RandomForestClassifier

from robustpath.classifiers import create, histogram
from robustpath.classifiers.storage import load_classifier, save_classifier
from robustpath.config.data import Data
from robustpath.data.fetch import fetch
from robustpath.data.store import TileStore
from robustpath.errors import UserError
from robustpath.imaging.batches import to_batch

PIXELS = np.random.default_rng(0).integers(0, 256, (300, 10, 10, 3), dtype=np.uint8)


def test_histograms_equal_numpys():
    expected = [[np.histogram(tile[..., channel], 32, (0, 256))[0] / 100 for channel in range(3)] for tile in PIXELS]
    np.testing.assert_allclose(histogram.colour_histograms(to_batch(PIXELS)), np.reshape(expected, (300, 96)), 1e-6)


def test_probabilities_equal_scikit_learns_even_when_training_lacks_a_class():
    tiles, labels = to_batch(PIXELS), np.random.default_rng(1).choice([0, 1, 3], 100)
    features = histogram.colour_histograms(tiles).numpy()
    forest = RandomForestClassifier(30, random_state=0).fit(features[:100], labels)
    with torch.autocast("cpu", torch.bfloat16):
        logits = histogram.from_sklearn(forest, 4)(tiles)
    assert logits.isfinite().all()
    np.testing.assert_allclose(logits.softmax(1)[:, [0, 1, 3]], forest.predict_proba(features), atol=1e-6)


def test_a_fit_is_seeded_capped_and_survives_saving(tmp_path, monkeypatch):
    monkeypatch.setattr(histogram, "TREES", 10)
    monkeypatch.setattr(histogram, "MOST_TILES", 40)
    fetch(Data(source="phantom", size=16, slides=5, tiles_per_slide=36), 0, tmp_path / "tiles")
    store = TileStore(tmp_path / "tiles")
    rows = store.split("train").shuffled(2**40).first(40).index.index
    tiles, classes = to_batch(store.tiles[rows]), len(store.about.classes)
    forest = histogram.fit(store, seed=2**40)
    assert len(forest.branches) < 10 * 2 * 40
    assert (forest(tiles).argmax(1).numpy() == store.labels[rows]).mean() > 0.9
    assert torch.equal(histogram.fit(store, seed=2**40)(tiles), forest(tiles))
    model = create("histogram", classes, 16)
    model.net.load_state_dict(forest.state_dict())
    save_classifier(model, tmp_path / "model")
    assert torch.equal(load_classifier(tmp_path / "model")(tiles), forest(tiles))


def test_options_are_refused():
    with pytest.raises(UserError, match="remove 'trees'"):
        create("histogram", 2, 16, trees=5)
