"""Numbers and names as the report writes them."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import replace

from robustpath.analysis.accuracy import budget_of, changed_no_tile, is_rounded
from robustpath.analysis.certificates import Proof
from robustpath.analysis.curves import Curve
from robustpath.analysis.headline import WorstCase
from robustpath.analysis.intervals import MIN_GROUPS, Estimate
from robustpath.analysis.summary import Analysis
from robustpath.config.base import NONE
from robustpath.evaluation.records import Evaluation, Trial
from robustpath.report.document import Cell, Table

MISSING = "\N{EM DASH}"
DOUBT = "\N{DAGGER}"
DOUBT_NOTE = f"{DOUBT} In doubt: a sanity check failed, or the classifier names one class for every clean tile."
MAX_NAMED = 3


def number(value: float | None, decimals: int = 1) -> str:
    return MISSING if value is None or not math.isfinite(value) else f"{value:,.{decimals}f}"


def percent(share: float | None) -> str:
    return number(None if share is None else 100 * share)


def points(difference: float) -> str:
    return f"{100 * difference:+z.1f}"


def span(estimate: Estimate) -> str:
    return f"{percent(estimate.low)}\N{EN DASH}{percent(estimate.high)}"


def with_interval(estimate: Estimate) -> str:
    return f"{percent(estimate.value)}% ({span(estimate)})"


def difference_span(estimate: Estimate) -> str:
    return f"{points(estimate.low)} to {points(estimate.high)}"


def accuracy_cell(estimate: Estimate, doubted: bool = False, tone: str = "") -> Cell:
    return Cell(percent(estimate.value) + (DOUBT if doubted else ""), span(estimate), tone)


def trial_cell(analysis: Analysis, trial: Trial | None, rule: str = "mean") -> str | Cell:
    if trial is None:
        return MISSING
    if changed_no_tile(trial):
        return Cell("changed no tile", tone="bad")
    return accuracy_cell(analysis.accuracy(analysis.scores(trial, rule)), trial in analysis.doubts)


def without_empty_columns(table: Table) -> Table:
    kept = [at for at in range(len(table.header)) if any(row[at] != MISSING for row in table.rows)]
    header, *rows = ([row[at] for at in kept] for row in (table.header, *table.rows))
    return replace(table, header=header, rows=rows)


def doubt_note(rows: list[list[str | Cell]]) -> str:
    doubted = any(isinstance(cell, Cell) and DOUBT in cell.text for row in rows for cell in row)
    return f" {DOUBT_NOTE}" if doubted else ""


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def listed(names: Iterable[str]) -> str:
    *others, last = names
    return f"{', '.join(others)} and {last}" if others else last


def some(names: list[str]) -> str:
    if len(names) <= MAX_NAMED + 1:
        return listed(names)
    return listed([*names[:MAX_NAMED], f"{len(names) - MAX_NAMED} more"])


def defence_cell(evaluation: Evaluation, defence: str) -> Cell:
    return Cell(defence, "retrains the classifier" if defence != NONE and evaluation.defences[defence].joint else "")


def pair_name(classifier: str, defence: str) -> str:
    return classifier if defence == NONE else f"{classifier} + {defence}"


def case_name(case: WorstCase) -> str:
    return pair_name(case.classifier, case.defence)


def case_cell(evaluation: Evaluation, case: WorstCase) -> Cell:
    trained = "adversarially trained" if evaluation.classifiers[case.classifier].adversarial else ""
    return Cell(case_name(case), defence_cell(evaluation, case.defence).detail or trained)


def change_cell(analysis: Analysis, case: WorstCase) -> Cell:
    """As a column's heading."""
    text, _, detail = case.budget.partition(", ")
    return Cell("Attacked", case.budget) if case in analysis.headlines else Cell(text, detail)


def marks(evaluation: Evaluation) -> list[str]:
    """What every table and figure must say of itself, as it may be copied out alone."""
    return ["Synthetic data"] * evaluation.about.synthetic + ["Validation split"] * (evaluation.split == "val")


def brackets(analysis: Analysis) -> str:
    by_tile = ", by tile: they leave out how slides and patients differ" if analysis.group_count < MIN_GROUPS else ""
    return f"Brackets hold 95% intervals{by_tile}."


def check_counts(analysis: Analysis) -> Iterator[str]:
    if analysis.checks:
        count = [check.passed for check in analysis.checks].count
        yield f"Sanity checks: {count(True)} passed, {count(False)} failed, {count(None)} not run."


def budget_unit(trial: Trial) -> tuple[int, str]:
    """What to multiply a budget by, and what to write after it."""
    return (255, "/255") if trial.condition.norm == "linf" and is_rounded(trial) else (1, "")


def flip_size(curve: Curve) -> str:
    median, (scale, unit) = curve.median_flip or 0, budget_unit(curve.largest)
    return f"{'above ' * math.isinf(median)}{scale * min(median, curve.largest.condition.eps):.4g}{unit}"


def smallest_flips(analysis: Analysis) -> Iterator[str]:
    for curve in analysis.curves:
        if curve.median_flip is not None:
            trial = curve.largest
            doubt = f" That is in doubt: {analysis.doubts[trial]}." if trial in analysis.doubts else ""
            yield (
                f"The median smallest flip of {pair_name(*analysis.pair_of(trial))} is {flip_size(curve)}: the least "
                f"budget that fools half of the {counted(int(curve.points[0].sum()), 'tile')} that it gets right, "
                f"searched up to {budget_of(trial)}.{doubt}"
            )


def confidence(proof: Proof) -> str:
    return f"{100 * (1 - proof.records.settings['alpha']):.10g}%"


def duration(seconds: float) -> str:
    if seconds < 120:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.1f} min" if seconds < 7200 else f"{seconds / 3600:.1f} h"
