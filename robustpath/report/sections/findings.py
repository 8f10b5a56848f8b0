"""Missed findings and false alarms, under the main conditions and then under all."""

from collections.abc import Iterator

import numpy as np

from robustpath.analysis.accuracy import Pair
from robustpath.analysis.clinical import METRICS, Clinical
from robustpath.analysis.summary import Analysis
from robustpath.report.document import Block, Cell, Heading, Paragraph, Table
from robustpath.report.opening import main_cases
from robustpath.report.wording import DOUBT, MISSING, accuracy_cell, change_cell, number, pair_name, percent, some

TITLES = dict(zip(METRICS, ("Sensitivity", "Specificity", "Balanced accuracy", "AUROC"), strict=True))
NAMES = ["Missed", "False alarms", *TITLES.values()]


def blocks(analysis: Analysis) -> Iterator[Block]:
    if not (positive := analysis.evaluation.positive):
        return
    yield Heading("Missed findings and false alarms")
    yield Paragraph(
        f"A finding is a tile of {some(positive)}. Sensitivity is the share of those that are flagged, and specificity "
        "the share of the other tiles that are not. Balanced accuracy is the mean of the two. AUROC is the chance that "
        "a tile with a finding scores above one without."
    )
    for pair in analysis.pairs:
        found = [each for each in analysis.clinical if each.case.pair == pair]
        main = main_cases(analysis, *pair)
        if len(found) > 1 or pair == analysis.pairs[0]:
            yield _main_table(analysis, pair, [each for case in main for each in found if each.case is case])
        if len(found) > len(main):
            rows: list[list[str | Cell]] = [[each.case.budget, *_cells(each)] for each in found]
            caption = f"{pair_name(*pair)}: every condition"
            yield Table(caption, ["Condition", *NAMES], rows, _note(analysis, pair, found), folded=True)


def _main_table(analysis: Analysis, pair: Pair, found: list[Clinical]) -> Table:
    (commonest, _), clean = analysis.commonest, found[0]
    flags = commonest in analysis.evaluation.positive
    counts = (clean.positives * (not flags), clean.positives), (clean.negatives * flags, clean.negatives)
    baseline = [*(_count(*each) for each in counts), percent(flags), percent(not flags), percent(0.5), number(0.5, 3)]
    rows: list[list[str | Cell]] = [list(row) for row in zip(NAMES, *map(_cells, found), baseline, strict=True)]
    header: list[str | Cell] = [
        "",
        *(change_cell(analysis, each.case) for each in found),
        Cell("Always answering", commonest),
    ]
    name, is_first = f"findings_{'_'.join(pair)}", pair == analysis.pairs[0]
    return Table(pair_name(*pair), header, rows, _note(analysis, pair, found), name, folded=not is_first)


def _cells(found: Clinical) -> list[str | Cell]:
    cells: list[str | Cell] = [_count(found.missed, found.positives), _count(found.false_alarms, found.negatives)]
    for name in METRICS:
        if not (estimate := found.metrics.get(name)):
            cells.append(MISSING)
        elif name == "auroc":
            span = f"{number(estimate.low, 3)}\N{EN DASH}{number(estimate.high, 3)}"
            cells.append(Cell(number(estimate.value, 3) + DOUBT * bool(found.doubt), span))
        else:
            cells.append(accuracy_cell(estimate, bool(found.doubt)))
    return cells


def _count(count: float, among: int) -> Cell:
    return Cell(number(count, 0 if count == round(count) else 1), f"of {among:,}")


def _note(analysis: Analysis, pair: Pair, found: list[Clinical]) -> str:
    note = "A tile is flagged when its likeliest class is a finding."
    if (thresholds := analysis.evaluation.thresholds(*pair)) is not None:
        values = ", ".join(f"{each:.4g}" for each in np.unique(thresholds))
        note = f"A tile is flagged when its probability of a finding reaches {values}{', by fold' * (',' in values)}."
    note += " Rates are in per cent, with 95% intervals."
    if by_tile := [TITLES[name] for name in METRICS if any(name in each.by_tile for each in found)]:
        note += f" Too few patients or slides lie behind some ({', '.join(by_tile)}): those intervals are too narrow."
    if any(len(each.metrics) == len(METRICS) - 1 for each in found):
        note += " There is no AUROC if the attack stopped as soon as a tile was wrong, or ignored the finding."
    doubts = sorted({each.doubt for each in found} - {""})
    return note + f" {DOUBT} May be too high: {', or '.join(doubts)}." * bool(doubts)
