"""The spread over folds and seeds."""

from collections.abc import Iterator

import pandas as pd

from robustpath.analysis.spread import POOLED, spreads
from robustpath.analysis.summary import Analysis
from robustpath.report.document import Block, Cell, Heading, Paragraph, Table
from robustpath.report.opening import main_cases
from robustpath.report.wording import DOUBT, MISSING, change_cell, doubt_note, pair_name, percent


def blocks(analysis: Analysis) -> Iterator[Block]:
    if analysis.repeats.empty:
        return
    evaluation = analysis.evaluation
    yield Heading("Folds and seeds")
    yield Paragraph(
        f"The other parts of this report are of seed {evaluation.seed}"
        + ", with its folds pooled so that each tile counts once" * ("fold" in evaluation.tiles)
        + ". Their intervals leave out how one training differs from the next, which these tables show."
    )
    for place, pair in enumerate(analysis.pairs):
        cases = main_cases(analysis, *pair)
        found = [analysis.repeats_of(case) for case in cases]
        columns = [{(row.seed, row.fold): row for row in each.itertuples()} for each in found]
        rows: list[list[str | Cell]] = [
            [
                Cell(f"Seed {run[0]}" + f", fold {run[1]}" * (run[1] != POOLED), tone="strong" * (run[1] == POOLED)),
                *(
                    percent(each[run].accuracy) + DOUBT * bool(each[run].doubt) if run in each else MISSING
                    for each in columns
                ),
                f"{columns[0][run].n:,}",
            ]
            for run in columns[0]
        ]
        for name in spreads(found[0]):
            cells = [_spread(spreads(each).get(name)) for each in found]
            rows.append([Cell(f"Spread over {name}", "deviation, and range"), *cells, ""])
        header: list[str | Cell] = ["Run", *(change_cell(analysis, case) for case in cases), "Tiles"]
        name = f"repeats_{'_'.join(pair)}"
        yield Table(f"{pair_name(*pair)}: accuracy (%)", header, rows, doubt_note(rows), name, folded=place > 0)


def _spread(values: pd.Series | None) -> str | Cell:
    if values is None:
        return MISSING
    return Cell(percent(values.std()), f"{percent(values.min())}\N{EN DASH}{percent(values.max())}")
