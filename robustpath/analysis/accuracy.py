"""Per-tile records as scores, and the accuracy of every condition."""

from collections.abc import Collection, Iterator
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from robustpath.analysis.intervals import Estimate, accuracy_interval, difference_interval, group_codes
from robustpath.config.base import NONE
from robustpath.errors import UserError
from robustpath.evaluation.records import CONDITION, BudgetKey, Condition

RULES = ("mean", "vote", "worst")


@dataclass(frozen=True, eq=False)
class Outcome:
    """The records of one condition, on a prefix of the evaluation order."""

    condition: Condition
    records: pd.DataFrame

    @cached_property
    def n(self) -> int:
        return len(self.records)

    @cached_property
    def budget(self) -> BudgetKey:
        return BudgetKey.of(self.condition.norm, self.condition.eps)

    @cached_property
    def targeted(self) -> bool:
        return bool((self.records["target"] != "").any())

    @property
    def is_white_box(self) -> bool:
        """Whether the attacker saw everything that the tile then went through."""
        return self.condition.threat == "adaptive" or self.condition.defence == NONE

    @cached_property
    def scores(self) -> dict[str, np.ndarray]:
        """For each rule, every tile's score in [0, 1]."""
        share = self.records["correct_draws"].to_numpy() / self.records["draws"].to_numpy()
        vote = (self.records["prediction"] == self.records["label"]).to_numpy()
        return {"mean": share, "vote": vote.astype(float), "worst": (share == 1).astype(float)}

    @property
    def target_scores(self) -> np.ndarray:
        return self.records["target_draws"].to_numpy() / self.records["draws"].to_numpy()


class Outcomes:
    """All conditions of a run. Each covers a prefix of `tiles`, so any two share the shorter one's tiles."""

    def __init__(self, predictions: pd.DataFrame, tiles: pd.DataFrame) -> None:
        self.tiles = tiles.reset_index(drop=True)
        self.groups = group_codes(self.tiles["group"])
        self.group_count = int(self.groups.max()) + 1
        self.labels = self.tiles["label"].to_numpy()
        self.by_condition: dict[Condition, Outcome] = {}
        ids = self.tiles["id"].tolist()
        for fields, records in predictions.groupby(CONDITION, sort=False):
            condition = Condition(*fields)
            if records["id"].tolist() != ids[: len(records)]:
                raise UserError(f"the records of {condition} are not of the tiles that params.yaml selects; rerun them")
            self.by_condition[condition] = Outcome(condition, records.reset_index(drop=True))

    def __iter__(self) -> Iterator[Outcome]:
        return iter(self.by_condition.values())

    def attacked(self) -> list[Outcome]:
        return [outcome for outcome in self if outcome.condition.attack != NONE]

    def clean(self, classifier: str, defence: str = NONE) -> Outcome:
        return self.by_condition[Condition(classifier, defence)]

    def accuracy(self, scores: np.ndarray) -> Estimate:
        return accuracy_interval(scores, self.groups[: len(scores)])

    def difference(self, first: np.ndarray, second: np.ndarray) -> Estimate:
        n = min(len(first), len(second))
        return difference_interval(first[:n], second[:n], self.groups[:n])

    def class_accuracies(self, scores: np.ndarray) -> dict[str, Estimate]:
        """Only the classes that these tiles have."""
        codes, names = pd.factorize(self.labels[: len(scores)], sort=True)
        groups = self.groups[: len(scores)]
        return {name: accuracy_interval(scores[codes == i], groups[codes == i]) for i, name in enumerate(names)}


def result_rows(outcomes: Outcomes, failed: Collection[Condition]) -> Iterator[dict[str, Any]]:
    """A row for each condition and rule. `failed` holds the conditions that a failed check puts in doubt."""
    for outcome in outcomes:
        condition = outcome.condition
        clean = outcomes.clean(condition.classifier, condition.defence)
        shared = {
            "draws": int(outcome.records["draws"].min()),
            "targeted": outcome.targeted,
            "target_success": outcome.target_scores.mean() if outcome.targeted else np.nan,
            "unchanged": int(outcome.records["unchanged"].sum()),
            "failed_check": condition in failed,
        }
        for rule in RULES:
            yield {
                **asdict(condition),
                "rule": rule,
                **outcomes.accuracy(outcome.scores[rule]).columns(),
                "clean_accuracy": clean.scores[rule][: outcome.n].mean(),
                **shared,
            }
