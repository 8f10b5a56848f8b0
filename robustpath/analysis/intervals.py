"""95% intervals for a mean of per-tile scores, a paired difference of two, balanced accuracy and AUROC."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd
from scipy.special import ndtri, stdtrit

MIN_GROUPS = 5
UPPER_QUANTILE = 0.975
UNGROUPED = -1
# Near 0% or 100% few groups show how alike their tiles are, so this correlation counts as two more groups.
ASSUMED_CORRELATION, ASSUMED_GROUPS = 0.2, 2


@dataclass(frozen=True)
class Estimate:
    value: float
    low: float
    high: float
    n: int
    by: Literal["group", "tile"]

    def columns(self, name: str = "accuracy") -> dict[str, float | str]:
        return {"n": self.n, name: self.value, "ci_low": self.low, "ci_high": self.high, "interval": self.by}


def group_codes(groups: pd.Series) -> np.ndarray:
    """Whole numbers for the names of slides or patients, and UNGROUPED for an empty one."""
    return pd.factorize(groups.mask(groups == ""))[0]


def accuracy_interval(scores: np.ndarray, groups: np.ndarray | None = None) -> Estimate:
    """Wilson's interval for scores in [0, 1]. By group, it counts the tiles as fewer where a group's tiles agree."""
    n, mean, members = len(scores), float(scores.mean()), _members(groups)
    return _wilson(mean, n if members is None else n / _design_effect(scores, members, mean * (1 - mean)), n, members)


def difference_interval(first: np.ndarray, second: np.ndarray, groups: np.ndarray | None = None) -> Estimate:
    """First minus second on the same tiles. One imagined win and one loss keep it wide where the two always agree."""
    differences, members = first - second, _members(groups)
    mean, padded = float(differences.mean()), np.append(differences, [-1, 1])
    variance = max(padded.var() / len(padded), 0 if members is None else _jackknife_variance(differences, members))
    centre, half = padded.mean(), _quantile(members) * variance**0.5
    low, high = np.clip([min(centre - half, mean), max(centre + half, mean)], -1, 1).tolist()
    return Estimate(mean, low, high, len(differences), "tile" if members is None else "group")


def balanced_interval(scores: np.ndarray, is_positive: np.ndarray, groups: np.ndarray | None = None) -> Estimate:
    """The mean of the scores' means on the positive and on the other tiles."""
    mean = float(scores[is_positive].mean() + scores[~is_positive].mean()) / 2
    return _two_sample(mean, scores, is_positive, groups, 1 / 2)


def auroc_interval(values: np.ndarray, is_positive: np.ndarray, groups: np.ndarray | None = None) -> Estimate:
    """From each tile's share of the other side that it is ranked rightly against (DeLong et al., 1988)."""
    shares = np.empty(len(values))
    for side, sign in ((is_positive, 1), (~is_positive, -1)):
        own, others = sign * values[side], np.sort(sign * values[~side])
        shares[side] = (others.searchsorted(own, "left") + others.searchsorted(own, "right")) / 2 / len(others)
    return _two_sample(float(shares[is_positive].mean()), shares, is_positive, groups, 1)


def _two_sample(
    value: float, scores: np.ndarray, is_positive: np.ndarray, groups: np.ndarray | None, weight: float
) -> Estimate:
    """For a figure that errs by `weight` times the sum of the errors of the scores' means on the two sides.

    Each side has its own interval, and the two are joined by their squared widths (Zou and Donner, 2008) and by how
    alike the two sides of one group are.
    """
    sides, members = (is_positive, ~is_positive), _members(groups)
    own = [_mean_interval(scores[at], None if groups is None else groups[at], weight == 1) for at in sides]
    alike = 0.0
    if members is not None:
        sums = [np.bincount(members, at * (scores - each.value)) for at, each in zip(sides, own, strict=True)]
        alike = max(0.0, float(sums[0] @ sums[1] / (np.linalg.norm(sums, axis=1).prod() or 1)))

    def joined(first: float, second: float) -> float:
        return weight * (first**2 + second**2 + 2 * alike * first * second) ** 0.5

    low = value - joined(*(each.value - each.low for each in own))
    high = value + joined(*(each.high - each.value for each in own))
    return Estimate(value, max(low, 0), min(high, 1), len(scores), "tile" if members is None else "group")


def _mean_interval(scores: np.ndarray, groups: np.ndarray | None, are_graded: bool) -> Estimate:
    """Scores that lie between 0 and 1 vary less than right or wrong ones, which `accuracy_interval` assumes."""
    mean, members = float(scores.mean()), _members(groups)
    if not are_graded or not 0 < mean < 1:
        return accuracy_interval(scores, groups)
    padded = np.append(scores, [0, 1]).var()  # few tiles may all happen to agree
    effect = 1 if members is None else _design_effect(scores, members, padded)
    return _wilson(mean, len(scores) * max(1, mean * (1 - mean) / padded) / effect, len(scores), members)


def _wilson(mean: float, effective: float, n: int, members: np.ndarray | None) -> Estimate:
    pull = _quantile(members) ** 2 / effective
    centre = (mean + pull / 2) / (1 + pull)
    half = (pull * mean * (1 - mean) + pull**2 / 4) ** 0.5 / (1 + pull)
    low, high = np.clip([min(centre - half, mean), max(centre + half, mean)], 0, 1).tolist()
    return Estimate(mean, low, high, n, "tile" if members is None else "group")


def _members(groups: np.ndarray | None) -> np.ndarray | None:
    """Groups numbered from 0, an ungrouped tile being one of its own. None where there are too few."""
    if groups is None or np.count_nonzero(np.bincount(groups[groups != UNGROUPED])) < MIN_GROUPS:
        return None
    return pd.factorize(np.where(groups == UNGROUPED, -1 - np.arange(len(groups)), groups))[0]


def _quantile(members: np.ndarray | None) -> float:
    """The normal's by tile. By group it is Student's, with fewer degrees of freedom where a few groups dominate."""
    if members is None:
        return float(ndtri(UPPER_QUANTILE))
    sizes = np.bincount(members)
    return float(stdtrit(min(len(sizes) - 1, len(members) ** 2 / (sizes @ sizes)), UPPER_QUANTILE))


def _jackknife_variance(values: np.ndarray, members: np.ndarray) -> float:
    sizes = np.bincount(members)
    without_each = (values.sum() - np.bincount(members, values)) / (len(values) - sizes)
    return float((len(sizes) - 1) * without_each.var())


def _design_effect(scores: np.ndarray, members: np.ndarray, variance: float) -> float:
    """How many tiles are worth one independent tile of that variance; never below 1."""
    n, sizes = len(scores), np.bincount(members)
    informative = min(np.count_nonzero(np.bincount(members, side)) for side in (scores, 1 - scores))
    observed = _jackknife_variance(scores, members) * n / variance if informative else 1
    assumed = 1 + ASSUMED_CORRELATION * (sizes @ sizes / n - 1)
    blended = (informative * observed + ASSUMED_GROUPS * assumed) / (informative + ASSUMED_GROUPS)
    return float(max(1, observed, blended))
