"""The classifiers on clean tiles: metrics, confusion, learning curves, and what WaSA-Net looks at."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from robustpath.analysis.metrics import clean_metrics
from robustpath.analysis.summary import Analysis
from robustpath.report.charts import MAX_NUMBERED_CLASSES, as_png, confusion_chart, learning_chart
from robustpath.report.document import Block, Cell, Figures, Heading, Picture, Strip, Table
from robustpath.report.tiles import tile_picture, with_tokens
from robustpath.report.wording import doubt_note, listed, marks, number, percent, trial_cell, without_empty_columns

SHARES = {
    "balanced_accuracy": Cell("Balanced", "accuracy"),
    "macro_precision": Cell("Precision", "macro"),
    "macro_recall": Cell("Recall", "macro"),
    "macro_f1": Cell("F1", "macro"),
}
BANDS = [Cell("LL", "coarse"), Cell("LH", "detail"), Cell("HL", "detail"), Cell("HH", "diagonal")]


def blocks(analysis: Analysis, tiles_shown: int) -> Iterator[Block]:
    evaluation, by_classifier = analysis.evaluation, clean_metrics(analysis)
    yield Heading("Classifiers")
    yield _table(analysis, by_classifier)
    pictures = [_confusion(analysis, name, metrics["confusion"]) for name, metrics in by_classifier.items()]
    if histories := {name: pd.DataFrame(each.history) for name, each in evaluation.classifiers.items() if each.history}:
        png = as_png(learning_chart(histories), marks(evaluation))
        pictures.append(Picture("learning_curves", png, Cell("Learning curves. Solid lines are on validation tiles.")))
    yield Figures(pictures)
    for name in evaluation.classifiers:
        if "band_weights" in analysis.clean(name).measures:
            yield from _attention(analysis, name, tiles_shown)


def _table(analysis: Analysis, by_classifier: dict[str, dict[str, Any]]) -> Table:
    speeds = analysis.evaluation.timings.get("score", {}).get("tiles_per_second", {})
    rows: list[list[str | Cell]] = [
        [
            Cell(name, analysis.evaluation.classifiers[name].arch or "your own model"),
            trial_cell(analysis, analysis.clean(name)),
            *(percent(metrics[key]) for key in SHARES),
            number(metrics["macro_auc"], 3),
            number(metrics["kappa"], 3),
            number(analysis.clean(name).parameters or None, 0),
            number(speeds.get(name), 0),
        ]
        for name, metrics in by_classifier.items()
    ]
    header: list[str | Cell] = ["Classifier", "Accuracy", *SHARES.values(), Cell("AUC", "macro"), "Kappa"]
    header += ["Parameters", Cell("Tiles", "a second")]
    note = "Accuracy to F1 are in per cent."
    if absent := sorted({label for metrics in by_classifier.values() for label in metrics["absent_classes"]}):
        note += f" No scored tile is of class {listed(absent)}."
    caption = f"On {len(analysis.evaluation.tiles):,} clean tiles, with no defence"
    return without_empty_columns(Table(caption, header, rows, note + doubt_note(rows), "classifiers"))


def _confusion(analysis: Analysis, name: str, counts: list[list[int]]) -> Picture:
    classes = analysis.evaluation.about.classes
    chart = confusion_chart(name, np.array(counts), classes)
    caption = f"Confusion matrix of {name}, shaded by the share of each true class."
    if len(classes) > MAX_NUMBERED_CLASSES:
        caption += " Classes are numbered as under Provenance."
    return Picture(f"confusion.{name}", as_png(chart, marks(analysis.evaluation)), Cell(caption))


def _attention(analysis: Analysis, name: str, tiles_shown: int) -> Iterator[Block]:
    measures, clean = analysis.clean(name).measures, analysis.evaluation.clean
    weights, selected = measures["band_weights"], measures["selected"][:tiles_shown]
    labels = analysis.evaluation.tiles["label"].to_numpy()[: len(weights)]
    rows: list[list[str | Cell]] = [
        [label, *(number(weight, 3) for weight in members.mean(0)), f"{len(members):,}"]
        for label in analysis.evaluation.about.classes
        if len(members := weights[labels == label])
    ]
    yield Heading(f"What {name} looks at", level=3)
    yield Table(
        "Mean weight of each wavelet band",
        ["Class", *BANDS, "Tiles"],
        rows,
        name=f"bands_{name}",
        folded=len(rows) > MAX_NUMBERED_CLASSES,
    )
    pictures = []
    for index, tile in enumerate(clean[: len(selected)] if clean is not None and len(selected) else ()):
        lit = with_tokens(tile, selected[index])
        pictures.append(tile_picture(analysis, f"tokens.{name}.{index}.tile", tile, Cell(labels[index])))
        pictures.append(tile_picture(analysis, f"tokens.{name}.{index}", lit, Cell(f"Tokens of {labels[index]}")))
    if pictures:
        yield Strip("Selected tokens: the brighter a cell, the more blocks attended to it", pictures)
