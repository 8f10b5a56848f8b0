"""`compare`: two saved evaluations side by side. It needs no torch."""

import os
from pathlib import Path

import pandas as pd

from robustpath.analysis.comparison import comparison
from robustpath.analysis.summary import Analysis
from robustpath.evaluation.records import Evaluation
from robustpath.evaluation.storage import EVALUATION_FILE, read_evaluation

Given = Evaluation | str | os.PathLike[str]
PLACES = (".", "evaluation", "data/evaluation")  # as `Result.save`, `audit` and `dvc repro` leave it


def compare(first: Given, second: Given, *, names: tuple[str | None, str | None] = (None, None)) -> pd.DataFrame:
    """Two models or two runs, paired on the tiles that they share.

    Args:
        first: A result of `evaluate`, or the folder of a saved one, of an audit or of a workspace.
        second: The same; it may be `first` again.
        names: The classifier to take from each, as `NAME` or `NAME+DEFENCE`. By default those of the same name are
            compared, or the only one of each.

    Returns:
        A row for each change that both met, with the first's figure minus the second's and its 95% interval.
    """
    return comparison(Analysis(_opened(first)), Analysis(_opened(second)), names)


def _opened(given: Given) -> Evaluation:
    if isinstance(given, Evaluation):
        return given
    folders = [Path(given).expanduser() / place for place in PLACES]
    return read_evaluation(next((folder for folder in folders if (folder / EVALUATION_FILE).is_file()), folders[0]))
