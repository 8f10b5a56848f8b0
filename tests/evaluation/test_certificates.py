"""On a linear model the true radius is the distance to the boundary, and a draw's vote is a coin of known bias."""

import re
from statistics import NormalDist

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import binom, binomtest, norm
from torch import nn

from robustpath import Smoothed, Smoothing, evaluate, load_evaluation
from robustpath.attacks.target import Target
from robustpath.attacks.triage import Triage
from robustpath.classifiers.model import Blueprint, TileClassifier
from robustpath.defences.base import Defence, noise_like
from robustpath.defences.filters import Noise
from robustpath.defences.smoothing import UnderNoise
from robustpath.errors import UserError
from robustpath.evaluation import certifying
from robustpath.evaluation.bounds import bound_tile, lowest_share
from robustpath.evaluation.pooling import pooled
from robustpath.perturbations import L2, Linf
from robustpath.runtime.seeds import TileGenerators

SIDE, SIGMA, BUDGET = 8, 0.25, Linf(4 / 255)
DIAGONAL = (3 * SIDE**2) ** 0.5


class Brightness(nn.Module):
    """Class 1 where the mean is above `level`. Its boundary lies |mean - level| * DIAGONAL away."""

    def __init__(self, level=0.5):
        super().__init__()
        self.level = level

    def forward(self, tiles):
        logit = 50 * (tiles.mean((1, 2, 3)) - self.level)
        return torch.stack([-logit, logit], 1)


def tiles_and_radii(count=48):
    random = np.random.default_rng(0)
    means = random.choice([-1, 1], count) * random.uniform(1, 14, count) + 127.5
    tiles = (means[:, None, None, None] + random.uniform(-20, 20, (count, SIDE, SIDE, 3))).round().astype(np.uint8)
    offsets = tiles.mean((1, 2, 3)) / 255 - 0.5
    return tiles, (offsets > 0).astype(int), np.abs(offsets) * DIAGONAL


def certified(model=None, perturbations=BUDGET, count=48, defence=None, cache=None, batch_size=None, **given):
    tiles, labels, _ = tiles_and_radii(count)
    smoothing, said = Smoothing(**{"sigma": SIGMA, "draws": 1000, "attack_tiles": 0} | given), []
    settings = {"defence": defence, "cache": cache, "batch_size": batch_size, "announce": said.append}
    result = evaluate(model or Brightness(), tiles, labels, perturbations=perturbations, certify=smoothing, **settings)
    return result, " ".join(said)


def coin(share, random):
    return lambda draws: np.array([heads := random.binomial(draws, share), draws - heads])


@given(st.integers(1, 5000), st.floats(0, 1), st.sampled_from([0.001, 0.05]))
def test_the_bound_is_clopper_and_pearsons(draws, share, alpha):
    agreeing = round(draws * share)
    exact = binomtest(agreeing, draws, alternative="greater").proportion_ci(1 - alpha).low
    assert lowest_share(agreeing, draws, alpha) == pytest.approx(exact, abs=1e-9)


@given(st.integers(100, 10**7), st.floats(1e-9, 0.1), st.booleans())
def test_the_stages_share_alpha_and_a_unanimous_vote_gets_the_reach(draws, alpha, early_stopping):
    smoothing = Smoothing(sigma=0.5, draws=draws, alpha=alpha, early_stopping=early_stopping)
    assert sum(smoothing.stages.values()) == pytest.approx(alpha) and max(smoothing.stages) == draws
    found = bound_tile(lambda count: np.array([count, 0]), 0, [smoothing.reach * (1 - 1e-6)], smoothing)
    assert found.radius == pytest.approx(smoothing.reach, rel=1e-6)


def overclaims(share, smoothing, runs=3000):
    """The budget lies just past the true radius, which tempts early stopping to keep looking."""
    random, true = np.random.default_rng(0), norm.ppf(share)
    found = [bound_tile(coin(share, random), 0, [true + 1e-3], smoothing) for _ in range(runs)]
    return sum(each.radius > (true if each.vote == 0 else -true) for each in found), binom.isf(1e-3, runs, 0.1)


