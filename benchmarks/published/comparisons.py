"""Figures of the reference runs that a report does not hold."""

from collections.abc import Iterator
from itertools import combinations
from typing import Any

import pandas as pd
from scipy import stats

from robustpath.analysis.intervals import difference_interval
from robustpath.analysis.spread import POOLED
from robustpath.analysis.summary import Analysis
from robustpath.config.base import NONE

EMPTY = "08_EMPTY"
FIDELITY = ("psnr", "ssim", "psd_mse")
ACCURACIES = ("clean", "attacked")


def by_fold(analysis: Analysis) -> Iterator[dict[str, Any]]:
    """Slide 06 holds nearly all the empty tiles, so those are also counted apart."""
    tiles = analysis.evaluation.tiles
    for case in analysis.ranking:
        scored = tiles.assign(clean=case.clean_scores(), attacked=case.scores["mean"])
        for fold, part in [*scored.groupby("fold"), (POOLED, scored)]:
            is_empty = part["label"] == EMPTY
            for kind, some in (("all", part), ("tissue", part[~is_empty]), ("empty", part[is_empty])):
                named = {"classifier": case.classifier, "fold": fold, "slides": "+".join(sorted(set(part["group"])))}
                yield named | {"tiles": kind, "n": len(some), **some[list(ACCURACIES)].mean()}


def by_seed(scores: pd.DataFrame) -> list[dict[str, Any]]:
    return scores.groupby(["defence", "seed"], sort=False).mean().reset_index().to_dict("records")


def paired_over_seeds(scores: pd.DataFrame) -> Iterator[dict[str, Any]]:
    """Each tile's difference is averaged over the seeds, so the interval is by tile and each tile counts once."""
    defences = [name for name in scores.index.unique("defence") if name != NONE]
    for first, second in combinations(defences, 2):
        for measure in (*ACCURACIES, *FIDELITY):
            ours, theirs = (scores[measure].xs(name) for name in (first, second))
            each_seed = (ours - theirs).groupby("seed").mean()
            ours, theirs = (each.groupby("id").mean().to_numpy() for each in (ours, theirs))
            if measure in ACCURACIES:
                interval = difference_interval(ours, theirs)
            else:
                interval = stats.ttest_rel(ours, theirs).confidence_interval()
            yield {
                "first": first,
                "second": second,
                "measure": measure,
                "n": len(ours),
                "difference": (ours - theirs).mean(),
                "ci_low": interval.low,
                "ci_high": interval.high,
                "lowest_seed": each_seed.min(),
                "highest_seed": each_seed.max(),
            }


def scores_by_tile(seeds: list[Analysis]) -> pd.DataFrame:
    """Under the one attack on the classifier alone. Fidelity is of the attacked tiles after the defence."""
    parts = {}
    for analysis in seeds:
        ids = pd.Index(analysis.evaluation.tiles["id"])
        for case in analysis.paper:
            (trial,) = case.attacks
            columns = {"clean": case.clean_scores(), "attacked": case.scores["mean"]}
            columns |= {name: trial.fidelity[name] for name in FIDELITY}
            parts[case.defence, analysis.evaluation.seed] = pd.DataFrame(columns, ids, dtype=float)
    return pd.concat(parts, names=["defence", "seed", "id"])
