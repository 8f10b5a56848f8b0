"""The few lines that a command prints."""

import pandas as pd

from robustpath.analysis.summary import Analysis
from robustpath.errors import printable
from robustpath.evaluation.records import Evaluation
from robustpath.report.opening import opening_of
from robustpath.report.wording import percent, points

VERDICTS = {"first": "first is ahead", "second": "second is ahead", "unclear": "", "in doubt": "in doubt"}


def opening(evaluation: Evaluation) -> str:
    """The report's first screen."""
    return "\n".join(map(printable, opening_of(Analysis(evaluation)).lines))


def compared(table: pd.DataFrame) -> str:
    """The rows of `robustpath.compare`."""
    parts = []
    for (first, second), rows in table.groupby(["first", "second"], sort=False):
        shown = {
            "Change": rows["change"],
            "Measure": rows["measure"],
            "Tiles": rows["n"],
            "First": rows["first_value"].map(percent),
            "Second": rows["second_value"].map(percent),
            "Difference": rows["difference"].map(points),
            "95% interval": rows["ci_low"].map(points) + " to " + rows["ci_high"].map(points),
            "": rows["verdict"].map(VERDICTS),
        }
        parts += [
            f"{first} (first) against {second} (second), in per cent:",
            pd.DataFrame(shown).to_string(index=False),
        ]
    return "\n\n".join(parts)
