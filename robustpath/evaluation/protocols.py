"""Which targets an attack is aimed at and scored on, and the checks that attack again."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from robustpath.attacks.adaptive import Adaptive
from robustpath.attacks.base import Attack
from robustpath.attacks.square import SquareSearch
from robustpath.attacks.target import Target
from robustpath.attacks.triage import Triage
from robustpath.evaluation import checks
from robustpath.evaluation.records import Check, Trial
from robustpath.evaluation.runner import Runner
from robustpath.perturbations.ball import Ball
from robustpath.perturbations.base import Perturbation

CHECK_TILES = 16
LARGE_GREY_LEVELS = 64
SQUARE_QUERIES_PER_STEP = 10


def attack_classifier(
    runner: Runner,
    name: str,
    attack: Attack[Any],
    perturbation: Perturbation,
    bare: Target,
    defended: Sequence[Target] = (),
    *,
    is_shared: bool = False,
    control_for: str = "",
) -> list[Trial]:
    """The SAWR paper's protocol: the attacker sees the classifier alone, and defences get the tiles afterwards.

    `is_shared` says that defences will be scored on the tiles later.
    """
    if (defended or is_shared) and (transferable := attack.for_transfer()):
        trials = runner.attack(
            name, transferable, perturbation, bare, [bare, *defended], shared=True, control_for=control_for
        )
    else:
        trials = runner.attack(name, attack, perturbation, bare)
    trials[0].checks.extend(_check_survivors(runner, trials[0], attack, perturbation, bare))
    return trials


def attack_adaptively(
    runner: Runner,
    name: str,
    attack: Attack[Any],
    perturbation: Perturbation,
    target: Target,
    control: Trial | None = None,
) -> Trial:
    """The attacker knows the defence. `control` is the same attack aimed at the classifier alone."""
    (trial,) = runner.attack(name, attack, perturbation, target, threat="adaptive")
    if control is not None and perturbation.eps and not attack.is_targeted:
        ours, theirs = (each.share_naming(runner.tiles.labels) for each in (trial, control))
        rival = "the same attack on the bare classifier"
        trial.checks.append(checks.not_beaten(checks.BARE_CLASSIFIER, trial, ours, theirs, rival))
    trial.checks.extend(_check_survivors(runner, trial, attack, perturbation, target))
    return trial


def attack_finding(
    runner: Runner, attack: Attack[Any], perturbation: Perturbation, target: Target, suffix: str = "", **facts: Any
) -> list[Trial]:
    """An attack on the class may leave the finding right, which would flatter sensitivity, specificity and AUROC."""
    whole = attack.with_whole_budget()
    is_covered = not (runner.finding.differs_from_class or whole.stops_early)
    if is_covered or attack.is_targeted or not (perturbation.eps and runner.finding.is_positive.any()):
        return []
    whole = Triage(whole_budget=True) if whole.stops_early else whole
    name = f"{whole.label}-finding{suffix}" + "-unrounded" * (not perturbation.rounded)
    return runner.attack(name, whole, perturbation, target, at_finding=True, **facts)


def check_by_attacking_again(few: Runner, trial: Trial, attack: Adaptive, ball: Ball, target: Target) -> list[Check]:
    """On the first few tiles, under the noise on which the trial was scored."""
    if len(few.tiles) < 2:
        names = (checks.ZERO_BUDGET, checks.LARGE_BUDGET, checks.TWICE_THE_STEPS, checks.GRADIENT_FREE)
        return [checks.verdict(name, trial, False, len(few.tiles), "") for name in names]
    correct = trial.share_naming(few.tiles.labels)
    zero = _left_by(few, "no budget", replace(attack, steps=2, draws=1), replace(ball, eps=0), target)
    longer = replace(attack, steps=2 * attack.steps)
    square = SquareSearch(SQUARE_QUERIES_PER_STEP * attack.steps)
    return [
        checks.equals_clean(trial, few.clean([target])[0].share_naming(few.tiles.labels), zero),
        _check_large_budget(few, trial, replace(attack, draws=min(attack.draws, 2)), ball, target),
        *(
            checks.not_beaten(name, trial, correct, _left_by(few, title, rival, ball, target), title)
            for name, rival, title in (
                (checks.TWICE_THE_STEPS, longer, f"{longer.steps} steps"),
                (checks.GRADIENT_FREE, square, f"Square with {square.queries} queries"),
            )
        ),
    ]


def _check_survivors(
    runner: Runner, trial: Trial, attack: Attack[Any], perturbation: Perturbation, target: Target
) -> list[Check]:
    """An attack that sets a headline must be able to fool the tiles that it left, given budget enough."""
    few = runner.first(CHECK_TILES)
    is_due = attack.sets_headline and perturbation.eps and trial.share_naming(runner.tiles.labels).any()
    if not (is_due and isinstance(perturbation, Ball)):
        return []
    return [_check_large_budget(few, trial, attack, perturbation, target)]


def _check_large_budget(few: Runner, trial: Trial, attack: Attack[Any], ball: Ball, target: Target) -> Check:
    large = LARGE_GREY_LEVELS / 255 * target.sample[0].numel() ** (1 / ball.order)
    title = f"check of {trial.condition.attack}"
    left = _left_by(few, title, attack, replace(ball, eps=max(large, ball.eps)), target)
    correct = trial.share_naming(few.tiles.labels)
    return checks.falls_to_zero(trial, correct, left, f"{LARGE_GREY_LEVELS} grey levels a pixel")


def _left_by(runner: Runner, title: str, attack: Attack[Any], ball: Ball, target: Target) -> np.ndarray:
    return runner.attack(title, attack, ball, target)[0].share_naming(runner.tiles.labels)
