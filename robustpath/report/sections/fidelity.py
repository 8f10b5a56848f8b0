"""What the defences do to the image: metrics, the loss ablation and power spectra."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from robustpath.config.base import NONE
from robustpath.evaluation.fidelity import power_spectra
from robustpath.evaluation.records import Condition
from robustpath.report.charts import as_png, spectra_chart
from robustpath.report.document import Block, Cell, Figures, Heading, Picture, Table
from robustpath.report.findings import Findings
from robustpath.report.variants import example_classifier, example_title, variants
from robustpath.report.wording import MISSING, accuracy_cell, counted, doubt_note, number

SPECTRUM_TILES, SPECTRUM_PIXELS = 256, 2**21
COLUMNS = {  # metric: title, unit, decimals
    "psnr": ("PSNR", "dB", 1),
    "ssim": ("SSIM", "", 3),
    "sharpness": ("Sharpness", "Sobel", 1),
    "laplacian_variance": ("Laplacian", "variance", 0),
    "psd_mse": ("PSD", "MSE", 2),
    "high_band_mse": ("High band", "MSE", 2),
    "haematoxylin_mae": ("H map", "error", 3),
    "eosin_mae": ("E map", "error", 3),
}
ABLATION_COLUMNS = ["psnr", "ssim", "sharpness", "laplacian_variance", "psd_mse", "high_band_mse"]
LOSSES = {"consistency": "distillation", "guide": "guide", "mdwt": "mDWT", "sawr": "SAWR", "semantic": "semantic"}
NOTE = (
    "Means over tiles, each against its clean original. Higher is better for PSNR and SSIM, closer to the clean value "
    "for sharpness and Laplacian variance, and lower for the errors."
)


def blocks(findings: Findings) -> Iterator[Block]:
    if not findings.fidelity_of:
        return
    yield Heading("Image fidelity")
    defences = findings.params.defence_names
    clean = {name: Condition(NONE, name) for name in defences}
    yield from _table(findings, clean, "Clean tiles after each defence", "fidelity_clean")
    if example := findings.example:
        attacked = {name: each.condition for name in (NONE, *defences) if (each := findings.behind(name, example))}
        yield from _table(findings, attacked, f"{example_title(findings)}, after each defence", "fidelity_attacked")
    if len(findings.params.purifiers) > 1:
        yield _ablation(findings)
    yield from _spectra(findings)


def _cells(row: Any, metrics: list[str]) -> list[str | Cell]:
    cells: list[str | Cell] = []
    for metric in metrics:
        decimals, clean = COLUMNS[metric][2], getattr(row, f"clean_{metric}", None)
        detail = "" if clean is None else f"clean {number(clean, decimals)}"
        if metric == "psnr" and row is not None and row.identical:
            detail = f"without {row.identical:,} identical"
        cells.append(Cell(number(getattr(row, metric, None), decimals), detail))
    return cells


def _header(metrics: list[str]) -> list[str | Cell]:
    return [Cell(*COLUMNS[metric][:2]) for metric in metrics]


def _table(findings: Findings, conditions: dict[str, Condition], caption: str, name: str) -> Iterator[Table]:
    rows = [
        [defence, *_cells(row, list(COLUMNS)), f"{row.n:,}"]
        for defence, condition in conditions.items()
        if (row := findings.fidelity_of.get(condition))
    ]
    if rows:
        yield Table(caption, ["Defence", *_header(list(COLUMNS)), "Tiles"], rows, NOTE, name)


def _ablation(findings: Findings) -> Table:
    accuracy, classifier = findings.outcomes.accuracy, example_classifier(findings)
    rows: list[list[str | Cell]] = []
    for name, entry in findings.params.purifiers.items():
        weights = [f"{title} {weight:g}" for key, title in LOSSES.items() if (weight := getattr(entry, key))]
        weights += [f"J = {entry.wavelet.levels}"] * bool(entry.mdwt or entry.sawr)
        attacked = findings.behind(name, findings.example) if findings.example else None
        condition = attacked.condition if attacked else Condition(NONE, name)
        case = findings.headline(classifier, name)
        rows.append(
            [
                Cell(name, ", ".join(weights)),
                accuracy_cell(accuracy(findings.outcomes.clean(classifier, name).scores["mean"])),
                accuracy_cell(accuracy(attacked.scores["mean"]), condition in findings.failed) if attacked else MISSING,
                accuracy_cell(accuracy(case.scores["mean"]), bool(case.doubt)) if case else MISSING,
                *_cells(findings.fidelity_of.get(condition), ABLATION_COLUMNS),
            ]
        )
    header: list[str | Cell] = [Cell("Purifier", "loss weights"), "Clean", Cell("Attacked", "paper's protocol")]
    header += [Cell("Worst case", "adaptive"), *_header(ABLATION_COLUMNS)]
    note = (
        f"{example_title(findings)} give the fidelity columns. The three accuracies (%) are of {classifier}, and may "
        "differ in their tiles. Each purifier was trained once, and the intervals leave out the luck of training."
    )
    return Table("Loss ablation", header, rows, note + doubt_note(rows), "ablation")


def _spectra(findings: Findings) -> Iterator[Figures]:
    if not (changed := variants(findings)):
        return
    most = min(SPECTRUM_TILES, max(1, SPECTRUM_PIXELS // findings.about.size**2))
    n = min(most, *(len(variant.tiles) for variant in changed))

    def mean_spectrum(tiles: np.ndarray) -> np.ndarray:
        return power_spectra(tiles[:n]).mean(0)

    spectra = {variant.name: mean_spectrum(variant.tiles) for variant in changed}
    png = as_png(spectra_chart(mean_spectrum(findings.clean_tiles(n)), spectra), findings.marks)
    caption = f"Radial power spectra and their residuals, mean of {counted(n, 'tile')}. {example_title(findings)}."
    yield Figures([Picture("spectra", png, Cell(caption))])
