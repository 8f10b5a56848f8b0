"""Numbers and names as the report writes them."""

import math
from collections.abc import Iterable

from robustpath.analysis.headline import WorstCase
from robustpath.analysis.intervals import Estimate
from robustpath.config.base import NONE
from robustpath.config.params import Params
from robustpath.report.document import Cell

MISSING = "\N{EM DASH}"
DOUBT = "\N{DAGGER}"
DOUBT_NOTE = f"{DOUBT} May be too high: a sanity check of the attack failed, or the attack was weak."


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


def doubt_note(rows: list[list[str | Cell]]) -> str:
    doubted = any(isinstance(cell, Cell) and DOUBT in cell.text for row in rows for cell in row)
    return f" {DOUBT_NOTE}" if doubted else ""


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def listed(names: Iterable[str]) -> str:
    *others, last = names
    return f"{', '.join(others)} and {last}" if others else last


def defence_cell(params: Params, defence: str) -> Cell:
    return Cell(defence, "retrains the classifier" if params.is_joint(defence) else "")


def pair_name(classifier: str, defence: str) -> str:
    return f"{classifier} alone" if defence == NONE else f"{classifier} + {defence}"


def case_name(case: WorstCase) -> str:
    return pair_name(case.classifier, case.defence)


def case_cell(params: Params, case: WorstCase) -> Cell:
    if params.is_joint(case.defence):
        return Cell(case_name(case), "retrains the classifier")
    return Cell(case_name(case), "adversarially trained" if params.classifiers[case.classifier].adversarial else "")


def duration(seconds: float) -> str:
    if seconds < 120:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.1f} min" if seconds < 7200 else f"{seconds / 3600:.1f} h"
