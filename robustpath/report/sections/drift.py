"""How far each change moves a foundation model's embedding."""

from collections import defaultdict
from collections.abc import Iterator

from robustpath.analysis.summary import Analysis
from robustpath.report.document import Block, Cell, Heading, Table
from robustpath.report.wording import MISSING, case_name, number


def blocks(analysis: Analysis) -> Iterator[Block]:
    drifts: dict[str, dict[str, float]] = defaultdict(dict)
    for case in analysis.cases:
        if (drift := case.drift) is not None:
            drifts[case.budget][case_name(case)] = drift
    if not (names := dict.fromkeys(name for row in drifts.values() for name in row)):
        return
    rows: list[list[str | Cell]] = [
        [title, *(number(row[name], 3) if name in row else MISSING for name in names)]
        for title, row in sorted(drifts.items(), key=lambda item: -max(item[1].values()))
        if any(row.values())
    ]
    note = (
        "One minus the cosine between the embeddings of a changed tile and of the clean one, averaged over tiles: 0 is "
        "no drift, and 1 is unrelated. Attacks aim at the probe's answer, so one aimed at the drift could find more."
    )
    if rows:
        yield Heading("Drift of the embedding")
        yield Table("Largest first", ["Condition", *names], rows, note, "drift")
