"""The sanity checks: failures in the open, the rest folded."""

from collections.abc import Iterator

from robustpath.analysis.summary import Analysis
from robustpath.report.document import Block, Cell, Heading, Paragraph, Table

RESULTS = {False: "Failed", None: "Not run", True: "Passed"}


def blocks(analysis: Analysis) -> Iterator[Block]:
    if not analysis.checks:
        return
    yield Heading("Sanity checks")
    yield Paragraph("An attack that goes wrong makes a model look robust. These checks look for the known ways.")
    for passed, result in RESULTS.items():
        rows: list[list[str | Cell]] = [
            [Cell(check.name, check.subject, "bad" if passed is False else ""), check.detail]
            for check in analysis.checks
            if check.passed is passed
        ]
        if rows:
            yield Table(
                f"{result}: {len(rows)}", ["Check", "Finding"], rows, text_columns=2, folded=passed is not False
            )