@pytest.mark.parametrize("early_stopping", [False, True])
@pytest.mark.parametrize("share", [0.5, 0.7, 0.97])
def test_the_radius_passes_the_true_one_no_more_often_than_alpha(share, early_stopping):
    wrong, allowed = overclaims(share, Smoothing(sigma=1, draws=3200, alpha=0.1, early_stopping=early_stopping))
    assert 0 < wrong <= allowed


def test_that_test_catches_stages_that_each_spend_all_of_alpha(monkeypatch):
    monkeypatch.setattr(Smoothing, "stages", dict.fromkeys([100, 200, 400, 800, 1600, 3200], 0.1))
    wrong, allowed = overclaims(0.7, Smoothing(sigma=1, draws=3200, alpha=0.1))
    assert wrong > allowed


def test_the_draws_that_choose_the_class_do_not_count_toward_its_bound():
    votes = iter([np.array([100, 0]), np.array([50, 50])])
    assert np.isnan(bound_tile(lambda _: next(votes), 0, [0.1], Smoothing(sigma=1, draws=100)).radius)


def test_early_stopping_certifies_as_many_tiles_with_far_fewer_draws():
    random, radii = np.random.default_rng(0), [0.435, 0.87, 1.74]
    shares, found = norm.cdf(random.normal(0.8, 1.2, 4000) / 0.75), {}
    for early in (False, True):
        smoothing = Smoothing(sigma=0.75, early_stopping=early)
        found[early] = pd.DataFrame([bound_tile(coin(share, random), 0, radii, smoothing) for share in shares])
    for radius in radii:
        fixed, early = (((each.radius >= radius) & (each.vote == 0)).mean() for each in found.values())
        assert fixed > 0.1 and early == pytest.approx(fixed, abs=0.01)
    assert found[False].draws.sum() > 5 * found[True].draws.sum()


def test_the_radius_nears_the_true_one_as_the_draws_grow():
    true, gaps = tiles_and_radii(8)[2], []
    for draws in (200, 2000, 20_000):
        radii = certified(count=8, draws=draws, early_stopping=False, batch_size=1000)[0].radii()
        assert (radii.radius.fillna(0) <= true).all()
        assert radii.linf_budget.to_numpy() == pytest.approx(radii.radius.to_numpy() / DIAGONAL, nan_ok=True)
        gaps.append((true - radii.radius.fillna(0)).mean())
    assert gaps == sorted(gaps, reverse=True) and gaps[-1] < 0.1 * true.mean()


def test_the_noise_is_on_the_pixels_whatever_the_model_does_to_them():
    """Noise added after this normalisation and resizing would be ten times too weak, and the radii too large."""
    plan = Blueprint("brightness", ["0", "1"], SIDE, 2 * SIDE, (0.5,) * 3, (0.2,) * 3)
    radii, true = certified(TileClassifier(Brightness(0), plan), early_stopping=False)[0].radii(), tiles_and_radii()[2]
    assert (radii.radius.fillna(0) <= true).all() and radii.radius.sum() > 0.6 * true.sum()


def test_triage_fools_the_tiles_past_their_true_radius_and_none_inside_its_certificate():
    result, _ = certified(perturbations=[Linf(2 / 255), Linf(8 / 255), L2(0.3)], attack_tiles=48)
    true, table = tiles_and_radii()[2], result.certified()
    assert table.radius.tolist() == pytest.approx([2 / 255 * DIAGONAL, 0.3, 8 / 255 * DIAGONAL])
    for row in table.itertuples():
        truth = (true > row.radius).mean()
        assert truth - 0.25 < row.certified <= truth and row.certified <= row.attacked
        assert row.attacked == pytest.approx(truth, abs=0.045)
    assert [check.passed for check in result.certificates[0].checks] == [True] * 6


