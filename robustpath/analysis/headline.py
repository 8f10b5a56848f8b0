"""The worst case per tile over all untargeted attacks of a budget."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from robustpath.analysis.accuracy import RULES, Outcome, Outcomes
from robustpath.attacks.defaults import PGD_STEPS
from robustpath.config.attack import ADAPTIVE_PREFIX
from robustpath.config.base import NONE
from robustpath.config.params import Params
from robustpath.evaluation.records import BudgetKey, Condition

FAILED_CHECK = "a sanity check failed"
MIN_STEPS = 10
WEAK_ATTACKS = f"no PGD, AutoAttack or adaptive attack of {MIN_STEPS} steps or more could reach the budget"
STRONG_METHODS = {"pgd", "pgdl2", "apgd", "autoattack"}


@dataclass(frozen=True, eq=False)
class WorstCase:
    """`doubt` is empty, or says why the figure may be too high."""

    classifier: str
    defence: str
    budget: BudgetKey
    attacks: list[Outcome]
    clean: Outcome
    doubt: str = ""

    @cached_property
    def n(self) -> int:
        return min(outcome.n for outcome in (*self.attacks, self.clean))

    @cached_property
    def scores(self) -> dict[str, np.ndarray]:
        return {rule: self._lowest(self.attacks, rule) for rule in RULES}

    def clean_scores(self, rule: str = "mean") -> np.ndarray:
        return self.clean.scores[rule][: self.n]

    @property
    def classifier_only_scores(self) -> np.ndarray | None:
        """What the paper's protocol makes of the same tiles."""
        attacks = [attack for attack in self.attacks if attack.condition.threat == "classifier"]
        return self._lowest(attacks, "mean") if attacks else None

    @property
    def attack_names(self) -> list[str]:
        return [attack.condition.attack for attack in self.attacks]

    @property
    def limited_by(self) -> list[str]:
        """The attacks whose few tiles leave out tiles that another attack has."""
        if all(attack.n == self.n for attack in self.attacks):
            return []
        return [attack.condition.attack for attack in self.attacks if attack.n == self.n]

    @property
    def lower_on_more_tiles(self) -> Outcome | None:
        """An attack that alone does more harm on its own, larger set: the shared tiles are then the easier ones."""
        strongest = min(self.attacks, key=lambda attack: attack.scores["mean"].mean())
        is_lower = strongest.n > self.n and strongest.scores["mean"].mean() < self.scores["mean"].mean()
        return strongest if is_lower else None

    def _lowest(self, attacks: list[Outcome], rule: str) -> np.ndarray:
        return np.min([attack.scores[rule][: self.n] for attack in attacks], axis=0)


def headlines(outcomes: Outcomes, params: Params, failed: Collection[Condition]) -> list[WorstCase]:
    """Only where some attack saw the whole pair: other attacks say nothing of an attacker who knows the defence."""
    cases = []
    for (classifier, defence, budget), attacks in _untargeted(outcomes.attacked()).items():
        if white_box := [attack.condition for attack in attacks if attack.is_white_box]:
            doubt = _doubt(white_box, params, failed)
            cases.append(WorstCase(classifier, defence, budget, attacks, outcomes.clean(classifier, defence), doubt))
    return cases


def paper_protocol(outcomes: Outcomes, params: Params, failed: Collection[Condition]) -> list[WorstCase]:
    """Over the entries under `attacks` alone, so that all defences of a classifier face the same tiles."""
    listed = [
        outcome
        for outcome in outcomes.attacked()
        if outcome.condition.threat == "classifier" and outcome.condition.attack in params.attacks
    ]
    cases = []
    for (classifier, defence, budget), attacks in _untargeted(listed).items():
        doubt = _doubt([attack.condition for attack in attacks], params, failed)
        cases.append(WorstCase(classifier, defence, budget, attacks, outcomes.clean(classifier, defence), doubt))
    return cases


def main_budget(cases: list[WorstCase]) -> BudgetKey | None:
    """The budget with the most defences attacked adaptively, then the most attacks, then the nearest to 4/255."""

    def weight(budget: BudgetKey) -> tuple[int, int, bool, float]:
        here = [case for case in cases if case.budget == budget]
        defended = sum(case.defence != NONE for case in here)
        return defended, sum(len(case.attacks) for case in here), budget.norm == "linf", -abs(budget.eps - 4 / 255)

    return max(sorted({case.budget for case in cases}), key=weight, default=None)


def ranked(cases: list[WorstCase]) -> list[WorstCase]:
    """Best first, on the tiles that all share: figures from different tiles do not rank."""
    n = min((case.n for case in cases), default=0)
    return sorted(cases, key=lambda case: -case.scores["mean"][:n].mean())


def headline_rows(outcomes: Outcomes, cases: list[WorstCase]) -> Iterator[dict[str, Any]]:
    for case in cases:
        classifier_only = case.classifier_only_scores
        for rule in RULES:
            yield {
                "classifier": case.classifier,
                "defence": case.defence,
                **case.budget._asdict(),
                "rule": rule,
                **outcomes.accuracy(case.scores[rule]).columns(),
                "clean_accuracy": case.clean_scores(rule).mean(),
                "paper_protocol": classifier_only.mean() if classifier_only is not None and rule == "mean" else np.nan,
                "attacks": " ".join(case.attack_names),
                "limited_by": " ".join(case.limited_by),
                "doubt": case.doubt,
            }


def _untargeted(attacks: Iterable[Outcome]) -> dict[tuple[str, str, BudgetKey], list[Outcome]]:
    grouped = defaultdict(list)
    for attack in attacks:
        if attack.condition.eps > 0 and not attack.targeted:
            grouped[attack.condition.classifier, attack.condition.defence, attack.budget].append(attack)
    return grouped


def _doubt(attacks: list[Condition], params: Params, failed: Collection[Condition]) -> str:
    if any(attack in failed for attack in attacks):
        return FAILED_CHECK
    return "" if any(_is_strong(attack, params) for attack in attacks) else WEAK_ATTACKS


def _is_strong(attack: Condition, params: Params) -> bool:
    if attack.threat == "adaptive":
        return params.adaptive[attack.attack.removeprefix(ADAPTIVE_PREFIX)].steps >= MIN_STEPS
    entry = params.attacks[attack.attack]
    steps = entry.steps or PGD_STEPS  # the other strong methods take no step size
    reaches_the_budget = entry.step is None or steps * entry.step >= attack.eps * (1 - 1e-9)
    return entry.method.lower() in STRONG_METHODS and steps >= MIN_STEPS and reaches_the_budget
