"""Two classifiers, of one evaluation or of two, on the tiles and under the conditions that they share."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from robustpath.analysis.accuracy import Pair
from robustpath.analysis.clinical import clinical
from robustpath.analysis.differences import verdict_on
from robustpath.analysis.headline import WorstCase
from robustpath.analysis.intervals import difference_interval
from robustpath.analysis.summary import Analysis
from robustpath.config.base import NONE
from robustpath.data.tileset import IN_MEMORY
from robustpath.errors import UserError, few
from robustpath.evaluation.records import Evaluation

COLUMNS = ["first", "second", "change", "measure", "n", "first_value", "second_value", "difference"]
COLUMNS += ["ci_low", "ci_high", "interval", "verdict"]


def comparison(first: Analysis, second: Analysis, names: tuple[str | None, str | None]) -> pd.DataFrame:
    """`names` are `CLASSIFIER` or `CLASSIFIER+DEFENCE`. Without them, those of the same name are compared."""
    places = _places_in_second(first.evaluation, second.evaluation)
    rows = []
    for one, other in _matched(first, second, names):
        theirs = {case.budget: case for case in second.cases_of(*other)}
        for case in first.cases_of(*one):
            if case.budget in theirs:
                titles = {"first": _title(one), "second": _title(other), "change": case.budget}
                rows += [titles | row for row in _paired(case, theirs[case.budget], places)]
    return pd.DataFrame(rows, columns=COLUMNS)


def _paired(first: WorstCase, second: WorstCase, places: np.ndarray) -> Iterator[dict[str, Any]]:
    evaluation, rows = (
        first.scoring.evaluation,
        np.flatnonzero((places[: first.n] >= 0) & (places[: first.n] < second.n)),
    )
    measures = [("accuracy", rows, first.scores["mean"], second.scores["mean"], (first.doubt, second.doubt))]
    if evaluation.positive and set(evaluation.positive) == set(second.scoring.evaluation.positive):
        is_positive = evaluation.is_positive[evaluation.labels[rows]]
        found = (first.finding_scores(), second.finding_scores(), (clinical(first).doubt, clinical(second).doubt))
        measures += [("sensitivity", rows[is_positive], *found), ("specificity", rows[~is_positive], *found)]
    for measure, at, ours, theirs, doubts in measures:
        if len(at):
            estimate = difference_interval(ours[at], theirs[places[at]], first.scoring.groups[at])
            values = {"first_value": ours[at].mean(), "second_value": theirs[places[at]].mean()}
            yield {
                "measure": measure,
                **values,
                **estimate.columns("difference"),
                "verdict": verdict_on(estimate, *doubts),
            }


def _places_in_second(first: Evaluation, second: Evaluation) -> np.ndarray:
    """Of each of the first's tiles; -1 where the second lacks it."""
    if first is second:
        return np.arange(len(first.tiles))
    if IN_MEMORY in (first.about.source, second.about.source) and first.about.digest != second.about.digest:
        raise UserError("tiles from memory have no names, and these two sets differ; evaluate both on the same tiles")
    places = pd.Index(second.tiles["id"]).get_indexer(first.tiles["id"])
    if not (shared := places >= 0).any():
        examples = " against ".join(each.tiles["id"].iloc[0] for each in (first, second))
        raise UserError(f"the two evaluations share no tile name ({examples}); evaluate both on the same folder")
    ours = first.tiles[shared]
    if (differs := ours["label"].to_numpy() != second.tiles["label"].to_numpy()[places[shared]]).any():
        raise UserError(
            f"the two evaluations give other labels to {few(ours['id'][differs])}; use the same class names"
        )
    return places


def _matched(first: Analysis, second: Analysis, names: tuple[str | None, str | None]) -> list[tuple[Pair, Pair]]:
    sides = [[_named(each, name)] if name else each.pairs for each, name in zip((first, second), names, strict=True)]
    if any(names):
        bare = [side if len(side) == 1 else [pair for pair in side if pair[1] == NONE] for side in sides]
        if [len(side) for side in bare] == [1, 1]:
            return [(bare[0][0], bare[1][0])]
    are_single = len(first.evaluation.classifiers) == len(second.evaluation.classifiers) == 1
    found = [(one, other) for one in sides[0] for other in sides[1] if one[are_single:] == other[are_single:]]
    if not found:
        choices = " and ".join(few(map(_title, each.pairs), 8) for each in (first, second))
        raise UserError(f"name the two classifiers to compare; the evaluations have {choices}")
    return found


def _named(analysis: Analysis, name: str) -> Pair:
    known = {_title(pair): pair for pair in analysis.pairs}
    if (wanted := name.replace(" ", "")) not in known:
        raise UserError(f"there is no classifier {name}; choose from {few(known, 12)}")
    return known[wanted]


def _title(pair: Pair) -> str:
    return pair[0] if pair[1] == NONE else "+".join(pair)