def test_triage_at_each_tiles_own_radius_does_not_fool_a_network(cpu):
    net = nn.Sequential(nn.Conv2d(3, 8, 3), nn.ReLU(), nn.Flatten(), nn.Linear(8 * 36, 3)).eval()
    tiles = (torch.rand(6, 3, SIDE, SIDE) * 255).round() / 255
    model, target = Smoothed(net, SIGMA, votes=2000, batch_size=1000), Target(net, tiles, cpu)
    smoothing, generator, flips = Smoothing(sigma=SIGMA, early_stopping=False), torch.Generator().manual_seed(0), []
    for tile in tiles[:, None]:
        found = bound_tile(lambda draws, tile=tile: model.counts(tile[0], draws, generator), 0, [], smoothing)
        for factor in (1, 6) if found.radius > 0.05 else ():
            ball, aim = L2(factor * found.radius, rounded=False), target.behind(model.noise, "noise")
            attacked = Triage(0.3)(aim, tile, torch.tensor([found.vote]), ball, TileGenerators.of(tile)).tiles
            flips.append(model.counts(attacked[0], 2000, generator).argmax() != found.vote)
    assert len(flips) >= 4 and not any(flips[::2]) and all(flips[1::2])


def test_a_false_certificate_fails_the_check_and_leaves_the_first_screen(monkeypatch):
    monkeypatch.setattr(certifying, "bound_tile", lambda *given: bound_tile(*given)._replace(radius=9))
    result, _ = certified(perturbations=[Linf(8 / 255)], attack_tiles=48)
    assert result.certified().doubt[0] == "a sanity check failed" and "Proved right" not in str(result)


def test_a_model_that_names_one_class_proves_nothing():
    result, _ = certified(Brightness(2))
    assert result.certified().certified[0] > 0.3 and "Nothing useful is proved" in str(result)


def test_a_budget_out_of_reach_is_named_first_and_gets_no_figure(tmp_path):
    result, said = certified(perturbations=[Linf(4 / 255), Linf(16 / 255)], attack_tiles=8)
    reach = SIGMA * NormalDist().inv_cdf(0.0005 ** (1 / 1000))
    assert said.startswith("L-inf 16/255 cannot be certified") and f"reaches {reach:.3g}" in said
    assert result.certified().certified.isna().tolist() == [False, True]
    text = result.report(tmp_path).with_name("report.md").read_text()
    assert all(part in text for part in ("out of reach", "99.9% confidence", "100 passes", "smoothed model only"))
    assert (
        "Proved right within L-inf 4/255 (99.9% confidence)" in str(result)
        and len(pd.read_csv(tmp_path / "tables/radii.csv")) == 48
    )
    with pytest.raises(UserError, match="certify: L-inf 16/255 cannot be certified"):
        certified(perturbations=[Linf(16 / 255)])


class LatentNoise(Defence):
    is_random = True

    def change(self, tiles, generator):
        return (tiles.logit(1e-3) + noise_like(tiles, generator)).sigmoid()


def test_only_noise_on_the_pixels_gets_a_certificate():
    defences = {"latent": LatentNoise(), "pixels": Noise(SIGMA), "own": lambda tiles: tiles.flip(-1)}
    result, said = certified(count=8, defence=defences)
    assert "latent gets no certificate" in said and list(result.certified().defence) == ["none", "pixels", "own"]
    with pytest.raises(UserError, match="not on the pixels"):
        UnderNoise(SIGMA, LatentNoise())

    class Dropping(Brightness):
        def forward(self, tiles):
            return super().forward(nn.functional.dropout(tiles))

    with pytest.raises(UserError, match="noise of its own"):
        certified(Dropping())


def test_the_records_survive_another_batch_size_a_resume_a_save_and_pooling(tmp_path, monkeypatch):
    result, _ = certified(attack_tiles=4, cache=tmp_path / "cache")
    pd.testing.assert_frame_equal(certified(batch_size=7)[0].radii(), result.radii())
    monkeypatch.setattr(Smoothed, "counts", None)  # no tile may be drawn for again
    certified(attack_tiles=4, cache=tmp_path / "cache")[0].save(tmp_path / "saved")
    loaded = load_evaluation(tmp_path / "saved")
    pd.testing.assert_frame_equal(loaded.certified(), result.certified())
    twice = type(result).of(pooled([result, loaded])).certified()
    assert (twice.n[0], twice.attacked_n[0], twice.certified[0]) == (96, 8, result.certified().certified[0])


