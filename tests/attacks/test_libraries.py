import sys

import pytest
import torch

from robustpath.attacks.autoattack import AutoAttack
from robustpath.attacks.bridge import TargetModule
from robustpath.attacks.named import attack_named
from robustpath.attacks.target import Target
from robustpath.errors import UserError
from robustpath.evaluation.rehearsal import rehearse
from robustpath.imaging.batches import to_pixels
from robustpath.perturbations import L2, Linf
from robustpath.runtime.seeds import TileGenerators

LINF = Linf(16 / 255)


def run(attack, ball, target, tiles, labels):
    return attack(target, tiles, labels, ball, TileGenerators.of(tiles))


def is_right(target, tiles, labels):
    return target.classifier(tiles).argmax(1) == labels


@pytest.mark.parametrize(
    ("entry", "ball"),
    [
        ({"method": "pgdl2"}, L2(0.7)),
        ({"method": "FGSM"}, LINF),
        ({"method": "MIFGSM", "options": {"decay": 0.5}}, LINF),
        ({"method": "APGD", "steps": 20}, L2(0.7)),
        ({"method": "FAB"}, LINF),
        ({"method": "Square", "options": {"n_queries": 200}}, LINF),
        ({"method": "DeepFool"}, L2(0.7)),
    ],
    ids=lambda value: value["method"] if isinstance(value, dict) else value.name,
)
def test_every_attack_fools_within_its_budget_on_8_bit_tiles(linear, entry, ball):
    target, tiles, labels = linear(classes=4)
    attacked = run(attack_named(**entry), ball, target, tiles, labels).tiles
    assert ball.length(attacked - tiles).max() <= ball.eps + 1e-6
    torch.testing.assert_close(attacked * 255, (attacked * 255).round())
    assert is_right(target, attacked, labels).float().mean() <= 0.25


@pytest.mark.parametrize("method", ["PGD", "BIM"])
def test_a_targeted_attack_reaches_its_targets(linear, method):
    target, tiles, labels = linear(classes=4)
    aims = (labels + 2) % 4
    attacked = run(attack_named(method, targeted=True, steps=40), Linf(40 / 255), target, tiles, aims).tiles
    assert is_right(target, attacked, aims).all()


def test_an_attack_without_a_budget_is_pulled_back_and_flagged(linear):
    target, tiles, labels = linear(classes=4)
    result = run(attack_named("GN"), LINF, target, tiles, labels)
    assert result.measures["pulled_back"].all() and LINF.length(result.tiles - tiles).max() <= LINF.eps + 1e-6


@pytest.mark.parametrize(
    ("entry", "ball", "message"),
    [
        ({"method": "PDG"}, LINF, "method: no attack is called 'PDG'"),
        ({"method": "FGSM", "steps": 3}, LINF, "steps: FGSM does not take it"),
        ({"method": "FGSM", "effort": 3}, LINF, "effort: FGSM does not take it"),
        ({"method": "FGSM"}, L2(1), "norm: FGSM is an linf attack"),
        ({"method": "CW"}, LINF, "norm: CW is an l2 attack"),
        ({"method": "PGD", "options": {"momentum": 1}}, LINF, "options.momentum: PGD does not take it"),
        ({"method": "Triage", "targeted": True}, LINF, "targeted: Triage does not take it"),
        ({"method": "APGD", "targeted": True}, LINF, "targeted: APGD has no targeted mode"),
        ({"method": "APGDT"}, LINF, "method: torchattacks' APGDT fails on this model with 2 classes"),
    ],
)
def test_what_would_be_ignored_or_would_crash_is_refused_in_rehearsal(phantom, cpu, entry, ball, message):
    with pytest.raises(UserError, match=f"^{message}"):
        rehearse(attack_named(**entry), ball, phantom.with_classes(["a", "b"], False), cpu)


