"""Charts as PNG, narrow enough to read on a phone, in Okabe and Ito's colour-blind-safe colours."""

import io
import textwrap
import warnings
from itertools import cycle
from typing import NamedTuple

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from robustpath.analysis.intervals import Estimate

BLUE, VERMILION, GREY = "#0072b2", "#d55e00", "#555e68"
COLOURS = [BLUE, VERMILION, "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000"]
STYLE = {
    "font.size": 9,
    "legend.fontsize": 8.5,
    "legend.frameon": False,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titlesize": 9.5,
    "grid.color": "#e5e8eb",
    "lines.markersize": 4,
    "text.parse_math": False,  # a class may have $ in its name
}
WIDTH_INCHES, DPI = 4.6, 200
MAX_NUMBERED_CLASSES = 12


class HeadlineRow(NamedTuple):
    name: str
    worst: Estimate
    clean: float
    classifier_only: float


def as_png(figure: Figure, marks: list[str]) -> bytes:
    if marks:
        figure.suptitle(". ".join(marks), x=0.99, ha="right", fontsize=8, color=VERMILION)
    stream = io.BytesIO()
    with warnings.catch_warnings():
        # Classes are numbered too, so one in a script that the font lacks can still be looked up.
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        figure.savefig(stream, format="png", dpi=DPI, pil_kwargs={"compress_level": 3})
    return stream.getvalue()


def overview_chart(rows: list[str], series: dict[str, list[Estimate | None]], commonest: float) -> Figure:
    figure = _figure(1.2 + len(rows) * (0.2 + 0.14 * len(series)) + _legend_inches(len(series)))
    axes, height = figure.subplots(), 0.8 / len(series)
    for number, (name, estimates) in enumerate(series.items()):
        shown = {row - 0.4 + height * (number + 0.5): each for row, each in enumerate(estimates) if each}
        low, value, high = 100 * np.array([(each.low, each.value, each.high) for each in shown.values()]).T
        axes.barh(list(shown), value, height * 0.9, color=COLOURS[number], label=_short(name))
        axes.hlines(list(shown), low, high, "black", lw=1)
        for place, figure_shown, end in zip(shown, value, high, strict=True):
            axes.text(end + 1.5, place, f"{figure_shown:.0f}", va="center", size=8)
    axes.axvline(100 * commonest, color=GREY, ls=":", label="Always the commonest class")
    axes.set_yticks(range(len(rows)), [row.replace(", ", ",\n", 1) for row in rows])
    axes.set(xlim=(0, 108), ylim=(len(rows) - 0.5, -0.5), xlabel="Accuracy (%)")
    figure.legend(loc="outside lower center", ncols=2)
    return figure


def headline_chart(rows: list[HeadlineRow], budget: str) -> Figure:
    figure = _figure(1.4 + 0.3 * len(rows))
    axes, places = figure.subplots(), np.arange(len(rows))
    worst = 100 * np.array([(row.worst.low, row.worst.value, row.worst.high) for row in rows]).T
    axes.hlines(places, worst[0], worst[2], BLUE)
    axes.plot(worst[1], places, "o", color=BLUE, ms=6, label="Worst case", zorder=3)
    axes.plot([100 * row.clean for row in rows], places, "|", color="black", ms=11, mew=1.8, label="Clean")
    if not np.isnan(classifier_only := [100 * row.classifier_only for row in rows]).all():
        axes.plot(classifier_only, places, "D", color=VERMILION, mfc="none", ms=5, label="Paper's protocol")
    axes.set_yticks(places, [textwrap.fill(row.name, 26) for row in rows])
    axes.set(xlim=(-3, 103), ylim=(len(rows) - 0.5, -0.5), xlabel=f"Accuracy at {budget} (%)")
    axes.grid(axis="x")
    figure.legend(loc="outside lower center", ncols=3)
    return figure


def budget_chart(
    title: str, unit: str, curves: dict[str, tuple[list[float], list[Estimate]]], in_steps: bool
) -> Figure:
    figure = _figure(2.7 + _legend_inches(len(curves)))
    axes = _lines(figure.subplots())
    for name, (budgets, estimates) in curves.items():
        low, value, high = 100 * np.array([(each.low, each.value, each.high) for each in estimates]).T
        (line,) = axes.plot(budgets, value, label=_short(name), drawstyle="steps-post" if in_steps else "default")
        if len(curves) <= 4:
            axes.fill_between(
                budgets, low, high, color=line.get_color(), alpha=0.12, lw=0, step="post" if in_steps else None
            )
    axes.xaxis.set_major_locator(MaxNLocator(4, steps=[1, 2, 5, 10]))  # a small budget has long labels
    axes.set(title=title, xlabel=unit, ylabel="Accuracy (%)", ylim=(-3, 103))
    figure.legend(loc="outside lower center", ncols=2)
    return figure


