"""Accuracy under changes of stain and scanner, and which of them do most harm."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from robustpath.analysis.accuracy import Scoring
from robustpath.analysis.headline import WorstCase
from robustpath.config.base import NONE
from robustpath.evaluation.records import Trial

MOST_HARMFUL = 3


def change_title(trial: Trial) -> str:
    assert trial.attack
    if trial.attack.aimed_at:
        return f"{trial.attack.budget}, worst case"
    return trial.attack.budget + ", at random" * (trial.condition.norm == "stain")


def lab_cases(scoring: Scoring, doubts: Mapping[Trial, str]) -> list[WorstCase]:
    """A case for each pair and change. Several searches for one worst case count as one."""
    grouped = defaultdict(list)
    for trial in scoring.evaluation.lab_trials:
        grouped[trial.condition.classifier, trial.condition.defence, change_title(trial)].append(trial)
    return [
        WorstCase(scoring, *key, trials, len(trials[0]), next((doubts[each] for each in trials if each in doubts), ""))
        for key, trials in grouped.items()
    ]


def most_harmful(cases: Sequence[WorstCase]) -> list[WorstCase]:
    """Of one pair's cases, each kind of change at its worst, and only those that cost accuracy."""
    worst: dict[str, WorstCase] = {}
    for case in sorted(cases, key=lambda case: case.scores["mean"].mean()):
        if case.scores["mean"].mean() < case.clean_scores().mean():
            worst.setdefault(case.attacks[0].condition.norm, case)
    return list(worst.values())[:MOST_HARMFUL]


def change_rows(cases: Sequence[WorstCase]) -> Iterator[dict[str, Any]]:
    bare = {(case.classifier, case.budget): case for case in cases if case.defence == NONE}
    for case in cases:
        row = {**case.columns, **case.accuracy.columns(), "clean_accuracy": case.clean_scores().mean()}
        if case.defence != NONE and (without := bare.get((case.classifier, case.budget))):
            gain = case.scoring.difference(case.scores["mean"], without.scores["mean"])
            row |= {"defence_gain": gain.value, "gain_low": gain.low, "gain_high": gain.high}
        yield row | {"doubt": case.doubt}
