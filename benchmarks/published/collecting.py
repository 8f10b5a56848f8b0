"""From a finished workspace to its folder of CSVs in docs/results."""

import re
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pandas as pd

from benchmarks.common import preset
from benchmarks.published.comparisons import by_fold, by_seed, paired_over_seeds, scores_by_tile
from benchmarks.published.picture import draw
from benchmarks.published.tables import RESULTS
from robustpath.analysis.summary import Analysis
from robustpath.config.loading import load_params
from robustpath.evaluation.storage import read_evaluation
from robustpath.pipeline.paths import EVALUATION, PARAMS, RUNS

COPIED = ["results", "fidelity"]
COPIED += [f"tables/{name}" for name in ("headline", "differences", "changes", "certified", "classifiers", "groups")]


def collect(workspace: Path) -> None:
    name, evaluation = _preset_of(workspace), read_evaluation(workspace / EVALUATION)
    if name == "demo":
        return draw(evaluation, RESULTS.parent / "demo.png")
    out, analysis = RESULTS / name, Analysis(evaluation)
    shutil.rmtree(out, ignore_errors=True)
    out.mkdir(parents=True)
    for file in (workspace / f"reports/{each}.csv" for each in COPIED):
        if len(pd.read_csv(file)):
            shutil.copyfile(file, out / file.name)
    seeds = [analysis, *map(Analysis, evaluation.other_seeds)]
    made = {"stages": _stages(workspace), "checks": (vars(check) for each in seeds for check in each.checks)}
    if "fold" in evaluation.tiles:
        made["by_fold"] = by_fold(analysis)
    if evaluation.other_seeds:
        scores = scores_by_tile(seeds)
        made |= {"by_seed": by_seed(scores), "paired": paired_over_seeds(scores)}
    for title, rows in made.items():
        pd.DataFrame(rows).to_csv(out / f"{title}.csv", index=False)


def _preset_of(workspace: Path) -> str:
    """An edited run must not pass for the preset's. Only where the tiles lie and how it ran may differ."""
    named = re.match(r"# Preset `(.+?)`", (workspace / PARAMS).read_text(encoding="utf-8"))
    ignored = {"data": {"root"}, "runtime": True}
    ran = load_params(workspace / PARAMS).model_dump(exclude=ignored)
    if not named or ran != preset(named[1]).model_dump(exclude=ignored):
        raise SystemExit(f"{workspace / PARAMS} is not an unchanged preset")
    return named[1]


def _stages(workspace: Path) -> Iterator[dict[str, Any]]:
    """Those of further folds and seeds stand in place of `repeats`, which only runs them."""
    for run in (workspace, *sorted((workspace / RUNS).glob("*/"))):
        for stage, timing in read_evaluation(run / EVALUATION).timings.items():
            if stage != "repeats":
                kept = {key: timing.get(key) for key in ("seconds", "peak_megabytes", "device", "precision", "resumed")}
                yield {"run": "" if run == workspace else run.name, "stage": stage, **kept}