def certified_chart(title: str, unit: str, certified: dict[float, float], attacked: dict[float, float]) -> Figure:
    figure = _figure(2.9)
    axes = _lines(figure.subplots())
    for shares, label, colour in ((attacked, "Attacked", VERMILION), (certified, "Certified", BLUE)):
        if shares:
            axes.plot(list(shares), [100 * share for share in shares.values()], color=colour, label=label)
    if both := [budget for budget in certified if budget in attacked]:
        low, high = ([100 * shares[budget] for budget in both] for shares in (certified, attacked))
        axes.fill_between(both, low, high, color=GREY, alpha=0.12, lw=0)
    axes.set(title=title, xlabel=unit, ylabel="Accuracy (%)", ylim=(-3, 103))
    figure.legend(loc="outside lower center", ncols=2)
    return figure


def confusion_chart(name: str, counts: np.ndarray, classes: list[str]) -> Figure:
    few = len(classes) <= MAX_NUMBERED_CLASSES
    figure = _figure(min(4.0, 1.6 + 0.22 * len(classes)))
    axes = figure.subplots()
    shares = counts / counts.sum(1, keepdims=True).clip(1)
    axes.pcolormesh(np.arange(len(classes)) + 1, np.arange(len(classes)) + 1, shares, cmap="Blues", vmin=0, vmax=1)
    axes.invert_yaxis()
    if few:
        places = range(1, len(classes) + 1)
        axes.set_xticks(places)
        axes.set_yticks(places, [f"{_short(label, 18)}  {place}" for place, label in enumerate(classes, 1)])
        for row, column in np.argwhere(counts):
            colour = "white" if shares[row, column] > 0.55 else "black"
            axes.text(column + 1, row + 1, counts[row, column], color=colour, size=8, ha="center", va="center")
    axes.set(title=name, xlabel="Predicted class", ylabel="True class")
    return figure


def learning_chart(histories: dict[str, pd.DataFrame]) -> Figure:
    figure = _figure(4.2 + _legend_inches(len(histories) + 3))
    top, bottom = figure.subplots(2, sharex=True)
    for (name, history), colour, marker in zip(histories.items(), cycle(COLOURS), cycle("os^Dv")):
        top.plot(history["epoch"], 100 * history["val_accuracy"], marker=marker, color=colour, label=_short(name))
        if "val_robust_accuracy" in history:
            top.plot(history["epoch"], 100 * history["val_robust_accuracy"], ":", marker=marker, color=colour)
        bottom.plot(history["epoch"], history["val_loss"], marker=marker, color=colour)
        bottom.plot(history["epoch"], history["train_loss"], "--", color=colour)
    bottom.plot([], "--", color=GREY, label="Training loss")
    if any("val_robust_accuracy" in history for history in histories.values()):
        bottom.plot([], ":", color=GREY, label="Under the training attack")
    top.set(ylabel="Validation accuracy (%)")
    bottom.set(xlabel="Epoch", ylabel="Loss")
    bottom.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    figure.legend(loc="outside lower center", ncols=2)
    return figure


def spectra_chart(clean: np.ndarray, variants: dict[str, np.ndarray]) -> Figure:
    figure = _figure(4.2 + _legend_inches(len(variants) + 1))
    top, bottom = (_lines(axes) for axes in figure.subplots(2, sharex=True))
    frequency = np.arange(1, len(clean) + 1) / len(clean)
    top.plot(frequency, clean, color=GREY, lw=3, ls="-", marker="", label="Clean")
    bottom.axhline(0, color=GREY, lw=3)
    for name, spectrum in variants.items():
        top.plot(frequency, spectrum, lw=1.2, markevery=0.2, label=_short(name))
        bottom.plot(frequency, spectrum - clean, lw=1.2, markevery=0.2)
    top.set(ylabel="Power (dB)")
    bottom.set(xlabel="Frequency, as a share of Nyquist", ylabel="Minus clean (dB)")
    figure.legend(loc="outside lower center", ncols=2)
    return figure


def _figure(height_inches: float) -> Figure:
    return Figure((WIDTH_INCHES, height_inches), layout="constrained")


def _lines(axes: Axes) -> Axes:
    """Colour, dashes and marker repeat with different periods, so no two of 35 lines look alike."""
    styles = ["-"] * 7 + ["--"] * 7 + [":"] * 7 + ["-."] * 7 + ["-"] * 7
    axes.set_prop_cycle(color=COLOURS * 5, marker=list("os^Dv") * 7, linestyle=styles)
    axes.grid()
    return axes


def _legend_inches(entries: int) -> float:
    return 0.19 * ((entries + 1) // 2)


def _short(name: str, limit: int = 28) -> str:
    name = " ".join(name.split())
    return name if len(name) <= limit else f"{name[: limit - 1]}\N{HORIZONTAL ELLIPSIS}"
