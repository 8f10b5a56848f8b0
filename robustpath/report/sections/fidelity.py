"""What the defences do to the image: metrics, the loss ablation and power spectra."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from robustpath.analysis.fidelity import fidelity_means, purified_clean
from robustpath.analysis.summary import Analysis
from robustpath.config.base import NONE
from robustpath.data.tileset import Pixels
from robustpath.evaluation.fidelity import power_spectra
from robustpath.evaluation.records import Trial, example_count
from robustpath.report.charts import as_png, spectra_chart
from robustpath.report.document import Block, Cell, Figures, Heading, Picture, Table
from robustpath.report.variants import example, title_of, variants
from robustpath.report.wording import MISSING, accuracy_cell, counted, doubt_note, marks, number, trial_cell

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


def blocks(analysis: Analysis) -> Iterator[Block]:
    evaluation, source = analysis.evaluation, example(analysis)
    clean = purified_clean(evaluation)
    if not (clean or source.fidelity):
        return
    yield Heading("Image fidelity")
    yield from _table(clean, "Clean tiles after each defence", "fidelity_clean")
    if source.attack:
        attacked = {name: trial for name in (NONE, *evaluation.defences) if (trial := analysis.behind(name, source))}
        caption = title_of(source) + ", after each defence" * (len(attacked) > 1)
        yield from _table(attacked, caption, "fidelity_attacked")
    purifiers = {name: facts.distillation for name, facts in evaluation.defences.items() if facts.distillation}
    if len(purifiers) > 1:
        yield _ablation(analysis, source, purifiers)
    yield from _spectra(analysis, source)


def _cells(row: dict[str, Any], metrics: list[str]) -> list[str | Cell]:
    cells: list[str | Cell] = []
    for metric in metrics:
        decimals, clean = COLUMNS[metric][2], row.get(f"clean_{metric}")
        detail = "" if clean is None else f"clean {number(clean, decimals)}"
        if metric == "psnr" and row.get("identical"):
            detail = f"without {row['identical']:,} identical"
        cells.append(Cell(number(row.get(metric), decimals), detail))
    return cells


def _header(metrics: list[str]) -> list[str | Cell]:
    return [Cell(*COLUMNS[metric][:2]) for metric in metrics]


def _table(trials: dict[str, Trial], caption: str, name: str) -> Iterator[Table]:
    rows = [
        [defence, *_cells(row, list(COLUMNS)), f"{row['n']:,}"]
        for defence, trial in trials.items()
        if (row := fidelity_means(trial))
    ]
    if rows:
        yield Table(caption, ["Defence", *_header(list(COLUMNS)), "Tiles"], rows, NOTE, name)


def _ablation(analysis: Analysis, source: Trial, purifiers: dict[str, dict[str, Any]]) -> Table:
    classifier = source.condition.classifier
    rows: list[list[str | Cell]] = []
    for name, entry in purifiers.items():
        weights = [f"{title} {entry[key]:g}" for key, title in LOSSES.items() if entry[key]]
        weights += [f"J = {entry['wavelet']['levels']}"] * bool(entry["mdwt"] or entry["sawr"])
        attacked = analysis.behind(name, source) if source.attack else None
        case = analysis.headline(classifier, name)
        rows.append(
            [
                Cell(name, ", ".join(weights)),
                trial_cell(analysis, analysis.behind(name, analysis.clean(classifier))),
                trial_cell(analysis, attacked),
                accuracy_cell(analysis.accuracy(case.scores["mean"]), bool(case.doubt)) if case else MISSING,
                *_cells(
                    fidelity_means(attacked if source.attack else purified_clean(analysis.evaluation).get(name)),
                    ABLATION_COLUMNS,
                ),
            ]
        )
    header: list[str | Cell] = [Cell("Purifier", "loss weights"), "Clean", Cell("Attacked", "paper's protocol")]
    header += [Cell("Worst case", "adaptive"), *_header(ABLATION_COLUMNS)]
    note = (
        f"{title_of(source)} give the fidelity columns. The three accuracies (%) are of {classifier}, and may "
        "differ in their tiles. Each purifier was trained once, and the intervals leave out the luck of training."
    )
    return Table("Loss ablation", header, rows, note + doubt_note(rows), "ablation")


def _spectra(analysis: Analysis, source: Trial) -> Iterator[Figures]:
    clean, changed = analysis.evaluation.clean, variants(analysis, source)
    if clean is None or not changed:
        return
    n = min(example_count(clean[:1].shape[1:]), len(clean), *(len(variant.tiles) for variant in changed))

    def mean_spectrum(tiles: Pixels) -> np.ndarray:
        return power_spectra(tiles[:n]).mean(0)

    spectra = {variant.name: mean_spectrum(variant.tiles) for variant in changed}
    png = as_png(spectra_chart(mean_spectrum(clean), spectra), marks(analysis.evaluation))
    caption = f"Radial power spectra and their residuals, mean of {counted(n, 'tile')}. {title_of(source)}."
    yield Figures([Picture("spectra", png, Cell(caption))])
