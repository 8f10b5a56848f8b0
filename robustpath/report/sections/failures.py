"""The data of the page's browser of failures."""

import base64
import math
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from robustpath.analysis.accuracy import budget_of
from robustpath.analysis.changes import change_title
from robustpath.analysis.curves import Curve
from robustpath.analysis.summary import Analysis
from robustpath.evaluation.records import Trial
from robustpath.report.document import Block, Browser, Heading, Paragraph
from robustpath.report.tiles import png_of
from robustpath.report.wording import budget_unit

MOST_ROWS = 5000


def blocks(analysis: Analysis, picture_bytes: int) -> Iterator[Block]:
    """`picture_bytes` is the room in the page for tissue."""
    evaluation = analysis.evaluation
    trials = evaluation.all_trials
    tables = [_failures(analysis, trial).assign(condition=number) for number, trial in enumerate(trials)]
    if not (total := sum(int(table["total"].max()) for table in tables if len(table))):
        return
    # Every condition gets its first failures in before any gets more.
    listed = pd.concat(tables).sort_values("rank", kind="stable")[:MOST_ROWS]
    pictures, rows = _Pictures(picture_bytes), []
    # A pair's rows all show one search, so that they can be sorted: that at the main budget if there is one.
    searches = sorted(analysis.curves, key=lambda curve: budget_of(curve.largest) == analysis.budget)
    flips = {analysis.pair_of(curve.largest): curve for curve in searches if curve.flips is not None}
    for row in listed.itertuples():
        trial, tile = trials[row.condition], evaluation.tiles.iloc[row.tile]
        flip = _flip(flips.get(analysis.pair_of(trial)), row.tile)
        answer = evaluation.about.classes[row.answer]
        facts = [row.condition, tile["id"], tile["group"], tile["label"], answer, round(row.confidence, 4), flip]
        rows.append([*facts, pictures.of(trial, row.kept)])
    conditions = [[*analysis.pair_of(trial), _title(trial)] for trial in trials]
    yield Heading("Failures, tile by tile")
    yield Paragraph(
        "Tiles that are wrong when clean, and tiles that were right and that a change made wrong."
        + f" Of {total:,}, these are the first {len(rows):,}, findings first; predictions.csv has all."
        * (total > len(rows))
        + " Pictures are kept for the first few of each class." * bool(pictures.known)
    )
    yield Browser({"conditions": conditions, "rows": rows, "pictures": list(pictures.known)})


def _failures(analysis: Analysis, trial: Trial) -> pd.DataFrame:
    """On the first draw: those with pictures, then the findings, then by confidence."""
    evaluation = analysis.evaluation
    labels, answers = evaluation.labels[: len(trial)], evaluation.decisions(trial)[0]
    is_failure = answers != labels
    if trial.attack:
        is_failure &= evaluation.decisions(analysis.clean(*analysis.pair_of(trial)))[0, : len(trial)] == labels
    tiles = np.flatnonzero(is_failure)
    kept = pd.Index(trial.failures.rows if trial.failures else []).get_indexer(tiles)
    confidence = trial.probabilities[0, tiles, answers[tiles]].astype(float)
    order = np.lexsort((-confidence, ~evaluation.is_positive[labels[tiles]], kept, kept < 0))[:MOST_ROWS]
    columns = {"tile": tiles, "answer": answers[tiles], "confidence": confidence, "kept": kept}
    table = pd.DataFrame({name: values[order] for name, values in columns.items()})
    return table.assign(rank=np.arange(len(table)), total=len(tiles))


def _flip(curve: Curve | None, tile: int) -> list[Any] | None:
    """Its size, and how that is written."""
    if not curve or curve.flips is None or tile >= len(curve.flips) or math.isinf(size := curve.flips[tile]):
        return None
    scale, unit = budget_unit(curve.largest)
    return [float(size), f"{budget_of(curve.largest).split()[0]} {scale * size:.3g}{unit}"]


def _title(trial: Trial) -> str:
    if not trial.attack:
        return "Clean"
    if trial.attack.lab_change:
        return change_title(trial) + ", aimed at the finding" * trial.attack.at_finding
    return f"{trial.condition.attack} at {budget_of(trial)}"


class _Pictures:
    """Each distinct picture once, for as long as there is room."""

    def __init__(self, room: int) -> None:
        self.room, self.known = room, dict[str, int]()

    def of(self, trial: Trial, place: int) -> list[Any] | None:
        """The numbers of the clean tile, the changed one and the one after the defence."""
        if place < 0 or self.room <= 0 or not (kept := trial.failures):
            return None
        return [
            None if tiles is None else self._number(tiles[place]) for tiles in (kept.clean, kept.changed, kept.purified)
        ]

    def _number(self, tile: np.ndarray) -> int:
        if (text := base64.b64encode(png_of(tile)).decode()) not in self.known:
            self.room -= len(text)
        return self.known.setdefault(text, len(self.known))
