"""The worst case per tile over all untargeted attacks of a budget."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from robustpath.analysis.accuracy import (
    RULES,
    Pair,
    Scoring,
    budget_of,
    changed_no_tile,
    is_classifier_only,
    is_rounded,
    is_targeted,
)
from robustpath.analysis.intervals import Estimate
from robustpath.config.base import NONE
from robustpath.evaluation.records import Trial

WEAK_ATTACKS = "no attack was strong enough"


@dataclass(frozen=True, eq=False)
class WorstCase:
    """Of one classifier, defence and budget, on the first `n` tiles. `doubt` is empty, or why it may be too high.

    Clean tiles and a change of stain or scanner are cases too, with their title as the `budget`.
    """

    scoring: Scoring
    classifier: str
    defence: str
    budget: str
    attacks: list[Trial]
    n: int
    doubt: str = ""

    @property
    def budget_columns(self) -> dict[str, Any]:
        first = self.attacks[0]
        return {"norm": first.condition.norm, "eps": first.condition.eps, "rounded": is_rounded(first)}

    @property
    def pair(self) -> Pair:
        return self.classifier, self.defence

    @property
    def columns(self) -> dict[str, Any]:
        return {"classifier": self.classifier, "defence": self.defence, "change": self.budget, **self.budget_columns}

    @cached_property
    def accuracy(self) -> Estimate:
        return self.scoring.accuracy(self.scores["mean"])

    @property
    def uses_whole_budget(self) -> bool:
        """Whether its probabilities mean anything: a search that stops early leaves them just past the boundary."""
        searches = [each.attack for each in self.attacks if each.attack and each.is_white_box and len(each) >= self.n]
        return not searches or not all(search.stops_early for search in searches)

    @property
    def is_aimed_at_finding(self) -> bool:
        """Otherwise sensitivity and specificity may be too high. With two classes and no threshold, any attack is."""
        evaluation = self.scoring.evaluation
        searches = [each.attack for each in self.attacks if each.attack and each.is_white_box]
        is_the_class = len(evaluation.is_positive) == 2 and evaluation.thresholds(*self.pair) is None
        return (
            not searches
            or is_the_class
            or any(each.at_finding and (each.strong or each.lab_change) for each in searches)
        )

    @property
    def drift(self) -> float | None:
        """Of a foundation model's embedding, under the attack that moves it most."""
        found = [each.measures["embedding_drift"] for each in self.attacks if "embedding_drift" in each.measures]
        covering = [float(each[: self.n].mean()) for each in found if len(each) >= self.n]
        return max(covering, default=None) if self.uses_whole_budget else None

    @cached_property
    def scores(self) -> dict[str, np.ndarray]:
        return {rule: self._lowest(self.attacks, rule, self.n) for rule in RULES}

    def clean_scores(self, rule: str = "mean") -> np.ndarray:
        return self.scoring.scores(self.scoring.clean(self.classifier, self.defence), rule)[: self.n]

    @property
    def classifier_only_scores(self) -> np.ndarray | None:
        """What the paper's protocol makes of these tiles, or of as many as its attacks all ran on."""
        attacks = [attack for attack in self.attacks if is_classifier_only(attack)]
        return self._lowest(attacks, "mean", min(self.n, *map(len, attacks))) if attacks else None

    def rates(self, rule: str = "mean") -> dict[str, Estimate]:
        return self.scoring.rates(self.finding_scores(rule))

    def finding_scores(self, rule: str = "mean") -> np.ndarray:
        """Whether each tile is flagged as it should be, under the attack that hurts that most."""
        return self._lowest(self.attacks, rule, self.n, by_finding=True)

    @property
    def limited_by(self) -> list[str]:
        """The attacks whose few tiles leave out tiles that another attack has."""
        if all(len(attack) <= self.n for attack in self.attacks):
            return []
        return [attack.condition.attack for attack in self.attacks if len(attack) == self.n]

    @property
    def lower_on_more_tiles(self) -> Trial | None:
        """An attack that alone does more harm on its own, larger set: these tiles are then the easier ones."""
        left = {attack: self.scoring.scores(attack).mean() for attack in self.attacks if len(attack) > self.n}
        strongest = min(left, key=left.__getitem__, default=None)
        return strongest if strongest is not None and left[strongest] < self.scores["mean"].mean() else None

    def _lowest(self, attacks: list[Trial], rule: str, n: int, by_finding: bool = False) -> np.ndarray:
        lowest = np.ones(n)
        for attack in attacks:
            part = lowest[: len(attack)]
            np.minimum(part, self.scoring.scores(attack, rule, by_finding)[:n], out=part)
        return lowest


