import numpy as np

from robustpath.imaging.stains import STAIN_MATRIX
from robustpath.report.tiles import amplified, stain_alone, with_tokens


def stained(*amounts):
    return np.full((4, 4, 3), (255 * np.exp(-np.array(amounts) @ STAIN_MATRIX)).round(), dtype=np.uint8)


def test_a_stain_map_drops_the_other_stain():
    assert np.allclose(stain_alone(stained(0.8, 0.5, 0), 0), stained(0.8, 0, 0), atol=2)
    assert np.allclose(stain_alone(stained(0.8, 0.5, 0), 1), stained(0, 0.5, 0), atol=2)


def test_a_perturbation_keeps_its_sign():
    picture, gain = amplified(np.array([4, 9, 251], np.uint8), np.array([0, 9, 255], np.uint8))
    assert (picture.tolist(), gain) == ([4, 128, 252], 31)


def test_unselected_tokens_are_dimmed_in_place():
    lit = with_tokens(np.full((4, 4, 3), 200, np.uint8), np.array([[0, 1], [0, 0]]))
    assert lit[::2, ::2, 0].tolist() == [[50, 200], [50, 50]]
