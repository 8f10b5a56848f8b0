"""Figures for each patient or slide, and the diagnosis of those that have one label."""

import numpy as np
import pandas as pd

from robustpath.analysis.headline import WorstCase
from robustpath.evaluation.decisions import decide


def group_table(case: WorstCase) -> pd.DataFrame:
    """A row for each named group, worst first. A diagnosis is empty where there is none, or it would flatter."""
    scoring, evaluation = case.scoring, case.scoring.evaluation
    scores = pd.DataFrame({"clean_accuracy": case.clean_scores(), "accuracy": case.scores["mean"]})
    by_group = scores.groupby(scoring.groups[: case.n])
    table = by_group.mean().assign(n=by_group.size()).drop(-1, errors="ignore")
    table = table.assign(label=scoring.group_labels[table.index], clean_diagnosis="", diagnosis="")
    # Each tile draws a random change of its own. Those would cancel in a mean, as a real slide's change does not.
    is_drawn = any(
        trial.attack and not trial.attack.aimed_at and len(trial.probabilities) > 1 for trial in case.attacks
    )
    is_drawn |= case.attacks[0].condition.norm == "other_slide"
    if (has_label := table["label"] != "").any():
        clean = scoring.clean(case.classifier, case.defence).probabilities.mean(0)[: case.n]
        found = {"clean_diagnosis": clean} | (
            {"diagnosis": _worst(case)} if case.uses_whole_budget and not is_drawn else {}
        )
        for column, probabilities in found.items():
            named = np.array(evaluation.about.classes, object)[_diagnoses(case, probabilities, table.index)]
            table[column] = np.where(has_label, named, "")
    table.insert(0, "group", scoring.group_names[table.index])
    return table.sort_values(["accuracy", "clean_accuracy", "group"])


def diagnosis_counts(table: pd.DataFrame) -> tuple[int, int, int]:
    """Of the groups with a diagnosis: their number, those whose diagnosis changed, and those in which it is right."""
    known = table[table["diagnosis"] != ""]
    changed, right = known["diagnosis"] != known["clean_diagnosis"], known["diagnosis"] == known["label"]
    return len(known), int(changed.sum()), int(right.sum())


def _worst(case: WorstCase) -> np.ndarray:
    """Each tile's mean probabilities under the attack that leaves its label least."""
    labels, worst = case.scoring.evaluation.labels[: case.n], None
    for trial in sorted(case.attacks, key=len, reverse=True):
        found = trial.probabilities[:, : case.n].mean(0)
        worst, at = found if worst is None else worst, (np.arange(len(found)), labels[: len(found)])
        is_lower = np.flatnonzero(found[at] < worst[at])
        worst[is_lower] = found[is_lower]
    assert worst is not None
    return worst


def _diagnoses(case: WorstCase, probabilities: np.ndarray, groups: pd.Index) -> np.ndarray:
    evaluation, codes = case.scoring.evaluation, case.scoring.groups[: case.n]
    means = pd.DataFrame(probabilities).groupby(codes).mean().loc[groups].to_numpy()
    if (thresholds := evaluation.thresholds(case.classifier, case.defence)) is not None:
        thresholds = pd.Series(thresholds[: case.n]).groupby(codes).first().loc[groups].to_numpy()
    return decide(means, evaluation.is_positive, thresholds)
