"""An evaluation's trials as per-tile scores, and scores as accuracies with intervals."""

from dataclasses import asdict, replace
from typing import Any

import numpy as np
import pandas as pd

from robustpath.analysis.intervals import Estimate, accuracy_interval, difference_interval, group_codes
from robustpath.config.base import NONE
from robustpath.evaluation.records import Condition, Evaluation, Trial

RULES = ("mean", "vote", "worst")


def budget_of(trial: Trial) -> str:
    return trial.attack.budget if trial.attack else NONE


def is_rounded(trial: Trial) -> bool:
    return trial.attack is None or trial.attack.rounded


def is_targeted(trial: Trial) -> bool:
    return "target" in trial.measures


def is_classifier_only(trial: Trial) -> bool:
    """Whether the attack was aimed at the classifier that was scored, with no thought of a defence."""
    condition = trial.condition
    return bool(trial.attack and condition.threat == "classifier" and trial.attack.aimed_at[0] == condition.classifier)


def changed_no_tile(trial: Trial) -> bool:
    """What such an attack leaves is the clean accuracy, and must never pass for robust accuracy."""
    return trial.condition.eps > 0 and "unchanged" in trial.measures and bool(trial.measures["unchanged"].all())


def condition_columns(trial: Trial) -> dict[str, Any]:
    return {**asdict(trial.condition), "rounded": is_rounded(trial)}


class Scoring:
    """Each trial covers a prefix of the evaluation's tiles, so any two share the shorter one's."""

    def __init__(self, evaluation: Evaluation) -> None:
        self.evaluation = evaluation
        self.attacked = [trial for trial in evaluation.trials if trial.attack]
        self.groups = group_codes(evaluation.tiles["group"])
        self.group_count = int(self.groups.max()) + 1
        self.is_positive = np.isin(evaluation.about.classes, evaluation.positive)
        self._trials = {(trial.condition, budget_of(trial)): trial for trial in evaluation.trials}

    def clean(self, classifier: str, defence: str = NONE) -> Trial:
        return self._trials[Condition(classifier, defence), NONE]

    def behind(self, defence: str, trial: Trial) -> Trial | None:
        """The same tiles and classifier, with this defence."""
        return self._trials.get((replace(trial.condition, defence=defence), budget_of(trial)))

    def defences_of(self, classifier: str) -> list[str]:
        return [name for name in self.evaluation.defences if (Condition(classifier, name), NONE) in self._trials]

    def scores(self, trial: Trial, rule: str = "mean", by_finding: bool = False) -> np.ndarray:
        """Every tile's score in [0, 1]. `by_finding` asks only whether the class named is positive or not."""
        kinds = self.is_positive if by_finding else np.arange(len(self.is_positive))
        is_right = kinds[self.evaluation.labels[: len(trial)], None] == kinds
        if rule == "vote":
            return is_right[np.arange(len(trial)), trial.predictions].astype(float)
        share = (trial.votes * is_right).sum(1) / len(trial.probabilities)
        return share if rule == "mean" else (share == 1).astype(float)

    def clean_scores(self, trial: Trial, rule: str = "mean") -> np.ndarray:
        """Of the same classifier, defence and tiles, without the attack."""
        return self.scores(self.clean(trial.condition.classifier, trial.condition.defence), rule)[: len(trial)]

    def accuracy(self, scores: np.ndarray | Trial) -> Estimate:
        values = self.scores(scores) if isinstance(scores, Trial) else scores
        return accuracy_interval(values, self.groups[: len(values)])

    def difference(self, first: np.ndarray, second: np.ndarray) -> Estimate:
        n = min(len(first), len(second))
        return difference_interval(first[:n], second[:n], self.groups[:n])

    def rates(self, by_finding: np.ndarray) -> dict[str, Estimate]:
        """Sensitivity and specificity, each only if positive classes are named and there are tiles for it."""
        is_positive, groups = (
            self.is_positive[self.evaluation.labels[: len(by_finding)]],
            self.groups[: len(by_finding)],
        )
        sides = {"sensitivity": is_positive, "specificity": ~is_positive} if self.evaluation.positive else {}
        return {name: accuracy_interval(by_finding[at], groups[at]) for name, at in sides.items() if at.any()}

    def class_accuracies(self, scores: np.ndarray) -> dict[str, Estimate]:
        """Only the classes that these tiles have."""
        codes, names = pd.factorize(self.evaluation.tiles["label"].to_numpy()[: len(scores)], sort=True)
        groups = self.groups[: len(scores)]
        return {name: accuracy_interval(scores[codes == i], groups[codes == i]) for i, name in enumerate(names)}
