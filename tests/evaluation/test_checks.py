"""Each check passes on a sound attack, and fails on a planted fault."""

from dataclasses import dataclass, replace

import numpy as np
import pytest
import torch

from robustpath.attacks.adaptive import Adaptive
from robustpath.attacks.base import Attacked
from robustpath.attacks.named import attack_named
from robustpath.defences.base import Defence
from robustpath.defences.filters import Noise
from robustpath.evaluation import checks
from robustpath.evaluation.protocols import attack_adaptively, attack_classifier, check_by_attacking_again
from robustpath.perturbations import Linf

BALL = Linf(16 / 255)


def verdicts(found):
    return {check.name: check.passed for check in found}


def adaptive(runner, model, defence=None, attack=None, check_tiles=16):
    bare, attack = runner.target(model, "net"), attack or Adaptive(20, 2)
    target = bare.behind(defence or Noise(0.03), "defence")
    (control,) = runner.attack("bare", attack, BALL, bare, [target])
    trial = attack_adaptively(runner, "pair", attack, BALL, target, control)
    return verdicts([*trial.checks, *check_by_attacking_again(runner.first(check_tiles), trial, attack, BALL, target)])


def bare(runner, model, method, ball=BALL, **settings):
    (trial,) = attack_classifier(runner, "a", attack_named(method, **settings), ball, runner.target(model, "net"))
    return verdicts(trial.checks)


def with_reversed_gradient(module):
    module.register_forward_hook(lambda _module, _inputs, output: 2 * output.detach() - output)
    return module


def test_a_sound_adaptive_attack_passes_every_check(runner, nearest_mean):
    assert list(adaptive(runner, nearest_mean).values()) == [True] * 7


@pytest.mark.parametrize("tiles", [0, 1, 7])
def test_too_few_tiles_pass_no_check(runner, nearest_mean, tiles):
    found = adaptive(runner.first(max(tiles, 1)), nearest_mean, check_tiles=tiles)
    assert list(found.values()) == [None] * 7


def test_a_misleading_gradient_loses_to_square_and_to_no_budget(runner, nearest_mean):
    found = adaptive(runner, with_reversed_gradient(nearest_mean))
    assert (found[checks.LARGE_BUDGET], found[checks.GRADIENT_FREE]) == (False, False)


def test_a_defence_that_misleads_loses_to_the_attack_that_ignores_it(runner, nearest_mean):
    class Misleading(Defence):
        def change(self, tiles, generator):
            return 2 * tiles.detach() - tiles

    assert adaptive(runner, nearest_mean, Misleading(), check_tiles=0)[checks.BARE_CLASSIFIER] is False


def test_an_attack_that_is_too_short_loses_to_a_longer_one(runner, nearest_mean):
    @dataclass(frozen=True)
    class Timid(Adaptive):
        def __call__(self, target, tiles, labels, ball, generators):
            return super().__call__(target, tiles, labels, ball if self.steps > 4 else Linf(1 / 255), generators)

    assert adaptive(runner, nearest_mean, attack=Timid(4, 1))[checks.TWICE_THE_STEPS] is False


def test_a_defence_that_an_attack_leaves_changed_fails_at_a_budget_of_0(runner, nearest_mean):
    class Forgetful(Defence):
        calls = 0

        def change(self, tiles, generator):
            self.calls += 1
            return tiles.roll(self.calls, 0)

    found = adaptive(replace(runner, chunk=8), nearest_mean, Forgetful(), Adaptive(2, 1))
    assert found[checks.ZERO_BUDGET] is False


def test_a_model_without_a_gradient_is_caught(runner, nearest_mean):
    nearest_mean.register_forward_pre_hook(lambda _, inputs: (inputs[0] * 255).round() / 255)
    assert bare(runner, nearest_mean, "PGD", steps=2)[checks.LIVE_GRADIENTS] is False


def test_triage_says_when_only_its_search_without_gradients_worked(runner, nearest_mean):
    assert False not in bare(runner, nearest_mean, "Triage").values()
    elsewhere = replace(runner, job=replace(runner.job, progress=None), chunk=32)
    assert bare(elsewhere, with_reversed_gradient(nearest_mean), "Triage")[checks.GRADIENT_FREE] is False


def test_triage_fails_on_a_model_that_no_budget_moves(runner, nearest_mean):
    nearest_mean[1].bias.data[0] += 1e4
    assert bare(runner.first(9), nearest_mean, "Triage", effort=0.2)[checks.LARGE_BUDGET] is False


def test_an_attack_that_ignores_the_budget_is_caught(runner, nearest_mean):
    assert bare(runner, nearest_mean, "GN")[checks.KEPT_BUDGET] is False


def test_an_attack_that_changes_no_tile_is_caught(runner, nearest_mean):
    assert bare(runner, nearest_mean, "VANILA")[checks.CHANGED_TILES] is False


def test_a_warning_of_autoattack_is_a_failed_check(runner, nearest_mean):
    found = bare(runner.first(2), nearest_mean.append(torch.nn.Softmax(1)), "AutoAttack", Linf(0.3))
    assert found[checks.NO_WARNING] is False


@pytest.mark.parametrize(("lost", "passed"), [(0, True), (1, True), (2, False)])
def test_a_rival_attack_must_win_by_more_than_noise(runner, nearest_mean, lost, passed):
    @dataclass(frozen=True)
    class Idle(Adaptive):
        def __call__(self, target, tiles, *_):
            return Attacked(tiles)

    (trial,) = runner.attack("a", Idle(), BALL, runner.target(nearest_mean, "net"))
    assert checks.not_beaten("", trial, np.ones(16), 1.0 * (np.arange(16) >= lost), "").passed is passed
