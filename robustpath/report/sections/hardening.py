"""A hardened classifier beside the one that it was made from."""

from collections.abc import Iterator

from robustpath.analysis.comparison import comparison
from robustpath.analysis.summary import Analysis
from robustpath.report.document import Block, Cell, Heading, Table
from robustpath.report.opening import main_cases
from robustpath.report.wording import percent, points

VERDICTS = {"first": "better", "second": "worse", "unclear": "within interval", "in doubt": "in doubt"}


def blocks(analysis: Analysis) -> Iterator[Block]:
    originals = {name: facts.hardened_from for name, facts in analysis.evaluation.classifiers.items()}
    if any(originals.values()):
        yield Heading("Before and after hardening")
    for name, original in originals.items():
        if original:
            table = comparison(analysis, analysis, (name, original))
            main = {case.budget for each in (original, name) for case in main_cases(analysis, each)}
            rows: list[list[str | Cell]] = [
                [
                    Cell(row.change, row.measure),
                    percent(row.second_value),
                    percent(row.first_value),
                    Cell(points(row.difference), f"{points(row.ci_low)} to {points(row.ci_high)}"),
                    VERDICTS[row.verdict],
                    f"{row.n:,}",
                ]
                for row in table[table["change"].isin(main)].itertuples()
            ]
            header: list[str | Cell] = [
                "Condition",
                Cell("Before", original),
                Cell("After", name),
                "Points",
                "Verdict",
                "Tiles",
            ]
            note = "In per cent, paired on the same tiles. The changes shown are those that harm either model most."
            yield Table(f"{original} and {name}", header, rows, note, f"hardened_{name}")
