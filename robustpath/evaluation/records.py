"""The per-tile records that stages store, and from which every figure in the report is computed."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from robustpath.config.base import NONE

CONDITION = ["classifier", "defence", "attack", "threat", "norm", "eps"]
TEXT_COLUMNS = ["id", "group", "label", "target", "prediction", *CONDITION[:-1]]


class BudgetKey(NamedTuple):
    """A budget as the tables group and print it."""

    norm: str
    eps: float

    @staticmethod
    def of(norm: str, eps: float) -> "BudgetKey":
        """4/255 and 0.015686 are one budget."""
        return BudgetKey(norm, round(eps * 255, 3) / 255 if norm == "linf" else eps)

    def __str__(self) -> str:
        return f"L-inf {self.eps * 255:g}/255" if self.norm == "linf" else f"L2 {self.eps:g}"


@dataclass(frozen=True)
class Condition:
    """What was done to a tile. `threat` is `none`, `classifier` or `adaptive`."""

    classifier: str
    defence: str = NONE
    attack: str = NONE
    threat: str = NONE
    norm: str = NONE
    eps: float = 0.0


def prediction_records(
    tiles: pd.DataFrame,
    condition: Condition,
    probabilities: np.ndarray,
    classes: list[str],
    targets: np.ndarray | None = None,
    unchanged: np.ndarray | bool = False,
) -> pd.DataFrame:
    """A row per tile. `tiles` has id, group and label; `probabilities` is (draws, tiles, classes).

    `unchanged` marks tiles that the attack returned as they were. `target` is empty if it was untargeted.
    """
    names = np.array(classes, dtype=object)
    votes = np.eye(len(classes), dtype=int)[probabilities.argmax(-1)].sum(0)
    # The mean probability only breaks ties, so neither the label nor the class order decides one.
    winners = (votes + probabilities.mean(0) / 2).argmax(-1)
    rows = np.arange(len(tiles))
    labels = pd.Index(classes).get_indexer(tiles["label"])
    return (
        tiles[["id", "group", "label"]]
        .reset_index(drop=True)
        .assign(
            **asdict(condition),
            target="" if targets is None else names[targets],
            prediction=names[winners],
            draws=len(probabilities),
            correct_draws=votes[rows, labels],
            target_draws=0 if targets is None else votes[rows, targets],
            unchanged=unchanged,
        )
    )


def write_records(records: pd.DataFrame, path: Path) -> None:
    records.to_csv(path, index=False, lineterminator="\n")


def read_records(path: Path) -> pd.DataFrame:
    """Names stay text: a class may be called `NA` and a patient `007`."""
    as_text = dict.fromkeys(TEXT_COLUMNS, str)
    return pd.read_csv(path, dtype=as_text, keep_default_na=False)
