"""95% intervals for a mean of per-tile scores, and for a paired difference of two."""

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
    effective = n if members is None else n / _design_effect(scores, members)
    pull = _quantile(members) ** 2 / effective
    centre = (mean + pull / 2) / (1 + pull)
    half = (pull * mean * (1 - mean) + pull**2 / 4) ** 0.5 / (1 + pull)
    low, high = np.clip([min(centre - half, mean), max(centre + half, mean)], 0, 1).tolist()
    return Estimate(mean, low, high, n, "tile" if members is None else "group")


def difference_interval(first: np.ndarray, second: np.ndarray, groups: np.ndarray | None = None) -> Estimate:
    """First minus second on the same tiles. One imagined win and one loss keep it wide where the two always agree."""
    differences, members = first - second, _members(groups)
    mean, padded = float(differences.mean()), np.append(differences, [-1, 1])
    variance = max(padded.var() / len(padded), 0 if members is None else _jackknife_variance(differences, members))
    centre, half = padded.mean(), _quantile(members) * variance**0.5
    low, high = np.clip([min(centre - half, mean), max(centre + half, mean)], -1, 1).tolist()
    return Estimate(mean, low, high, len(differences), "tile" if members is None else "group")


def _members(groups: np.ndarray | None) -> np.ndarray | None:
    """Groups numbered from 0, an ungrouped tile being one of its own. None where there are too few."""
    if groups is None or len(np.unique(groups[groups != UNGROUPED])) < MIN_GROUPS:
        return None
    each_alone = -1 - np.arange(len(groups))
    return np.unique(np.where(groups == UNGROUPED, each_alone, groups), return_inverse=True)[1]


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


def _design_effect(scores: np.ndarray, members: np.ndarray) -> float:
    """How many tiles are worth one independent tile; never below 1."""
    n, mean, sizes = len(scores), scores.mean(), np.bincount(members)
    informative = min(np.count_nonzero(np.bincount(members, side)) for side in (scores, 1 - scores))
    observed = _jackknife_variance(scores, members) * n / (mean * (1 - mean)) if informative else 1
    assumed = 1 + ASSUMED_CORRELATION * (sizes @ sizes / n - 1)
    blended = (informative * observed + ASSUMED_GROUPS * assumed) / (informative + ASSUMED_GROUPS)
    return float(max(1, observed, blended))
