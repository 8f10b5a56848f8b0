"""What attacks and defences do to the image, as means over tiles."""

from typing import Any

import numpy as np
import pandas as pd

from robustpath.analysis.accuracy import condition_columns
from robustpath.config.base import NONE
from robustpath.evaluation.fidelity import METRICS
from robustpath.evaluation.records import CONDITION, Evaluation, Trial


def fidelity_means(trial: Trial | None) -> dict[str, Any]:
    """Empty for a trial without fidelity. `identical` counts the tiles left out of the PSNR's mean."""
    if trial is None or not trial.fidelity:
        return {}
    tiles = pd.DataFrame(trial.fidelity)
    identical = np.isinf(tiles["psnr"])
    means = tiles.assign(psnr=tiles["psnr"].mask(identical)).mean()
    return {"n": len(tiles), "identical": int(identical.sum()), **means}


def purified_clean(evaluation: Evaluation) -> dict[str, Trial]:
    """For each defence, the one clean trial that holds its pixels and fidelity."""
    return {trial.condition.defence: trial for trial in evaluation.trials if trial.fidelity and not trial.attack}


def fidelity_table(evaluation: Evaluation) -> pd.DataFrame:
    """The rows of fidelity.csv. Purified clean tiles are the same for every classifier, so they name none."""
    clean = purified_clean(evaluation).values()
    rows = [
        condition_columns(trial) | fidelity_means(trial) | ({} if trial.attack else {"classifier": NONE})
        for trial in evaluation.trials
        if trial.fidelity and (trial.attack or trial in clean)
    ]
    return pd.DataFrame(rows, columns=[*CONDITION, "n", "identical", *METRICS, "rounded"])
