import pytest
import torch

from robustpath.attacks.autoattack import autoattack_settings, run_autoattack
from robustpath.attacks.budget import Budget
from robustpath.attacks.library import build_attack, run_attack
from robustpath.attacks.victim import Victim
from robustpath.config.attack import Attack
from robustpath.errors import UserError

LINF, L2 = Budget("linf", 16 / 255), Budget("l2", 0.7)


def attacked_by(entry, budget, victim, tiles, labels):
    attack, _ = build_attack(Attack(norm=budget.norm, **entry), budget, victim, 4, seed=0)
    return run_attack(attack, budget, victim, tiles, labels)


@pytest.mark.parametrize(
    ("entry", "budget"),
    [
        ({"method": "PGD"}, LINF),
        ({"method": "pgd"}, L2),
        ({"method": "FGSM"}, LINF),
        ({"method": "MIFGSM", "options": {"decay": 0.5}}, LINF),
        ({"method": "APGD", "steps": 20}, L2),
        ({"method": "FAB"}, LINF),
        ({"method": "Square", "options": {"n_queries": 200}}, LINF),
        ({"method": "DeepFool"}, L2),
    ],
    ids=lambda value: value["method"] if isinstance(value, dict) else value.norm,
)
def test_every_attack_fools_within_its_budget_on_8_bit_tiles(linear, entry, budget):
    victim, tiles, labels = linear(classes=4)
    attacked, _ = attacked_by(entry, budget, victim, tiles, labels)
    assert budget.length(attacked - tiles).max() <= budget.eps + 1e-6
    torch.testing.assert_close(attacked * 255, (attacked * 255).round())
    assert victim.is_right(attacked, labels).float().mean() <= 0.25


def test_a_targeted_attack_reaches_its_targets(linear):
    victim, tiles, labels = linear(classes=4)
    targets = (labels + 2) % 4
    attacked, _ = attacked_by({"targeted": True}, Budget("linf", 40 / 255), victim, tiles, targets)
    assert victim.is_right(attacked, targets).all()


def test_an_attack_without_a_budget_is_pulled_back_and_flagged(linear):
    attacked, outside = attacked_by({"method": "GN"}, LINF, *(setting := linear(classes=4)))
    assert outside.all() and LINF.length(attacked - setting[1]).max() <= LINF.eps + 1e-6


def test_the_settings_reported_are_the_ones_that_ran(linear):
    attack, ran = build_attack(Attack(), Budget("linf", 4.5 / 255), linear()[0], 2, seed=0)
    assert (
        (ran["steps"], ran["eps"], ran["alpha"]) == (attack.steps, attack.eps, attack.alpha) == (100, 4 / 255, 1 / 255)
    )


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ({"method": "PDG"}, "method: no attack is called 'PDG'"),
        ({"method": "FGSM", "steps": 3}, "steps: FGSM does not take it"),
        ({"method": "FGSM", "norm": "l2"}, "norm: FGSM is an linf attack"),
        ({"method": "CW"}, "norm: CW is an l2 attack"),
        ({"options": {"momentum": 1}}, "options.momentum: PGD does not take it"),
        ({"method": "APGD", "targeted": True}, "targeted: APGD has no targeted mode"),
    ],
)
def test_a_setting_that_would_be_ignored_is_refused(linear, entry, message):
    entry = Attack(**entry)
    with pytest.raises(UserError, match=message):
        build_attack(entry, Budget(entry.norm, 4 / 255), linear()[0], 2, seed=0)


@pytest.mark.parametrize(
    ("classes", "members"),
    [
        (2, "apgd-ce, fab-t, square"),
        (3, "apgd-ce, apgd-dlr, fab-t, square"),
        (8, "apgd-ce, apgd-t, fab-t, square"),
        (9, "apgd-ce, apgd-t, fab-t, square"),
    ],
)
def test_autoattack_runs_every_member_with_few_classes(linear, classes, members, monkeypatch):
    monkeypatch.setattr(Budget, "reach", 1e-5)  # so that every tile survives to the last member
    victim, tiles, labels = linear(classes, count=2)
    outcome = run_autoattack(victim, Budget("linf", 1e-5), tiles, labels, classes, seed=0)
    assert torch.equal(outcome.tiles, tiles) and outcome.warnings == []
    settings = autoattack_settings(classes)
    assert (settings["members"], settings["target_classes"]) == (members, classes - 1)
    assert (settings["iterations"], settings["square_queries"]) == (100, 5000)


@pytest.mark.parametrize("misleading", [False, True])
def test_autoattack_breaks_exactly_the_breakable_tiles_of_a_linear_model(linear, misleading):
    victim, tiles, labels = linear(count=24)
    budget, weight, logits = Budget("linf", 4 / 255), victim.exact[1].weight, victim.exact(tiles)
    breakable = (logits[:, 0] - logits[:, 1]).abs() < budget.eps * (weight[0] - weight[1]).abs().sum()
    if misleading:  # a fast model that is wrong where the exact one is right must not spare those tiles
        victim = Victim(victim.exact, lambda batch, exact=victim.exact: -exact(batch), victim.precise)
    outcome = run_autoattack(victim, budget, tiles, labels, 2, seed=0)
    assert 0 < breakable.sum() < len(tiles) and not outcome.broken_by_square.any()
    assert torch.equal(~victim.is_right(outcome.tiles, labels), breakable)
    assert torch.equal(outcome.tiles[~breakable], tiles[~breakable])


def test_fab_has_float32_gradients_where_the_fast_ones_mislead(linear):
    victim, tiles, labels = linear(count=24)
    blind = Victim(victim.exact, lambda batch: victim.exact(batch).detach() + 0 * batch.sum(), victim.precise)
    outcome = run_autoattack(blind, Budget("linf", 4 / 255), tiles, labels, 2, seed=0)
    assert not victim.is_right(outcome.tiles, labels).all() and not outcome.broken_by_square.any()


def test_saturated_logits_raise_the_zero_gradient_flag(linear):
    victim, tiles, labels = linear(classes=4)
    assert not victim.has_dead_gradient(tiles, labels).any()
    victim, tiles, labels = linear(classes=4, scale=10_000)
    assert victim.has_dead_gradient(tiles, labels).any()


def test_autoattacks_warnings_are_kept(linear, cpu):
    victim, tiles, labels = linear(classes=4)
    victim = Victim.of(victim.exact.append(torch.nn.Softmax(1)), 6, cpu)
    (warning,) = run_autoattack(victim, Budget("linf", 0.2), tiles, labels, 4, seed=0).warnings
    assert "the output is a probability distribution" in warning
