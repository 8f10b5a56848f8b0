"""How often a finding is missed, and how often one is raised falsely."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from robustpath.analysis.headline import WorstCase
from robustpath.analysis.intervals import Estimate, auroc_interval, balanced_interval
from robustpath.evaluation.decisions import positive_probability

METRICS = ("sensitivity", "specificity", "balanced_accuracy", "auroc")
NOT_AIMED = "no attack aimed at the finding"


@dataclass(frozen=True)
class Clinical:
    """`metrics` lacks those that the tiles cannot give. Under noise, the counts are means over the draws."""

    case: WorstCase
    metrics: dict[str, Estimate]
    missed: float
    positives: int
    false_alarms: float
    negatives: int
    doubt: str

    @property
    def by_tile(self) -> list[str]:
        """The metrics whose tiles come from too few groups for an interval by group."""
        sides = [name for name in METRICS[:2] if name in self.metrics and self.metrics[name].by == "tile"]
        return [name for name in self.metrics if name in sides or (sides and name not in METRICS[:2])]


def clinical(case: WorstCase) -> Clinical:
    scoring, evaluation = case.scoring, case.scoring.evaluation
    right, groups = case.finding_scores(), scoring.groups[: case.n]
    is_positive, metrics = evaluation.is_positive[evaluation.labels[: case.n]], scoring.rates(right)
    is_aimed = case.is_aimed_at_finding
    if len(metrics) == 2:
        metrics["balanced_accuracy"] = balanced_interval(right, is_positive, groups)
        if is_aimed and case.uses_whole_budget:
            metrics["auroc"] = auroc_interval(_most_misleading(case, is_positive), is_positive, groups)
    missed, false_alarms = 1 - right[is_positive], 1 - right[~is_positive]
    doubt = case.doubt or NOT_AIMED * (not is_aimed)
    return Clinical(case, metrics, missed.sum(), len(missed), false_alarms.sum(), len(false_alarms), doubt)


def clinical_rows(found: Iterable[Clinical]) -> Iterator[dict[str, Any]]:
    for each in found:
        case = each.case
        thresholds = case.scoring.evaluation.thresholds(case.classifier, case.defence)
        row = {key: getattr(each, key) for key in ("missed", "positives", "false_alarms", "negatives", "doubt")}
        for name, estimate in each.metrics.items():
            row |= {name: estimate.value, f"{name}_low": estimate.low, f"{name}_high": estimate.high}
        threshold = np.nan if thresholds is None or np.ptp(thresholds) else thresholds[0]
        yield case.columns | row | {"n": case.n, "threshold": threshold, "by_tile": " ".join(each.by_tile)}


def _most_misleading(case: WorstCase, is_positive: np.ndarray) -> np.ndarray:
    """Each tile's positive probability on the first draw, under the attack that takes it furthest from the truth."""
    towards_truth = np.where(is_positive, 1, -1)
    lowest = np.full(case.n, np.inf)
    for trial in case.attacks:
        found = positive_probability(trial.probabilities[0, : case.n], case.scoring.evaluation.is_positive)
        np.minimum(lowest[: len(found)], found * towards_truth[: len(found)], out=lowest[: len(found)])
    return lowest * towards_truth
