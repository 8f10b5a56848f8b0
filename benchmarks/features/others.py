"""The report, and the start of a process."""

import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from PIL import Image
from scipy.stats import bootstrap

from benchmarks.common import COMMAND
from benchmarks.features.inputs import Row, Study, race
from robustpath import load_evaluation
from robustpath.evaluation.records import CONDITION
from robustpath.pipeline.paths import EVALUATION, REPORTS


def rows(study: Study) -> Iterator[Row]:
    result, charts = (
        load_evaluation(study.workspace / EVALUATION),
        len([*(study.workspace / REPORTS).glob("figures/*.png")]),
    )
    page, predictions = (study.workspace / REPORTS / "index.html").read_text(), result.predictions
    tiles = study.store.tiles[np.arange(page.count("iVBORw0KGgo") - charts) % len(study.store)]  # how a PNG begins
    with tempfile.TemporaryDirectory() as scratch:
        times = race(
            lambda: _stock_report(predictions, charts, tiles, Path(tempfile.mkdtemp(dir=scratch))),
            lambda: result.report(tempfile.mkdtemp(dir=scratch)),
        )
    yield Row(
        "The report", "pandas, SciPy's bootstrap, and as many charts and pictures", *times, study.stages["report"]
    )

    def started(*command: str) -> None:
        subprocess.run(command, cwd=study.workspace, check=True, capture_output=True)

    times = race(
        lambda: started(sys.executable, "-c", "import pandas, timm, torch"),
        lambda: started(sys.executable, "-c", "import stages.score, timm"),
    )
    yield Row("Starting a stage", "Importing torch, timm and pandas", *times)
    times = race(lambda: started(sys.executable, "-m", "dvc", "--help"), lambda: started(*COMMAND, "--help"))
    yield Row("`robustpath --help`", "`dvc --help`", *times)


def _stock_report(predictions: pd.DataFrame, charts: int, tiles: np.ndarray, out: Path) -> None:
    """An interval for each condition and for each of its classes, as our tables have."""

    def interval(right: pd.Series) -> tuple[float, float]:
        found = bootstrap([np.resize(right, max(len(right), 2))], np.mean, method="percentile")
        return tuple(found.confidence_interval)

    predictions.to_csv(out / "predictions.csv")
    right = predictions.assign(right=predictions["correct_draws"] / predictions["draws"])
    tables = [right.groupby(keys)["right"].agg(["mean", interval]) for keys in (CONDITION, [*CONDITION, "label"])]
    for number in range(charts):
        figure = Figure((4.6, 3), layout="constrained")
        figure.subplots().bar(range(8), tables[1]["mean"].iloc[8 * number : 8 * number + 8])
        figure.savefig(out / f"{number}.png", dpi=200)
    for number, tile in enumerate(tiles):
        Image.fromarray(tile).save(out / f"tile{number}.png")
    (out / "index.html").write_text("".join(table.to_html() for table in tables))
