"""Accuracy against the budget, from several budgets or from smallest flips, and the check that it does not rise."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, replace
from itertools import combinations

import numpy as np

from robustpath.analysis.accuracy import Scoring, budget_of, changed_no_tile, is_rounded
from robustpath.analysis.intervals import Estimate, difference_interval
from robustpath.config.base import NONE
from robustpath.evaluation.checks import FEWEST_TILES
from robustpath.evaluation.records import Check, Trial

CHECK_NAME = "Accuracy does not rise with the budget"


@dataclass(frozen=True, eq=False)
class Curve:
    """One attack on one pair. `points` has scores for each budget from 0 up, all on the same tiles."""

    attacks: list[Trial]
    points: dict[float, np.ndarray]
    flips: np.ndarray | None = None
    """Each tile's smallest flip, for a curve that was made from those."""

    @property
    def largest(self) -> Trial:
        return self.attacks[-1]

    @property
    def has_several_budgets(self) -> bool:
        return len(self.attacks) > 1 or self.flips is not None

    @property
    def median_flip(self) -> float | None:
        """The least budget that fools half of the tiles that were right. Infinite if none that was tried does."""
        if self.flips is None or not len(right := np.sort(self.flips[self.flips > 0])):
            return None
        return float(right[(len(right) - 1) // 2])

    def largest_rise(self) -> tuple[Estimate, float, float]:
        """By tile, since the question is whether the attack worked on these tiles, not what other slides would show."""
        rises = [
            (difference_interval(self.points[larger], self.points[smaller]), smaller, larger)
            for smaller, larger in combinations(self.points, 2)
        ]
        return max(rises, key=lambda rise: (rise[0].low > 0, rise[0].value))


def series_of(attacked: Iterable[Trial]) -> list[list[Trial]]:
    """Trials that differ only in the size of their budget, smallest first."""
    series = defaultdict(list)
    for trial in attacked:
        series[replace(trial.condition, eps=0.0), is_rounded(trial)].append(trial)
    return [sorted(trials, key=lambda trial: trial.condition.eps) for trials in series.values()]


def budget_curves(scoring: Scoring) -> list[Curve]:
    curves = []
    for attacks in series_of(trial for trial in scoring.attacked if not changed_no_tile(trial)):
        n, largest = min(map(len, attacks)), attacks[-1]
        points = {trial.condition.eps: scoring.scores(trial)[:n] for trial in attacks}
        has_flips = largest.is_white_box and "smallest_flip" in largest.measures
        if len(attacks) > 1 or not has_flips:
            curves.append(Curve(attacks, {0.0: scoring.clean_scores(largest)[:n]} | points))
        if has_flips:
            curves.append(_flip_curve(largest))
    return curves


def _flip_curve(trial: Trial) -> Curve:
    eps, flips = trial.condition.eps, trial.measures["smallest_flip"].astype(float)
    flips[np.isclose(flips, eps, rtol=1e-6, atol=0)] = eps  # they are stored in float32
    budgets = np.unique([0, *flips[np.isfinite(flips)], eps]).tolist()
    return Curve([trial], {budget: (flips > budget).astype(float) for budget in budgets}, flips)


def check_curves(curves: list[Curve]) -> tuple[list[Check], set[Trial]]:
    """A check for each classifier and attack with several budgets, and the trials of the curves that rise."""
    sweeps = defaultdict(list)
    for curve in curves:
        if len(curve.attacks) > 1:
            sweeps[f"{curve.largest.condition.attack} on {curve.largest.condition.classifier}"].append(curve)
    if curves and not sweeps:
        return [Check(CHECK_NAME, "every attack", None, "Not run: no attack was repeated at several budgets.")], set()
    checks: list[Check] = []
    failed: set[Trial] = set()
    for subject, members in sweeps.items():
        rises = [(curve, *curve.largest_rise()) for curve in members]
        failed.update(trial for curve, rise, _, _ in rises if rise.low > 0 for trial in curve.attacks)
        curve, rise, smaller, larger = max(rises, key=lambda entry: (entry[1].low > 0, entry[1].value))
        if rise.low <= 0 and (n := min(entry[1].n for entry in rises)) < FEWEST_TILES:
            checks.append(Check(CHECK_NAME, subject, None, f"Not run: it needs {FEWEST_TILES} tiles, and had {n}."))
        else:
            checks.append(Check(CHECK_NAME, subject, rise.low <= 0, _describe(curve, rise, smaller, larger)))
    return checks, failed


def _describe(curve: Curve, rise: Estimate, smaller: float, larger: float) -> str:
    if rise.value <= 0:
        return "It never rises."
    names = {0.0: "no attack"} | {trial.condition.eps: budget_of(trial) for trial in curve.attacks}
    defence = curve.largest.condition.defence
    return (
        f"The largest rise is {100 * rise.value:.1f} points on {rise.n} tiles, "
        f"{'undefended' if defence == NONE else f'behind {defence}'}, from {names[smaller]} to {names[larger]}: "
        f"{'more than chance explains' if rise.low > 0 else 'within its interval'}."
    )
