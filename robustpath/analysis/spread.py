"""How a figure varies over folds and seeds, which no interval of one run shows."""

import numpy as np
import pandas as pd

from robustpath.analysis.headline import WorstCase

COLUMNS = ["classifier", "defence", "change", "seed", "fold", "n", "accuracy", "doubt"]
POOLED = 0


def repeat_table(by_seed: list[list[WorstCase]]) -> pd.DataFrame:
    """A row for each case, seed and fold, where the fold 0 stands for all."""
    rows = []
    for case in (case for cases in by_seed for case in cases):
        evaluation, scores = case.scoring.evaluation, case.scores["mean"]
        folds = evaluation.tiles["fold"].to_numpy()[: case.n] if "fold" in evaluation.tiles else np.array([])
        parts = {POOLED: scores} | {fold: scores[folds == fold] for fold in np.unique(folds)}
        named = (*case.pair, case.budget, evaluation.seed)
        rows += [(*named, fold, len(part), part.mean(), case.doubt) for fold, part in parts.items()]
    return pd.DataFrame(rows, columns=COLUMNS)


def spreads(rows: pd.DataFrame) -> dict[str, pd.Series]:
    """Of one case's rows: the accuracies over the first seed's folds, and over the seeds, where there are several."""
    is_pooled = rows["fold"] == POOLED
    first_seed = rows[~is_pooled & (rows["seed"] == rows["seed"].iloc[0])] if len(rows) else rows
    found = {"folds": first_seed["accuracy"], "seeds": rows[is_pooled]["accuracy"]}
    return {name: values for name, values in found.items() if len(values) > 1}
