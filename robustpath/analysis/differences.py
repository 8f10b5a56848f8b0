"""Paired differences between two defended classifiers, on the tiles that both were attacked on."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import combinations
from typing import Any

from robustpath.analysis.headline import WorstCase
from robustpath.analysis.intervals import Estimate


@dataclass(frozen=True)
class Difference:
    first: WorstCase
    second: WorstCase
    estimate: Estimate

    @property
    def verdict(self) -> str:
        return verdict_on(self.estimate, self.first.doubt, self.second.doubt)


def verdict_on(difference: Estimate, first_doubt: str, second_doubt: str) -> str:
    """A figure in doubt may be too high, so it can lose but cannot win."""
    if difference.low > 0:
        return "in doubt" if first_doubt else "first"
    if difference.high < 0:
        return "in doubt" if second_doubt else "second"
    return "unclear"


def compare(first: WorstCase, second: WorstCase) -> Difference:
    return Difference(first, second, first.scoring.difference(first.scores["mean"], second.scores["mean"]))


def difference_rows(headlines: list[WorstCase], paper: list[WorstCase]) -> Iterator[dict[str, Any]]:
    """Every two headlines of one budget; under the paper's protocol, every two defences of one classifier."""
    for protocol, cases in (("headline", headlines), ("paper", paper)):
        for first, second in combinations(cases, 2):
            if first.budget != second.budget or (protocol == "paper" and first.classifier != second.classifier):
                continue
            difference = compare(first, second)
            yield {
                "protocol": protocol,
                **first.budget_columns,
                "first_classifier": first.classifier,
                "first_defence": first.defence,
                "second_classifier": second.classifier,
                "second_defence": second.defence,
                **difference.estimate.columns("difference"),
                "verdict": difference.verdict,
            }
