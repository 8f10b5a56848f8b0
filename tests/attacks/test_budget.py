import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from robustpath.attacks.budget import Budget, settle
from robustpath.imaging.batches import to_batch, to_pixels


@given(st.sampled_from(["linf", "l2"]), st.floats(0, 0.9), st.floats(1e-4, 1), st.integers(0, 99))
def test_a_snapped_tile_is_8_bit_and_inside_the_budget(norm, eps, spread, seed):
    random = np.random.default_rng(seed)
    clean = random.choice([0, 1, 77, 128, 254, 255], (3, 5, 5, 3)).astype(np.uint8)
    wild = to_batch(clean) + torch.tensor(random.normal(0, spread, (3, 3, 5, 5))).float()
    snapped = Budget(norm, eps).snap(to_batch(clean), wild)
    assert torch.equal(to_batch(to_pixels(snapped)), snapped)
    change = (to_pixels(snapped).astype(float) - clean).reshape(3, -1) / 255
    assert np.linalg.norm(change, np.inf if norm == "linf" else 2, axis=1).max() <= eps + 1e-8
    assert torch.equal(Budget(norm, eps).snap(to_batch(clean), snapped), snapped)


@pytest.mark.parametrize(("eps", "levels"), [(4 / 255, 4), (4.6 / 255, 4), (0.03, 7), (0, 0)])
def test_an_linf_budget_is_used_to_its_last_whole_level(eps, levels):
    clean = torch.full((1, 3, 2, 2), 100 / 255)
    assert (to_pixels(Budget("linf", eps).snap(clean, clean + 1)) == 100 + levels).all()


def test_a_small_l2_change_spread_over_many_pixels_survives():
    clean, budget = torch.full((1, 3, 32, 32), 100 / 255), Budget("l2", 0.05)  # a quarter of a level each
    assert budget.length(budget.snap(clean, clean + 1) - clean).item() == pytest.approx(0.05, rel=0.01)


@pytest.mark.parametrize("budget", [Budget("linf", 4 / 255), Budget("l2", 4.9 / 255)])
@pytest.mark.parametrize("level", [95, 105])
def test_a_stored_tile_past_its_budget_is_an_error(budget, level):
    clean = np.full((2, 2, 2, 3), 100, np.uint8)
    attacked = clean.copy()
    attacked[1, 0, 0, 0] = level
    with pytest.raises(RuntimeError, match="5/255 from its original"):
        budget.require(clean, attacked)


def test_an_attack_that_rounding_would_undo_is_stretched():
    clean, budget = torch.full((1, 3, 2, 2), 100 / 255), Budget("linf", 2 / 255)

    def judge(tiles):
        brightness = tiles.mean((1, 2, 3)) * 255
        return torch.stack([torch.full_like(brightness, 100.2), brightness], 1)

    assert (to_pixels(settle(judge, budget, clean, clean + 0.3 / 255, torch.tensor([0]))) == 102).all()
