import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from robustpath.errors import UserError
from robustpath.imaging.batches import to_batch, to_levels, to_pixels
from robustpath.perturbations import L2, Linf


@given(st.sampled_from([Linf, L2]), st.floats(1 / 255, 0.9), st.floats(1e-4, 1), st.integers(0, 99))
def test_a_snapped_tile_is_8_bit_and_inside_the_budget(kind, eps, spread, seed):
    random, ball = np.random.default_rng(seed), kind(eps)
    clean = random.choice([0, 1, 77, 128, 254, 255], (3, 5, 5, 3)).astype(np.uint8)
    wild = to_batch(clean) + torch.tensor(random.normal(0, spread, (3, 3, 5, 5))).float()
    snapped = ball.snap(to_batch(clean), wild)
    assert torch.equal(to_batch(to_pixels(snapped)), snapped)
    change = (to_pixels(snapped).astype(float) - clean).reshape(3, -1) / 255
    assert np.linalg.norm(change, np.inf if kind is Linf else 2, axis=1).max() <= ball.eps + 1e-8
    assert torch.equal(ball.snap(to_batch(clean), snapped), snapped)


@pytest.mark.parametrize(
    ("eps", "levels"),
    [(4 / 255, 4), (4.4 / 255, 4), (0.031, 8), (0.03, 8), (0.0156, 4), (0.062, 16), (0.003, 1), (0, 0)],
)
def test_an_linf_budget_is_the_nearest_grey_level_and_says_so(eps, levels):
    clean, ball = torch.full((1, 3, 2, 2), 100 / 255), Linf(eps)
    assert (to_pixels(ball.snap(clean, clean + 1)) == 100 + levels).all()
    assert (ball.eps, str(ball)) == (levels / 255, f"L-inf {levels}/255")


def test_a_budget_under_a_grey_level_needs_the_unrounded_mode():
    with pytest.raises(UserError, match=r"cannot change an 8-bit tile.*`rounded`"):
        Linf(1e-3)
    clean, ball = torch.full((1, 3, 2, 2), 100 / 255), Linf(1e-3, rounded=False)
    np.testing.assert_allclose(to_levels(ball.snap(clean, clean + 1)), 100.255, atol=1e-4)
    assert str(ball) == "L-inf 0.001, unrounded"


def test_a_small_l2_change_spread_over_many_pixels_survives():
    clean, ball = torch.full((1, 3, 32, 32), 100 / 255), L2(0.05)  # a quarter of a level each
    assert ball.length(ball.snap(clean, clean + 1) - clean).item() == pytest.approx(0.05, rel=0.01)


@pytest.mark.parametrize("ball", [Linf(4 / 255), L2(4.9 / 255), Linf(4.99 / 255, rounded=False)], ids=str)
@pytest.mark.parametrize("level", [95, 105])
def test_a_stored_tile_past_its_budget_is_an_error(ball, level):
    clean = np.full((2, 2, 2, 3), 100, np.uint8)
    attacked = clean.copy()
    attacked[1, 0, 0, 0] = level
    with pytest.raises(RuntimeError, match="5/255 from its original"):
        ball.verify(clean, attacked)