def test_the_smoothed_model_votes_as_the_normal_distribution_says():
    tiles, labels, true = tiles_and_radii(8)
    shares = Smoothed(Brightness(), SIGMA, votes=4000)(torch.from_numpy(tiles).permute(0, 3, 1, 2) / 255)
    assert shares[range(8), labels].numpy() == pytest.approx(norm.cdf(true / SIGMA), abs=0.05)


def test_no_noisy_copy_is_used_twice(monkeypatch):
    """Not to choose and to bound, nor in two stages, nor for the vote after the attack."""
    noises, judge, count = [], Smoothed._logits, Smoothed.counts

    def counting(model, tile, *rest, **named):
        with monkeypatch.context() as patched:
            patched.setattr(Smoothed, "_logits", lambda _, noisy: noises.append(noisy - tile) or judge(model, noisy))
            return count(model, tile, *rest, **named)

    monkeypatch.setattr(Smoothed, "counts", counting)
    result, _ = certified(count=6, attack_tiles=6)
    drawn = torch.cat(noises).flatten(1)[:, :8].round(decimals=3)
    assert result.radii().draws.max() >= 300 and len(drawn) > result.radii().draws.sum()
    assert len(drawn.unique(dim=0)) == len(drawn)


class WithBatchStatistics(Brightness):
    def forward(self, tiles):
        return super().forward(tiles - tiles.mean() + 0.5)


class InDensities(Brightness):
    def forward(self, tiles):
        return super().forward((tiles + 0.01).log().exp())


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ({"defence": lambda tiles: (tiles + tiles.mean(0)) / 2}, "depends on its batch"),
        ({"model": WithBatchStatistics()}, "depends on its batch"),
        ({"model": InDensities()}, "clamp your model's input"),
    ],
)
def test_what_the_proof_does_not_cover_is_refused_before_any_attack(given, cause, monkeypatch):
    monkeypatch.setattr(Triage, "__call__", None)
    with pytest.raises(UserError, match=f"certify: .*{cause}"):
        certified(**given)


def test_the_cache_tells_apart_two_models_that_differ_only_under_noise(tmp_path):
    class Clamped(Brightness):
        def forward(self, tiles):
            return super().forward(tiles.clamp(max=1))

    certified(count=8, cache=tmp_path)
    pd.testing.assert_frame_equal(*(certified(Clamped(), count=8, cache=each)[0].radii() for each in (tmp_path, None)))


def test_the_first_screen_says_what_is_proved_of_the_finding_and_that_the_threshold_is_not_used(tmp_path):
    tiles, labels, _ = tiles_and_radii()
    tiles[labels == 1] = 129  # too near the boundary to be certified
    result = evaluate(Brightness(), tiles, labels, certify=SIGMA, positive=1, threshold=0.2, defence="jpeg")
    assert re.search(r"Proved right .* without the threshold: [1-9][\d.]+%, sensitivity 0.0%", str(result))
    assert result.certified().sensitivity.max() == 0 < result.certified().specificity.max()
    assert "The threshold plays no part" in result.report(tmp_path).read_text()


def test_the_smoothed_model_takes_a_function_as_denoiser_and_refuses_one_logit():
    bright = torch.full((1, 3, SIDE, SIDE), 0.9)
    assert Smoothed(Brightness(), SIGMA, lambda tiles: 1 - tiles)(bright).tolist() == [[1, 0]]
    with pytest.raises(UserError, match="a logit for each class"):
        Smoothed(nn.Sequential(nn.Flatten(), nn.Linear(3 * SIDE**2, 1)), SIGMA)(bright)
