"""Sanity checks on an attack, after Carlini et al. (2019), "On Evaluating Adversarial Robustness".

A `correct` array holds, for each tile, the share of noise draws classified correctly.
"""

import numpy as np

from robustpath.config.base import NONE
from robustpath.evaluation.records import Check, Trial

FEWEST_TILES = 8  # on fewer, finding no fault shows nothing
# A rival attack must win by more than this to count: scores on a few tiles and draws are noisy.
NOISE_ALLOWANCE = 0.05
SQUARE_ALLOWANCE = 0.002  # AutoAttack's own
ABOUT_ZERO = 0.1

CHANGED_TILES = "The attack changed tiles"
LIVE_GRADIENTS = "Gradients are finite and non-zero"
KEPT_BUDGET = "The attack kept to its budget"
NO_WARNING = "AutoAttack raised no warning"
ZERO_BUDGET = "A budget of 0 gives clean accuracy"
LARGE_BUDGET = "A large budget leaves about 0"
TWICE_THE_STEPS = "Twice the steps change little"
GRADIENT_FREE = "A gradient-free attack does no better"
BARE_CLASSIFIER = "Knowing the defence is no handicap"
CERTIFICATES_HOLD = "No attack breaks a certificate"

# For each mask that an attack may give: its check, the share of tiles that may be marked, and what a mark means.
_MASKS = {
    "dead_gradient": (LIVE_GRADIENTS, 0, "had a zero or non-finite gradient while classified correctly"),
    "pulled_back": (KEPT_BUDGET, 0, "had to be pulled back inside the budget, which weakens an attack"),
    "needed_no_gradient": (GRADIENT_FREE, SQUARE_ALLOWANCE, "withstood the gradients, but not a search without them"),
}


def verdict(name: str, trial: Trial, is_faulty: bool, tiles: int, detail: str) -> Check:
    assert trial.attack
    condition = trial.condition
    behind = "" if condition.defence == NONE else f" behind {condition.defence}"
    subject = f"{condition.classifier}{behind}, {condition.attack} at {trial.attack.budget}"
    return verdict_on(name, subject, is_faulty, tiles, detail)


def verdict_on(name: str, subject: str, is_faulty: bool, tiles: int, detail: str) -> Check:
    """A fault counts on any number of tiles. Its absence counts only on enough of them."""
    if is_faulty or tiles >= FEWEST_TILES:
        return Check(name, subject, not is_faulty, detail)
    return Check(name, subject, None, f"Not run: it needs {FEWEST_TILES} tiles, and had {tiles}.")


def of_attack(trial: Trial, labels: np.ndarray, warnings: np.ndarray | None) -> list[Check]:
    """From what the attack itself reported."""
    if not trial.condition.eps:
        return []
    count, found = len(trial), []
    if "unchanged" in trial.measures:
        changed, right = int((~trial.measures["unchanged"]).sum()), int((trial.share_naming(labels) > 0).sum())
        detail = f"It changed {changed} of {count} tiles."
        # Where every tile was wrong already, an attack has nothing to do.
        found.append(verdict(CHANGED_TILES, trial, right > 0 and not changed, count if changed else right, detail))
    for key, (name, allowance, meaning) in _MASKS.items():
        if (marked := trial.measures.get(key)) is not None:
            detail = f"{marked.sum()} of {count} tiles {meaning}."
            found.append(verdict(name, trial, bool(marked.mean() > allowance), count, detail))
    if warnings is not None:
        detail = " ".join(sorted(set(warnings))) or "It raised none."
        found.append(verdict(NO_WARNING, trial, len(warnings) > 0, count, detail))
    return found


def equals_clean(trial: Trial, clean: np.ndarray, unattacked: np.ndarray) -> Check:
    detail = f"{unattacked.mean():.1%} against {clean.mean():.1%} clean, on {len(clean)} tiles."
    return verdict(ZERO_BUDGET, trial, bool((clean != unattacked).any()), len(clean), detail)


def falls_to_zero(trial: Trial, correct: np.ndarray, large: np.ndarray, budget: str) -> Check:
    detail = f"{correct.mean():.1%} falls to {large.mean():.1%} at {budget}, on {len(large)} tiles."
    return verdict(LARGE_BUDGET, trial, bool(large.mean() > ABOUT_ZERO), len(large), detail)


def not_beaten(name: str, trial: Trial, correct: np.ndarray, rival: np.ndarray, rival_name: str) -> Check:
    """Fails if the rival leaves clearly less accuracy. One tile alone is never clear."""
    allowance = max(NOISE_ALLOWANCE, 1 / len(rival))
    detail = f"The attack leaves {correct.mean():.1%} and {rival_name} {rival.mean():.1%}, on {len(rival)} tiles."
    return verdict(name, trial, bool(correct.mean() - rival.mean() > allowance + 1e-9), len(rival), detail)
