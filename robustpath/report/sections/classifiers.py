"""The classifiers on clean tiles: metrics, confusion, learning curves, and what WaSA-Net looks at."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from robustpath.report.charts import MAX_NUMBERED_CLASSES, as_png, confusion_chart, learning_chart
from robustpath.report.document import Block, Cell, Figures, Heading, Picture, Strip, Table
from robustpath.report.findings import Findings
from robustpath.report.tiles import tile_picture, with_tokens
from robustpath.report.wording import accuracy_cell, listed, number, percent

SHARES = {
    "balanced_accuracy": Cell("Balanced", "accuracy"),
    "macro_precision": Cell("Precision", "macro"),
    "macro_recall": Cell("Recall", "macro"),
    "macro_f1": Cell("F1", "macro"),
}
BANDS = [Cell("LL", "coarse"), Cell("LH", "detail"), Cell("HL", "detail"), Cell("HH", "diagonal")]


def blocks(findings: Findings) -> Iterator[Block]:
    yield Heading("Classifiers")
    yield _table(findings)
    pictures = [_confusion(findings, name) for name in findings.metrics]
    if findings.histories:
        png = as_png(learning_chart(findings.histories), findings.marks)
        pictures.append(Picture("learning_curves", png, Cell("Learning curves. Solid lines are on validation tiles.")))
    yield Figures(pictures)
    for name, folder in findings.run.score_folders.items():
        if (path := folder / "attention.npz").exists():
            yield from _attention(findings, name, path)


def _table(findings: Findings) -> Table:
    speeds = findings.run.timings.get("score", {}).get("tiles_per_second", {})
    rows: list[list[str | Cell]] = [
        [
            Cell(name, findings.params.classifiers[name].arch or "your own model"),
            accuracy_cell(findings.outcomes.accuracy(findings.outcomes.clean(name).scores["mean"])),
            *(percent(metrics[key]) for key in SHARES),
            number(metrics["macro_auc"], 3),
            number(metrics["kappa"], 3),
            number(metrics["parameters"] or None, 0),
            number(speeds.get(name), 0),
        ]
        for name, metrics in findings.metrics.items()
    ]
    header: list[str | Cell] = ["Classifier", "Accuracy", *SHARES.values(), Cell("AUC", "macro"), "Kappa"]
    header += ["Parameters", Cell("Tiles", "a second")]
    note = "Accuracy to F1 are in per cent."
    if absent := sorted({label for metrics in findings.metrics.values() for label in metrics["absent_classes"]}):
        note += f" No scored tile is of class {listed(absent)}."
    return Table(f"On {len(findings.rows):,} clean tiles, with no defence", header, rows, note, "classifiers")


def _confusion(findings: Findings, name: str) -> Picture:
    classes = findings.about.classes
    chart = confusion_chart(name, np.array(findings.metrics[name]["confusion"]), classes)
    caption = f"Confusion matrix of {name}, shaded by the share of each true class."
    if len(classes) > MAX_NUMBERED_CLASSES:
        caption += " Classes are numbered as under Provenance."
    return Picture(f"confusion.{name}", as_png(chart, findings.marks), Cell(caption))


def _attention(findings: Findings, name: str, path: Path) -> Iterator[Block]:
    with np.load(path) as stored:
        weights, selected = stored["band_weights"], stored["selected"]
    labels = findings.outcomes.labels[: len(weights)]
    rows: list[list[str | Cell]] = [
        [label, *(number(weight, 3) for weight in members.mean(0)), f"{len(members):,}"]
        for label in findings.about.classes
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
    for index, tile in enumerate(findings.clean_tiles(min(len(selected), findings.params.report.gallery_tiles))):
        lit = with_tokens(tile, selected[index])
        pictures.append(tile_picture(findings, f"tokens.{name}.{index}.tile", tile, Cell(labels[index])))
        pictures.append(tile_picture(findings, f"tokens.{name}.{index}", lit, Cell(f"Tokens of {labels[index]}")))
    if pictures:
        yield Strip("Selected tokens: the brighter a cell, the more blocks attended to it", pictures)
