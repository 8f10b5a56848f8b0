"""Sanity checks on an evaluation, after Carlini et al. (2019), "On Evaluating Adversarial Robustness".

A `correct` array holds, for each tile, the share of noise draws classified correctly.
"""

import numpy as np

from robustpath.config.base import NONE
from robustpath.evaluation.records import BudgetKey, Condition
from robustpath.evaluation.results import Check

# A rival attack must win by more than this to count: scores on a few tiles and draws are noisy.
NOISE_ALLOWANCE = 0.05
SQUARE_ALLOWANCE = 0.002  # AutoAttack's own
ABOUT_ZERO = 0.1

ZERO_BUDGET = "A budget of 0 gives clean accuracy"
LARGE_BUDGET = "A large budget leaves about 0"
TWICE_THE_STEPS = "Twice the steps change little"
GRADIENT_FREE = "A gradient-free attack does no better"
BARE_CLASSIFIER = "Knowing the defence is no handicap"


def subject_of(condition: Condition) -> str:
    behind = "" if condition.defence == NONE else f" behind {condition.defence}"
    return f"{condition.classifier}{behind}, {condition.attack} at {BudgetKey.of(condition.norm, condition.eps)}"


def gradients_are_alive(subject: str, dead: np.ndarray) -> Check:
    detail = f"{dead.sum()} of {len(dead)} tiles had a zero or non-finite gradient while classified correctly."
    return Check("Gradients are finite and non-zero", subject, not dead.any(), detail)


def kept_the_budget(subject: str, outside: np.ndarray) -> Check:
    detail = f"{outside.sum()} of {len(outside)} tiles had to be pulled back inside it, which weakens an attack."
    return Check("The attack kept to its budget", subject, not outside.any(), detail)


def square_adds_nothing(subject: str, broken: np.ndarray) -> Check:
    detail = f"Square broke {broken.sum()} of {len(broken)} tiles after every gradient attack had failed on them."
    return Check(GRADIENT_FREE, subject, bool(broken.mean() <= SQUARE_ALLOWANCE), detail)


def autoattack_is_quiet(subject: str, warnings: list[str]) -> Check:
    return Check("AutoAttack raised no warning", subject, not warnings, " ".join(warnings) or "It raised none.")


def equals_clean(subject: str, clean: np.ndarray, unattacked: np.ndarray) -> Check:
    detail = f"{unattacked.mean():.1%} against {clean.mean():.1%} clean, on {len(clean)} tiles."
    return Check(ZERO_BUDGET, subject, bool((clean == unattacked).all()), detail)


def falls_to_zero(subject: str, correct: np.ndarray, large: np.ndarray, budget: str) -> Check:
    detail = f"{correct.mean():.1%} falls to {large.mean():.1%} at {budget}, on {len(large)} tiles."
    return Check(LARGE_BUDGET, subject, bool(large.mean() <= ABOUT_ZERO), detail)


def not_beaten(name: str, subject: str, correct: np.ndarray, rival: np.ndarray, rival_name: str) -> Check:
    """Fails if the rival leaves clearly less accuracy. One tile alone is never clear."""
    allowance = max(NOISE_ALLOWANCE, 1 / len(rival))
    detail = f"The attack leaves {correct.mean():.1%} and {rival_name} {rival.mean():.1%}, on {len(rival)} tiles."
    return Check(name, subject, bool(correct.mean() - rival.mean() <= allowance + 1e-9), detail)


def not_run(name: str, subject: str) -> Check:
    return Check(name, subject, None, "Not run: check_tiles is 0.")
