"""Keeping the pixels of a few tiles that went wrong, so that the report can show them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from robustpath.attacks.target import Target
from robustpath.evaluation.decisions import decide
from robustpath.evaluation.records import Failures
from robustpath.evaluation.scoring import Scored, score
from robustpath.runtime.job import Arrays


class FailureKeeper:
    """The first few of each class, so that a rare class is not crowded out and memory does not grow with the set.

    One that has skipped chunks takes more than is needed and never less, so the result does not depend on them.
    """

    def __init__(self, labels: np.ndarray, most: int) -> None:
        present = np.bincount(labels) > 0
        self.labels, self.most, self.quota = labels, most, math.ceil(most / present.sum())
        self.taken = np.zeros(len(present), int)

    def has_room(self, labels: np.ndarray) -> np.ndarray:
        return self.taken[labels] < self.quota

    def take(self, label: int) -> bool:
        self.taken[label] += 1
        return self.taken[label] <= self.quota

    def gathered(self, taken: Arrays) -> Failures | None:
        if not taken:
            return None
        rank = pd.Series(labels := self.labels[taken["rows"]]).groupby(labels).cumcount().to_numpy()
        order = rank.argsort(kind="stable")
        order = order[rank[order] < self.quota][: self.most]
        return Failures(**{name: values[order] for name, values in taken.items()})


@dataclass(frozen=True, eq=False)
class Judge:
    """Of one chunk, on the first draw. Under a change, only a tile that was right before it is a failure."""

    span: slice
    clean: np.ndarray
    labels: np.ndarray
    targets: Sequence[Target]
    is_positive: np.ndarray
    thresholds: Sequence[float | None]
    seed: int

    def failures(self, keepers: Sequence[FailureKeeper], changed: np.ndarray | None, found: Sequence[Scored]) -> Arrays:
        """The rows and pixels that each target's keeper takes."""
        arrays = {}
        for number, (keeper, scored) in enumerate(zip(keepers, found, strict=True)):
            wanted = ~self._is_right(number, scored) & keeper.has_room(self.labels)
            if changed is not None and wanted.any():
                wanted &= self._is_right(number, self._before[number])
            if kept := [at for at in np.flatnonzero(wanted) if keeper.take(self.labels[at])]:
                arrays[f"{number}/failures/rows"] = self.span.start + np.array(kept)
                for name, pixels in (("clean", self.clean), ("changed", changed), ("purified", scored.purified)):
                    if pixels is not None:
                        arrays[f"{number}/failures/{name}"] = pixels[kept]
        return arrays

    def _is_right(self, number: int, scored: Scored) -> np.ndarray:
        return decide(scored.probabilities[:, 0], self.is_positive, self.thresholds[number]) == self.labels

    @cached_property
    def _before(self) -> list[Scored]:
        return score(self.targets, self.clean, self.clean, 1, self.seed)
