"""Stain and scanner: accuracy by change and severity, and what each does to a tile."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from robustpath.analysis.accuracy import Pair
from robustpath.analysis.differences import compare
from robustpath.analysis.headline import WorstCase
from robustpath.analysis.summary import Analysis
from robustpath.config.base import NONE
from robustpath.config.tables import CORRUPTIONS
from robustpath.evaluation.records import Trial
from robustpath.report.document import Block, Cell, Heading, Paragraph, Strip, Table
from robustpath.report.sections.gallery import prediction_caption
from robustpath.report.sections.headline import difference_table
from robustpath.report.tiles import tile_picture
from robustpath.report.wording import (
    MISSING,
    accuracy_cell,
    case_cell,
    change_cell,
    counted,
    doubt_note,
    pair_name,
    percent,
)

MOST_VERSIONS, LARGEST_SIDE = 5, 160


def blocks(analysis: Analysis, shows_tissue: bool) -> Iterator[Block]:
    if not analysis.lab_cases:
        return
    by_pair: dict[Pair, list[WorstCase]] = defaultdict(list)
    for case in analysis.lab_cases:
        by_pair[case.pair].append(case)
    yield Heading("Stain and scanner")
    yield Paragraph(
        "These are changes that a laboratory meets without an attacker. The darker a cell, the more accuracy is lost. "
        "A severe change can make a tile unreadable for a person too."
    )
    if any(not _is_corruption(case) for case in analysis.lab_cases):
        yield from _stain_tables(analysis, by_pair)
    for place, (pair, cases) in enumerate(by_pair.items()):
        if corruptions := list(filter(_is_corruption, cases)):
            yield _grid(pair, corruptions, folded=place > 0)
    if shows_tissue and analysis.evaluation.clean is not None:
        yield from _strips(analysis)


def _is_corruption(case: WorstCase) -> bool:
    return case.attacks[0].condition.norm in CORRUPTIONS


def _shaded(case: WorstCase) -> Cell:
    clean = case.clean_scores().mean()
    lost = max(0, 1 - case.accuracy.value / clean) if clean else 0
    return replace(accuracy_cell(case.accuracy, bool(case.doubt)), shade=round(lost, 2))


def _stain_tables(analysis: Analysis, by_pair: dict[Pair, list[WorstCase]]) -> Iterator[Table]:
    stains = {
        pair: {case.budget: case for case in cases if not _is_corruption(case)} for pair, cases in by_pair.items()
    }
    first = next(iter(stains.values()))
    rows: list[list[str | Cell]] = [
        [
            case_cell(analysis.evaluation, some := next(iter(cases.values()))),
            accuracy_cell(analysis.accuracy(some.clean_scores())),
            *(_shaded(cases[title]) for title in first),
        ]
        for cases in stains.values()
    ]
    header: list[str | Cell] = ["Classifier", "Clean", *(change_cell(analysis, case) for case in first.values())]
    note = f"On {counted(some.n, 'tile')}, with 95% intervals."
    if any(case.attacks[0].condition.norm == "stain" for case in first.values()):
        note += (
            " Stain 0.2, for example, scales haematoxylin and eosin by up to 20% each, and shifts them a little. The "
            "worst case is the change of that size that hurts each tile most."
        )
    yield Table("Accuracy (%) under another stain", header, rows, note + doubt_note(rows), "stain")
    differences = [
        (compare(case, bare[title]), title)
        for (classifier, defence), cases in stains.items()
        if (bare := stains.get((classifier if defence != NONE else analysis.subject, NONE))) and bare is not cases
        for title, case in cases.items()
    ]
    if differences:
        table = difference_table([each for each, _ in differences], "Paired differences", "stain_differences", True)
        titled = [[row[0], title, *row[1:]] for row, (_, title) in zip(table.rows, differences, strict=True)]
        header = [table.header[0], "Change", *table.header[1:]]
        yield replace(table, header=header, rows=titled, text_columns=2, note=table.note.partition(" tables/")[0])


def _grid(pair: Pair, cases: list[WorstCase], folded: bool) -> Table:
    cells: dict[str, dict[float, Cell]] = defaultdict(dict)
    for case in cases:
        condition = case.attacks[0].condition
        cells[CORRUPTIONS[condition.norm][0]][condition.eps] = _shaded(case)
    severities = sorted({severity for row in cells.values() for severity in row})
    rows: list[list[str | Cell]] = [[name, *(row.get(at, MISSING) for at in severities)] for name, row in cells.items()]
    note = (
        f"On {counted(cases[0].n, 'tile')}, of which {percent(cases[0].clean_scores().mean())}% are right when clean."
    )
    header: list[str | Cell] = ["Change", *(f"{severity:g}" for severity in severities)]
    caption = f"{pair_name(*pair)}: accuracy (%) by severity"
    return Table(caption, header, rows, note + doubt_note(rows), f"severities_{'_'.join(pair)}", folded=folded)


def _strips(analysis: Analysis) -> Iterator[Block]:
    """One tile under every change, as the first classifier that met it saw it."""
    evaluation, by_change = analysis.evaluation, defaultdict[str, list[Trial]](list)
    kept = [
        each
        for each in evaluation.lab_trials
        if each.changed is not None and each.attack and not each.attack.at_finding
    ]
    if not kept or evaluation.clean is None or kept[0].attack is None or (row := kept[0].attack.example) is None:
        return
    pair = analysis.pair_of(kept[0])
    for trial in kept:
        if trial.attack and analysis.pair_of(trial) == pair:
            by_change[trial.attack.lab_change].append(trial)
    tile, clean = evaluation.tiles.iloc[row], evaluation.clean[row : row + 1][0]
    yield Heading("Does the label still hold?", level=3)
    part = f" Pictures show its central {LARGEST_SIDE} px." * (max(clean.shape) > LARGEST_SIDE)
    yield Paragraph(f"Tile {tile['id']}, labelled {tile['label']}, with the answer of {pair_name(*pair)}.{part}")
    caption = prediction_caption(analysis, "Clean", analysis.clean(*pair).predictions[row], row)
    original = tile_picture(analysis, "change_none", _centre(clean), caption)
    for title, trials in by_change.items():
        pictures = [original]
        for trial in trials:
            condition, versions = trial.condition, trial.changed[:MOST_VERSIONS] if trial.changed is not None else ()
            for draw, version in enumerate(versions):
                name = f"change_{condition.norm}_{condition.attack}_{condition.eps:g}_{draw}"
                caption = prediction_caption(analysis, _strength(trial), trial.probabilities[draw, row].argmax(), row)
                pictures.append(tile_picture(analysis, name, _centre(version), caption))
        yield Strip(title, pictures)


def _strength(trial: Trial) -> str:
    condition = trial.condition
    if condition.norm in CORRUPTIONS:
        return f"Severity {condition.eps:g}"
    if condition.norm != "stain":
        return "Restyled"
    return f"{'Worst' if trial.is_white_box else 'Random'}, {condition.eps:g}"


def _centre(tile: np.ndarray) -> np.ndarray:
    top, left = (max(0, side - LARGEST_SIDE) // 2 for side in tile.shape[:2])
    return tile[top : top + LARGEST_SIDE, left : left + LARGEST_SIDE]
