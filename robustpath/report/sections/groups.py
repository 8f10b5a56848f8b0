"""Each patient or slide, worst first, and how many diagnoses change."""

from collections.abc import Iterator

from robustpath.analysis.groups import diagnosis_counts, group_table
from robustpath.analysis.headline import WorstCase
from robustpath.analysis.summary import Analysis
from robustpath.report.document import Block, Cell, Heading, Paragraph, Table
from robustpath.report.opening import main_cases
from robustpath.report.wording import DOUBT, MISSING, case_name, doubt_note, percent, without_empty_columns

MOST_ROWS = 50


def blocks(analysis: Analysis) -> Iterator[Block]:
    if not analysis.group_count:
        return
    yield Heading("By patient or slide")
    main = [main_cases(analysis, *pair) for pair in analysis.pairs]
    rows: list[list[str | Cell]] = []
    for case in (case for cases in main for case in cases):
        known, changed, right = diagnosis_counts(group_table(case))
        if known:
            moved = MISSING if case.attacks[0].attack is None else f"{changed:,}{DOUBT * bool(case.doubt)}"
            rows.append([Cell(case_name(case), case.budget), moved, f"{right:,}", f"{known:,}"])
    if rows:
        yield Paragraph(
            "Where all tiles of a patient or slide have one label, its diagnosis is the class with the highest mean "
            "probability over those tiles."
        )
        yield Table(
            "Diagnoses", ["Classifier and condition", "Changed", "Right", "Of"], rows, doubt_note(rows), "diagnoses"
        )
    for place, cases in enumerate(main):
        if place == 0 or len(cases) > 1:
            yield _table(cases[min(1, len(cases) - 1)], folded=place > 0)


def _table(case: WorstCase, folded: bool) -> Table:
    table, is_changed = group_table(case), case.attacks[0].attack is not None

    def diagnosis(found: str, label: str) -> str | Cell:
        return Cell(found, tone="bad" * (found != label)) if found else MISSING

    rows: list[list[str | Cell]] = [
        [
            Cell(row.group, row.label),
            f"{row.n:,}",
            percent(row.clean_accuracy),
            percent(row.accuracy) + DOUBT * bool(case.doubt) if is_changed else MISSING,
            diagnosis(row.clean_diagnosis, row.label),
            diagnosis(row.diagnosis * is_changed, row.label),
        ]
        for row in table[:MOST_ROWS].itertuples()
    ]
    header: list[str | Cell] = ["Patient or slide", "Tiles", Cell("Accuracy", "clean"), Cell("Accuracy", case.budget)]
    header += [Cell("Diagnosis", "clean"), Cell("Diagnosis", case.budget)]
    note = f"These are the worst {MOST_ROWS} of {len(table):,}; tables/groups.csv has all." * (len(table) > MOST_ROWS)
    caption = f"{case_name(case)}: accuracy (%), worst first"
    return without_empty_columns(Table(caption, header, rows, note + doubt_note(rows), folded=folded))
