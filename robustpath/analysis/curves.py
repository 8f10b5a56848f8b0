"""Accuracy against the budget, and the check that it does not rise."""

from collections import defaultdict
from dataclasses import dataclass, replace
from itertools import combinations

import numpy as np

from robustpath.analysis.accuracy import Outcome, Outcomes
from robustpath.analysis.intervals import Estimate, difference_interval
from robustpath.config.base import NONE
from robustpath.evaluation.records import BudgetKey, Condition
from robustpath.evaluation.results import Check

CHECK_NAME = "Accuracy does not rise with the budget"


@dataclass(frozen=True, eq=False)
class Curve:
    """One attack on one pair. `points` has scores for each budget from 0 up, all on the same tiles."""

    condition: Condition
    attacks: list[Outcome]
    points: dict[float, np.ndarray]

    @property
    def is_sweep(self) -> bool:
        return len(self.attacks) > 1

    def largest_rise(self) -> tuple[Estimate, float, float]:
        """By tile, since the question is whether the attack worked on these tiles, not what other slides would show."""
        rises = [
            (difference_interval(self.points[larger], self.points[smaller]), smaller, larger)
            for smaller, larger in combinations(self.points, 2)
        ]
        return max(rises, key=lambda rise: (rise[0].low > 0, rise[0].value))


def budget_curves(outcomes: Outcomes) -> list[Curve]:
    series = defaultdict(list)
    for outcome in outcomes.attacked():
        series[replace(outcome.condition, eps=0.0)].append(outcome)
    curves = []
    for condition, attacks in series.items():
        n = min(attack.n for attack in attacks)
        by_budget = {0.0: outcomes.clean(condition.classifier, condition.defence)}
        by_budget |= {attack.condition.eps: attack for attack in attacks}
        curves.append(Curve(condition, attacks, {eps: by_budget[eps].scores["mean"][:n] for eps in sorted(by_budget)}))
    return curves


def check_curves(curves: list[Curve]) -> tuple[list[Check], set[Condition]]:
    """A check for each classifier and attack with several budgets, and the conditions of the curves that rise."""
    sweeps = defaultdict(list)
    for curve in curves:
        if curve.is_sweep:
            sweeps[f"{curve.condition.attack} on {curve.condition.classifier}"].append(curve)
    if curves and not sweeps:
        return [Check(CHECK_NAME, "every attack", None, "No attack lists several budgets under eps.")], set()
    checks: list[Check] = []
    failed: set[Condition] = set()
    for subject, members in sweeps.items():
        rises = [(curve, *curve.largest_rise()) for curve in members]
        failed.update(attack.condition for curve, rise, _, _ in rises if rise.low > 0 for attack in curve.attacks)
        curve, rise, smaller, larger = max(rises, key=lambda entry: (entry[1].low > 0, entry[1].value))
        checks.append(Check(CHECK_NAME, subject, rise.low <= 0, _describe(curve.condition, rise, smaller, larger)))
    return checks, failed


def _describe(condition: Condition, rise: Estimate, smaller: float, larger: float) -> str:
    if rise.value <= 0:
        return "It never rises."
    where = "undefended" if condition.defence == NONE else f"behind {condition.defence}"
    return (
        f"The largest rise is {100 * rise.value:.1f} points on {rise.n} tiles, {where}, from "
        f"{BudgetKey.of(condition.norm, smaller)} to {BudgetKey.of(condition.norm, larger)}: "
        f"{'more than chance explains' if rise.low > 0 else 'within its interval'}."
    )
