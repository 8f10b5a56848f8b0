import numpy as np
import pytest
from skimage.color import combine_stains
from sklearn.ensemble import RandomForestClassifier

from robustpath.data.sources.phantom import CLASSES, render
from robustpath.imaging.stains import STAIN_MATRIX


@pytest.mark.parametrize("label", CLASSES)
def test_pixels_follow_the_true_stains(label):
    tile = render(label, 33, seed=1, slide=2, tile=3)
    amounts = np.dstack([tile.haematoxylin, tile.eosin, np.zeros((33, 33))])
    expected = combine_stains(amounts / -np.log(1e-6), tile.stain_matrix)  # scikit-image's unit of density
    assert np.abs(tile.pixels - 255 * expected).max() <= 0.5 + 1e-6
    assert amounts.min() >= 0


def test_staining_belongs_to_the_slide():
    matrix = render("tumour", 16, slide=1).stain_matrix
    np.testing.assert_array_equal(render("mucus", 16, slide=1, tile=5).stain_matrix, matrix)
    assert not np.allclose(render("tumour", 16, slide=2).stain_matrix, matrix)
    np.testing.assert_allclose(render("tumour", 16, hue_drift=0).stain_matrix, STAIN_MATRIX)


@pytest.mark.parametrize("label", CLASSES)
def test_every_size_shows_the_same_tissue(label):
    small, large = render(label, 32).pixels, render(label, 128).pixels
    assert np.abs(large.reshape(32, 4, 32, 4, 3).mean(axis=(1, 3)) - small).mean() < 2


@pytest.mark.parametrize(("val_share", "test_share"), [(0.01, 0.01), (0.9, 0.05), (0.05, 0.9)])
def test_three_slides_fill_three_splits(fetched, val_share, test_share):
    store = fetched(slides=3, tiles_per_slide=9, val_share=val_share, test_share=test_share)
    assert store.index.groupby("group")["split"].agg(set).tolist() == [{"train"}, {"val"}, {"test"}]
    assert store.about.synthetic and store.about.notes == []


def colours(tile):
    return np.concatenate([np.bincount(tile[..., channel].ravel() // 8, minlength=32) for channel in range(3)])


def texture(tile):
    """The mean and the peak of the grey spectrum in each ring, whatever the contrast."""
    grey = tile.mean(axis=2)
    spectrum = np.abs(np.fft.fft2((grey - grey.mean()) / grey.std()))
    rings = np.rint(np.hypot(*np.meshgrid(*[np.fft.fftfreq(32, 1 / 32)] * 2)))
    return [summary(spectrum[rings == ring]) for ring in range(1, 17) for summary in (np.mean, np.max)]


def test_texture_tells_the_class_far_better_than_colour(fetched):
    store = fetched(size=32, slides=20, tiles_per_slide=36, test_share=0.25, val_share=0.05)
    train, test = store.rows("train"), store.rows("test")

    def accuracy(describe):
        features = np.array([describe(tile) for tile in np.array(store.tiles)])
        forest = RandomForestClassifier(50, random_state=0).fit(features[train], store.labels[train])
        return forest.score(features[test], store.labels[test])

    assert accuracy(colours) < 0.7
    assert accuracy(texture) > 0.9
