"""Certified accuracy, which no attack can lower, beside the attacked accuracy of the same smoothed model."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from robustpath.analysis.accuracy import FAILED_CHECK, ONE_CLASS, Scoring
from robustpath.analysis.intervals import Estimate
from robustpath.evaluation.records import Certificates, CertifiedBudget, Evaluation

NAMES = ["entry", "classifier", "defence", "sigma", "alpha"]
CERTIFIED = [*NAMES, "norm", "eps", "rounded", "radius", "in_reach", "n", "certified", "ci_low", "ci_high", "interval"]
CERTIFIED += [
    "clean_accuracy",
    "attacked_n",
    "attacked",
    "certified_of_attacked",
    "sensitivity",
    "specificity",
    "doubt",
]
RADII = ["id", "group", "label", *NAMES, "prediction", "abstains", "radius", "linf_budget", "draws"]


@dataclass(frozen=True, eq=False)
class Proof:
    """What one entry's certificates show. Scores are 1 or 0 for each tile."""

    scoring: Scoring
    records: Certificates

    @property
    def clean(self) -> np.ndarray:
        return (self.records.votes == self.scoring.evaluation.labels[: len(self.records.votes)]).astype(float)

    @property
    def in_reach(self) -> list[CertifiedBudget]:
        return [budget for budget in self.records.budgets if budget.in_reach]

    @property
    def attacked_count(self) -> int:
        return len(self.records.attacked)

    @property
    def doubt(self) -> str:
        """A model that ignores the tile is easy to certify."""
        if any(check.passed is False for check in self.records.checks):
            return FAILED_CHECK
        return "" if self.scoring.only_class(self.records.votes) is None else ONE_CLASS

    @property
    def decided(self) -> np.ndarray:
        """Right, and by a clear majority: what is certified at a budget of 0."""
        return self.clean * ~np.isnan(self.records.radii)

    def certified(self, budget: CertifiedBudget) -> np.ndarray:
        return self.clean * (self.records.radii >= budget.radius)

    def accuracy(self, budget: CertifiedBudget) -> Estimate:
        return self.scoring.accuracy(self.certified(budget))

    def rates(self, budget: CertifiedBudget) -> dict[str, Estimate]:
        """The share of the positive tiles that is certified right, and that of the others."""
        return self.scoring.rates(self.certified(budget))

    @property
    def ignores_threshold(self) -> bool:
        return self.scoring.evaluation.thresholds(self.records.classifier, self.records.defence) is not None

    @property
    def is_joint(self) -> bool:
        """Whether the classifier is the defence's own retrained copy."""
        facts = self.scoring.evaluation.defences.get(self.records.defence)
        return bool(facts and facts.joint)

    def attacked(self, budget: CertifiedBudget) -> np.ndarray:
        """A tile that a smaller budget of the same kind fools is fooled."""
        within = [
            at
            for at, other in enumerate(self.records.budgets)
            if (other.norm, other.rounded) == (budget.norm, budget.rounded) and other.eps <= budget.eps
        ]
        labels = self.scoring.evaluation.labels[: self.attacked_count, None]
        return (self.records.attacked[:, within] == labels).all(1).astype(float)


def certified_table(proofs: list[Proof]) -> pd.DataFrame:
    return pd.DataFrame([row for proof in proofs for row in _rows(proof)], columns=CERTIFIED)


def radius_table(evaluation: Evaluation) -> pd.DataFrame:
    """A row for each tile and entry, with tiles in the order in which they were given."""
    parts = [
        evaluation.tiles.iloc[: len(each.votes)]
        .assign(
            **_names(each),
            prediction=np.array(evaluation.about.classes, object)[each.votes],
            abstains=np.isnan(each.radii),
            radius=each.radii,
            linf_budget=each.radii / each.diagonal,
            draws=each.draws,
        )
        .sort_index()[RADII]
        for each in evaluation.certificates
    ]
    return pd.concat(parts, ignore_index=True) if parts else pd.DataFrame(columns=RADII, dtype=str)


def _names(records: Certificates) -> dict[str, Any]:
    values = records.name, records.classifier, records.defence, records.settings["sigma"], records.settings["alpha"]
    return dict(zip(NAMES, values, strict=True))


def _rows(proof: Proof) -> Iterator[dict[str, Any]]:
    for budget in proof.records.budgets:
        row = _names(proof.records) | vars(budget) | {"n": len(proof.clean), "attacked_n": proof.attacked_count}
        if budget.in_reach:
            row |= proof.accuracy(budget).columns("certified")
            row |= {name: rate.value for name, rate in proof.rates(budget).items()}
        if count := proof.attacked_count:
            row["attacked"] = proof.attacked(budget).mean()
            row["certified_of_attacked"] = proof.certified(budget)[:count].mean() if budget.in_reach else np.nan
        yield row | {"clean_accuracy": proof.clean.mean(), "doubt": proof.doubt}