def test_only_attacks_by_name_need_torchattacks(linear, monkeypatch):
    monkeypatch.setitem(sys.modules, "torchattacks", None)
    target, tiles, labels = linear()
    assert not is_right(target, run(attack_named("PGD"), LINF, target, tiles, labels).tiles, labels).all()
    with pytest.raises(UserError, match="pip install --no-deps torchattacks"):
        attack_named("FGSM").settings(target, LINF)


def test_an_attack_that_rounding_would_undo_is_stretched(cpu):
    class Judge(torch.nn.Module):
        def forward(self, tiles):
            brightness = tiles.mean((1, 2, 3)) * 255
            return torch.stack([torch.full_like(brightness, 100.2), brightness], 1)

    clean = torch.full((1, 3, 2, 2), 100 / 255)
    model = TargetModule(Target(Judge(), clean, cpu), TileGenerators.of(clean), precise=True)
    stored = model.round_within_budget(Linf(2 / 255), clean, clean + 0.3 / 255, torch.tensor([0]))
    assert (to_pixels(stored) == 102).all()


@pytest.mark.parametrize(
    ("classes", "members"),
    [
        (2, "apgd-ce, fab-t, square"),
        (3, "apgd-ce, apgd-dlr, fab-t, square"),
        (8, "apgd-ce, apgd-t, fab-t, square"),
        (9, "apgd-ce, apgd-t, fab-t, square"),
    ],
)
def test_autoattack_runs_every_member_with_few_classes(linear, classes, members):
    (target, tiles, labels), ball = linear(classes, count=2), Linf(1e-5, rounded=False)  # every tile survives it
    result, settings = run(AutoAttack(), ball, target, tiles, labels), AutoAttack().settings(target, ball)
    assert torch.equal(result.tiles, tiles) and result.warnings == []
    assert (settings["members"], settings["target_classes"]) == (members, classes - 1)
    assert (settings["iterations"], settings["square_queries"]) == (100, 5000)


def with_rough_copy(target, rough):
    """The target as if bfloat16 computed `rough`."""
    logits = target.logits
    target.logits = lambda tiles, draws, drawn, precise: logits(tiles, draws, drawn) if precise else rough(tiles)[None]
    return target


@pytest.mark.parametrize("misleading", [False, True])
def test_autoattack_breaks_exactly_the_breakable_tiles_of_a_linear_model(linear, misleading):
    target, tiles, labels = linear(count=24)
    ball, weight, logits = Linf(4 / 255), target.classifier[1].weight, target.classifier(tiles)
    breakable = (logits[:, 0] - logits[:, 1]).abs() < ball.eps * (weight[0] - weight[1]).abs().sum()
    if misleading:  # a fast model that is wrong where the exact one is right must not spare those tiles
        with_rough_copy(target, lambda batch: -target.classifier(batch))
    result = run(AutoAttack(), ball, target, tiles, labels)
    assert 0 < breakable.sum() < len(tiles) and not result.measures["needed_no_gradient"].any()
    assert torch.equal(~is_right(target, result.tiles, labels), breakable)
    assert torch.equal(result.tiles[~breakable], tiles[~breakable])


def test_fab_has_float32_gradients_where_the_fast_ones_mislead(linear):
    target, tiles, labels = linear(count=24)
    with_rough_copy(target, lambda batch: target.classifier(batch).detach() + 0 * batch.sum())
    result = run(AutoAttack(), Linf(4 / 255), target, tiles, labels)
    assert not is_right(target, result.tiles, labels).all() and not result.measures["needed_no_gradient"].any()


@pytest.mark.parametrize("scale", [1, 10_000])
def test_saturated_logits_raise_the_zero_gradient_flag(linear, scale):
    result = run(attack_named("FGSM"), LINF, *linear(classes=4, scale=scale))
    assert result.measures["dead_gradient"].any() == (scale > 1)


def test_autoattacks_warnings_are_kept(linear, cpu):
    target, tiles, labels = linear(classes=4)
    target = Target(target.classifier.append(torch.nn.Softmax(1)), tiles, cpu)
    (warning,) = run(AutoAttack(), Linf(0.2), target, tiles, labels).warnings
    assert "the output is a probability distribution" in warning
