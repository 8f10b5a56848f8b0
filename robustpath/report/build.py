"""Writing the whole report."""

from pathlib import Path

from matplotlib import style

from robustpath.report.charts import STYLE
from robustpath.report.exports import write_exports
from robustpath.report.findings import Findings
from robustpath.report.render import write_pages
from robustpath.report.run import Run
from robustpath.report.sections import (
    attacks,
    checks,
    classifiers,
    fidelity,
    gallery,
    headline,
    provenance,
    published,
    summary,
)

SECTIONS = (summary, headline, attacks, published, checks, fidelity, gallery, classifiers, provenance)


def write_report(run: Run, out: Path) -> None:
    findings = Findings(run)
    for folder in ("figures", "tables", "plots"):
        (out / folder).mkdir(parents=True, exist_ok=True)
    write_exports(findings, out)
    with style.context(["default", STYLE]):
        blocks = [block for section in SECTIONS for block in section.blocks(findings)]
    write_pages(run.params.report.title, blocks, findings.marks, out)
