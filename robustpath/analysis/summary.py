"""Everything that is concluded from an evaluation, and the accuracy of every condition as a table."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from robustpath.analysis.accuracy import (
    FAILED_CHECK,
    ONE_CLASS,
    RULES,
    Scoring,
    budget_of,
    changed_no_tile,
    condition_columns,
    is_targeted,
)
from robustpath.analysis.certificates import Proof
from robustpath.analysis.changes import lab_cases
from robustpath.analysis.clinical import Clinical, clinical
from robustpath.analysis.curves import budget_curves, check_curves
from robustpath.analysis.headline import WorstCase, headlines, main_budget, paper_protocol, ranked
from robustpath.analysis.intervals import Estimate
from robustpath.analysis.spread import repeat_table
from robustpath.config.base import NONE
from robustpath.evaluation.records import CONDITION, Evaluation, Trial

NO_STRONG_ATTACK, CHANGED_NO_TILE = "no strong attack", "the attack changed no tile"
RESULTS = [*CONDITION, "rule", "n", "accuracy", "ci_low", "ci_high", "synthetic", "split", "interval"]
RESULTS += ["clean_accuracy", "draws", "targeted", "target_success", "unchanged", "failed_check", "rounded"]
RESULTS += ["sensitivity", "specificity", "embedding_drift"]
CLEAN = "Clean"


class Analysis(Scoring):
    """`failed` holds the trials that a failed check puts in doubt. `ranking` has the headlines of the main budget."""

    def __init__(self, evaluation: Evaluation) -> None:
        super().__init__(evaluation)
        self.attackable = [name for name, facts in evaluation.classifiers.items() if facts.attackable]
        self.curves = budget_curves(self)
        curve_checks, rising = check_curves(self.curves)
        self.checks = [check for trial in evaluation.all_trials for check in trial.checks] + curve_checks
        self.checks += [check for each in evaluation.certificates for check in each.checks]
        self.proofs = [Proof(self, each) for each in evaluation.certificates]
        self.failed_checks = [check for check in self.checks if check.passed is False]
        self.failed = self._failed(rising)
        clean = {self.pair_of(trial): trial for trial in evaluation.trials if not trial.attack}
        named = {pair: self.only_class(trial.predictions) for pair, trial in clean.items()}
        self.one_class = {pair: name for pair, name in named.items() if name is not None}

        changed = [*self.attacked, *evaluation.lab_trials]
        self.doubts = dict.fromkeys(self.failed, FAILED_CHECK)
        self.doubts |= {trial: ONE_CLASS for trial in changed if self.pair_of(trial) in self.one_class}
        self.headlines, self.paper = headlines(self, self.doubts), paper_protocol(self, self.doubts)
        self.budget = main_budget(self.headlines or self.paper)
        self.ranking = ranked([case for case in self.headlines if case.budget == self.budget])
        self.lab_cases = lab_cases(self, self.doubts)

        self.subject = next(
            (name for name in self.attackable if self.headline(name)), [*self.attackable, *evaluation.classifiers][0]
        )
        """The classifier that the first screen is about."""
        self.pairs = sorted(
            clean, key=lambda pair: (pair[0] != self.subject, list(evaluation.classifiers).index(pair[0]))
        )
        self.cases = [WorstCase(self, *pair, CLEAN, [clean[pair]], len(clean[pair])) for pair in self.pairs]
        self.cases += [*self.headlines, *self.lab_cases]

    def cases_of(self, classifier: str, defence: str = NONE) -> list[WorstCase]:
        """Clean first, then each headline, then each change of stain or scanner."""
        return [case for case in self.cases if case.pair == (classifier, defence)]

    @cached_property
    def clinical(self) -> list[Clinical]:
        return [clinical(case) for case in self.cases if self.evaluation.positive]

    @cached_property
    def repeats(self) -> pd.DataFrame:
        """Empty for a study that ran once."""
        others = [Analysis(other).cases for other in self.evaluation.other_seeds]
        return repeat_table([self.cases, *others] if others or "fold" in self.evaluation.tiles else [])

    def repeats_of(self, case: WorstCase) -> pd.DataFrame:
        return self.repeats[
            (self.repeats[["classifier", "defence", "change"]] == [*case.pair, case.budget]).all(axis=1)
        ]

    def headline(self, classifier: str, defence: str = NONE) -> WorstCase | None:
        """At the main budget."""
        return next((case for case in self.ranking if (case.classifier, case.defence) == (classifier, defence)), None)

    @property
    def without_headline(self) -> list[Trial]:
        """The attacks that would have given a headline, had they been strong and changed a tile."""
        given = {(case.classifier, case.defence, case.budget) for case in self.headlines}
        tried = [each for each in self.attacked if each.is_white_box and each.condition.eps and not is_targeted(each)]
        return [each for each in tried if (*self.pair_of(each), budget_of(each)) not in given]

    def why_no_headline(self, classifier: str, defence: str = NONE) -> str:
        """At the main budget, or at any if the run has none."""
        here = [each for each in self.without_headline if self.budget in (None, budget_of(each))]
        if tried := [each for each in here if self.pair_of(each) == (classifier, defence)]:
            return CHANGED_NO_TILE if any(map(changed_no_tile, tried)) else NO_STRONG_ATTACK
        return "not attacked" if defence == NONE else "not attacked adaptively"

    def accuracy_columns(self, trial: Trial, estimate: Estimate) -> dict[str, Any]:
        columns = {"n": estimate.n} if changed_no_tile(trial) else estimate.columns()
        return {**condition_columns(trial), **columns, "failed_check": trial in self.failed}

    def results(self) -> pd.DataFrame:
        rows = [row for trial in self.evaluation.all_trials for row in self._result_rows(trial)]
        table = pd.DataFrame(rows, columns=RESULTS)
        return table.assign(synthetic=self.evaluation.about.synthetic, split=self.evaluation.split)

    def _result_rows(self, trial: Trial) -> Iterator[dict[str, Any]]:
        has_success = is_targeted(trial) and not changed_no_tile(trial)
        # One draw of a defence's noise would pass the rule of every draw more easily than several.
        is_noisy = len(self.clean(*self.pair_of(trial)).probabilities) > 1
        for rule in RULES[:1] if is_noisy and trial.attack and not trial.attack.aimed_at else RULES:
            rates = {} if changed_no_tile(trial) else self.rates(self.scores(trial, rule, by_finding=True))
            yield self.accuracy_columns(trial, self.accuracy(self.scores(trial, rule))) | {
                "rule": rule,
                "clean_accuracy": self.clean_scores(trial, rule).mean(),
                "draws": len(trial.probabilities),
                "targeted": is_targeted(trial),
                "target_success": trial.share_naming(trial.measures["target"]).mean() if has_success else np.nan,
                "embedding_drift": np.nan
                if trial.attack and trial.attack.stops_early
                else np.mean(trial.measures.get("embedding_drift", np.nan), dtype=float),
                "unchanged": int(np.sum(trial.measures.get("unchanged", 0))),
                **{name: rate.value for name, rate in rates.items()},
            }

    def _failed(self, rising: set[Trial]) -> set[Trial]:
        trials = self.evaluation.all_trials
        own = rising | {t for t in trials if changed_no_tile(t) or any(c.passed is False for c in t.checks)}
        # Tiles from an attack that failed on the bare classifier prove nothing about a defence either.
        behind = {trial for trial in self.attacked if self.behind(NONE, trial) in own}
        return own | behind | {trial for trial in self.attacked if self.clean(*self.pair_of(trial)) in own}


def results_table(evaluation: Evaluation) -> pd.DataFrame:
    """The rows and columns of results.csv: one for each of the evaluation's conditions and each rule."""
    return Analysis(evaluation).results()