def headlines(scoring: Scoring, doubts: Mapping[Trial, str]) -> list[WorstCase]:
    """Only where a strong attack saw the whole pair: others say nothing of an attacker who knows the defence."""
    cases = []
    for key, attacks in _untargeted(scoring, scoring.attacked).items():
        if strong := [each for each in attacks if each.is_white_box and _is_strong(each)]:
            covering = [len(each) for each in strong if each.attack and each.attack.sets_headline]
            n = max(covering, default=min(map(len, attacks)))
            cases.append(WorstCase(scoring, *key, attacks, n, _doubt(attacks, doubts)))
    return cases


def paper_protocol(scoring: Scoring, doubts: Mapping[Trial, str]) -> list[WorstCase]:
    """Over the shared attacks alone, so that all defences of a classifier face the same tiles."""
    shared = [each for each in scoring.attacked if each.attack and each.attack.shared and is_classifier_only(each)]
    return [
        WorstCase(scoring, *key, attacks, min(map(len, attacks)), _doubt(attacks, doubts))
        for key, attacks in _untargeted(scoring, shared).items()
    ]


def main_budget(cases: list[WorstCase]) -> str | None:
    """The budget with the most defences attacked adaptively, then the most attacks, then the nearest to 4/255."""

    def weight(case: WorstCase) -> tuple[int, int, float]:
        here = [other for other in cases if other.budget == case.budget]
        distance = abs(case.budget_columns["eps"] - 4 / 255)
        return sum(each.defence != NONE for each in here), sum(len(each.attacks) for each in here), -distance

    return max(cases, key=weight).budget if cases else None


def ranked(cases: list[WorstCase]) -> list[WorstCase]:
    """Best first, on the tiles that all share: figures from different tiles do not rank."""
    n = min((case.n for case in cases), default=0)
    return sorted(cases, key=lambda case: -case.scores["mean"][:n].mean())


class Gap(NamedTuple):
    """Accuracy on the same `n` tiles when the attacker ignores the defence, and when the attacker knows it."""

    case: WorstCase
    ignored: float
    known: float
    n: int


def most_flattered(cases: list[WorstCase]) -> Gap | None:
    gaps = [
        Gap(case, paper.mean(), case.scores["mean"][: len(paper)].mean(), len(paper))
        for case in cases
        if case.defence != NONE and (paper := case.classifier_only_scores) is not None
    ]
    return max(gaps, key=lambda gap: gap.ignored - gap.known, default=None)


def headline_rows(cases: list[WorstCase]) -> Iterator[dict[str, Any]]:
    for case in cases:
        for rule in RULES:
            paper = case.classifier_only_scores if rule == "mean" else None
            yield {
                "classifier": case.classifier,
                "defence": case.defence,
                **case.budget_columns,
                "rule": rule,
                **case.scoring.accuracy(case.scores[rule]).columns(),
                "clean_accuracy": case.clean_scores(rule).mean(),
                "paper_protocol": np.nan if paper is None else paper.mean(),
                "paper_protocol_n": "" if paper is None else len(paper),
                "attacks": " ".join(attack.condition.attack for attack in case.attacks),
                "limited_by": " ".join(case.limited_by),
                "doubt": case.doubt,
                **{name: rate.value for name, rate in case.rates(rule).items() if case.is_aimed_at_finding},
            }


def _untargeted(scoring: Scoring, attacks: Iterable[Trial]) -> dict[tuple[str, str, str], list[Trial]]:
    """By classifier, defence and budget; in the order of budgets, and then as the evaluation lists the pairs."""
    classifiers, defences = list(scoring.evaluation.classifiers), [NONE, *scoring.evaluation.defences]

    def place(trial: Trial) -> tuple[Any, ...]:
        at = trial.condition
        return at.norm, at.eps, budget_of(trial), classifiers.index(at.classifier), defences.index(at.defence)

    grouped = defaultdict(list)
    for attack in sorted(attacks, key=place):
        if attack.condition.eps > 0 and not is_targeted(attack) and not changed_no_tile(attack):
            grouped[attack.condition.classifier, attack.condition.defence, budget_of(attack)].append(attack)
    return grouped


def _is_strong(trial: Trial) -> bool:
    return bool(trial.attack and trial.attack.strong and not trial.attack.at_finding)


def _doubt(attacks: list[Trial], doubts: Mapping[Trial, str]) -> str:
    weak = "" if any(map(_is_strong, attacks)) else WEAK_ATTACKS
    return next((doubts[attack] for attack in attacks if attack in doubts), weak)
