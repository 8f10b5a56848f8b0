"""An evaluation's trials as per-tile scores, and scores as accuracies with intervals."""

from dataclasses import asdict, replace
from functools import cached_property
from typing import Any

import numpy as np

from robustpath.analysis.intervals import Estimate, accuracy_interval, difference_interval, group_codes
from robustpath.config.base import NONE
from robustpath.data.tileset import has_one_label
from robustpath.evaluation.records import Condition, Evaluation, Trial

RULES = ("mean", "vote", "worst")
FAILED_CHECK, ONE_CLASS = "a sanity check failed", "it names one class for every clean tile"
Pair = tuple[str, str]
"""A classifier and a defence."""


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
    is_attack = trial.attack and not trial.attack.lab_change and trial.condition.eps > 0
    return bool(is_attack and "unchanged" in trial.measures and trial.measures["unchanged"].all())


def condition_columns(trial: Trial) -> dict[str, Any]:
    return {**asdict(trial.condition), "rounded": is_rounded(trial)}


class Scoring:
    """Each trial covers a prefix of the evaluation's tiles, so any two share the shorter one's."""

    def __init__(self, evaluation: Evaluation) -> None:
        self.evaluation = evaluation
        self.attacked = [trial for trial in evaluation.trials if trial.attack]
        self.groups = group_codes(evaluation.tiles["group"])
        self.group_count = int(self.groups.max()) + 1
        self.is_positive = evaluation.is_positive
        self._trials = {(trial.condition, budget_of(trial)): trial for trial in evaluation.trials}
        self._shares: dict[tuple[Trial, bool], np.ndarray] = {}

    @cached_property
    def group_names(self) -> np.ndarray:
        """By the numbers in `groups`."""
        return self.evaluation.tiles["group"][self.groups >= 0].unique().astype(object)

    @cached_property
    def group_labels(self) -> np.ndarray:
        """The label that all of a group's tiles have, or nothing."""
        tiles = self.evaluation.tiles
        labels = tiles.groupby("group")["label"].first()[self.group_names]
        return np.where(has_one_label(tiles)[self.group_names], labels, "")

    @cached_property
    def commonest(self) -> tuple[str, float]:
        """The class with the most tiles, and its share."""
        counts = np.bincount(self.evaluation.labels)
        return self.evaluation.about.classes[counts.argmax()], counts.max() / counts.sum()

    def only_class(self, predictions: np.ndarray) -> str | None:
        """The one class named for all clean tiles or, since each fold has a model of its own, for those of a fold."""
        tiles = self.evaluation.tiles.iloc[: len(predictions)]
        for rows in tiles.groupby("fold").indices.values() if "fold" in tiles else [slice(len(tiles))]:
            if np.ptp(self.evaluation.labels[rows]) and not np.ptp(named := predictions[rows]):
                return self.evaluation.about.classes[named[0]]
        return None

    @staticmethod
    def pair_of(trial: Trial) -> Pair:
        return trial.condition.classifier, trial.condition.defence

    def clean(self, classifier: str, defence: str = NONE) -> Trial:
        return self._trials[Condition(classifier, defence), NONE]

    def behind(self, defence: str, trial: Trial) -> Trial | None:
        """The same tiles and classifier, with this defence."""
        return self._trials.get((replace(trial.condition, defence=defence), budget_of(trial)))

    def defences_of(self, classifier: str) -> list[str]:
        return [name for name in self.evaluation.defences if (Condition(classifier, name), NONE) in self._trials]

    def scores(self, trial: Trial, rule: str = "mean", by_finding: bool = False) -> np.ndarray:
        """Every tile's score in [0, 1]. `by_finding` asks only whether the class named is positive or not."""
        labels = self.evaluation.labels[: len(trial)]
        if rule == "vote" and not by_finding:
            return (trial.predictions == labels).astype(float)
        if (key := (trial, by_finding)) not in self._shares:
            self._shares[key] = (
                (self.is_positive[self.evaluation.decisions(trial)] == self.is_positive[labels]).mean(0)
                if by_finding
                else trial.share_naming(labels)
            )
        share = self._shares[key]
        return share if rule == "mean" else (share > 0.5 if rule == "vote" else share == 1).astype(float)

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
        labels, groups = self.evaluation.labels[: len(scores)], self.groups[: len(scores)]
        masks = {name: labels == label for label, name in enumerate(self.evaluation.about.classes)}
        return {name: accuracy_interval(scores[at], groups[at]) for name, at in sorted(masks.items()) if at.any()}
