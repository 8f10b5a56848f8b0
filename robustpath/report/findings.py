"""A run's records, read once, and the statistics that several parts of the report share."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from robustpath.analysis.accuracy import Outcome, Outcomes
from robustpath.analysis.curves import budget_curves, check_curves
from robustpath.analysis.headline import WorstCase, headlines, main_budget, paper_protocol, ranked
from robustpath.config.base import NONE
from robustpath.evaluation.fidelity import METRICS, fidelity_table
from robustpath.evaluation.records import CONDITION, Condition
from robustpath.evaluation.results import Check, Results
from robustpath.report.run import Run


class Findings:
    def __init__(self, run: Run) -> None:
        self.run, self.params, self.about = run, run.params, run.store.about
        self.rows = (
            run.store.split(run.params.evaluation.split)
            .shuffled(run.params.seed)
            .index.index.to_numpy()[: run.params.evaluation.tiles]
        )
        self.checks: list[Check] = []
        self.failed: set[Condition] = set()
        self.folders: dict[Condition, Results] = {}
        self.predictions = pd.concat([self._read(results) for results in run.results], ignore_index=True)
        self.outcomes = Outcomes(self.predictions, run.store.index.iloc[self.rows])

        self.curves = budget_curves(self.outcomes)
        curve_checks, rising = check_curves(self.curves)
        self.checks += curve_checks
        self.failed |= rising
        # Tiles from an attack that failed on the bare classifier prove nothing about a defence either.
        self.failed |= {each for each in self.folders if replace(each, defence=NONE) in self.failed}

        self.headlines = sorted(headlines(self.outcomes, run.params, self.failed), key=self._listed_order)
        self.paper = sorted(paper_protocol(self.outcomes, run.params, self.failed), key=self._listed_order)
        self.budget = main_budget(self.headlines)
        self.ranking = ranked([case for case in self.headlines if case.budget == self.budget])
        self.example = self._example()

        tables = [fidelity_table(table) for results in run.results if (table := results.table("fidelity")) is not None]
        no_rows = pd.DataFrame(columns=[*CONDITION, "n", "identical", *METRICS])
        self.fidelity = pd.concat(tables, ignore_index=True) if tables else no_rows
        self.fidelity_of = {Condition(*row[: len(CONDITION)]): row for row in self.fidelity.itertuples(index=False)}
        self.metrics = {
            name: json.loads((folder / "metrics.json").read_text()) for name, folder in run.score_folders.items()
        }
        self.histories = {
            name: pd.read_csv(path)
            for name, folder in run.classifier_folders.items()
            if (path := folder / "history.csv").exists()
        }

    @property
    def marks(self) -> list[str]:
        """What every table and figure must say of itself, as it may be copied out alone."""
        marks = {"Synthetic data": self.about.synthetic, "Validation split": self.params.evaluation.split == "val"}
        return [mark for mark, applies in marks.items() if applies]

    @property
    def failed_checks(self) -> list[Check]:
        return [check for check in self.checks if check.passed is False]

    def defences_of(self, classifier: str) -> list[str]:
        return [name for name in self.params.defence_names if Condition(classifier, name) in self.folders]

    def headline(self, classifier: str, defence: str) -> WorstCase | None:
        """At the main budget."""
        return next((case for case in self.ranking if (case.classifier, case.defence) == (classifier, defence)), None)

    def behind(self, defence: str, attack: Outcome) -> Outcome | None:
        """The same attacked tiles, after a defence."""
        return self.outcomes.by_condition.get(replace(attack.condition, defence=defence))

    def clean_tiles(self, n: int) -> np.ndarray:
        return self.run.store.tiles[self.rows[:n]]

    def attacked_tiles(self, condition: Condition) -> np.ndarray:
        return _mapped(self.folders[condition].attacked_file(condition))

    def purified_tiles(self, condition: Condition) -> np.ndarray:
        return _mapped(self.folders[condition].purified_file(condition))

    def _read(self, results: Results) -> pd.DataFrame | None:
        checks, records = results.checks(), results.table("predictions")
        self.checks += checks
        if records is not None:
            conditions = [Condition(*row) for row in records[CONDITION].drop_duplicates().itertuples(index=False)]
            self.folders |= dict.fromkeys(conditions, results)
            if any(check.passed is False for check in checks):
                self.failed.update(condition for condition in conditions if condition.attack != NONE)
        return records

    def _listed_order(self, case: WorstCase) -> tuple[object, ...]:
        defences = [NONE, *self.params.defence_names]
        return case.budget, list(self.params.classifiers).index(case.classifier), defences.index(case.defence)

    def _example(self) -> Outcome | None:
        """The attack on a bare classifier whose tiles the gallery, spectra and ablation show."""
        trained_against = {entry.classifier for entry in self.params.purifiers.values()}
        return max(
            (each for each in self.outcomes.attacked() if each.condition.threat == "classifier" and each.is_white_box),
            key=lambda each: (
                each.condition.eps > 0,
                not each.targeted,
                each.budget == self.budget,
                each.condition.classifier in trained_against,
                each.n,
            ),
            default=None,
        )


def _mapped(path: Path) -> np.ndarray:
    return np.load(path, mmap_mode="r")
