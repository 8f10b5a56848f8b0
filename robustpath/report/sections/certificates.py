"""What is proved: certified accuracy, under the attacked accuracy of the same smoothed model."""

from collections.abc import Iterator

import numpy as np

from robustpath.analysis.certificates import Proof
from robustpath.analysis.summary import Analysis
from robustpath.config.base import NONE
from robustpath.config.certify import VOTES
from robustpath.evaluation.records import CertifiedBudget
from robustpath.report.charts import as_png, certified_chart
from robustpath.report.document import Block, Cell, Figures, Heading, Paragraph, Picture, Table
from robustpath.report.wording import MISSING, accuracy_cell, confidence, counted, marks, without_empty_columns


def blocks(analysis: Analysis) -> Iterator[Block]:
    if not analysis.proofs:
        return
    yield Heading("What can be proved")
    yield Paragraph(
        "An attack shows how bad things can get, and a better attack may find worse. A certificate is a proof: no "
        "change within the budget can alter a certified tile's class. So the true robust accuracy lies between the "
        "certified and the attacked figure, apart from the luck of a nearly even vote."
    )
    for proof in analysis.proofs:
        yield Heading(proof.records.name, level=3)
        yield Paragraph(_guarantee(proof))
        if proof.doubt:
            yield Paragraph(f"These figures are in doubt: {proof.doubt}.", alert=True)
        yield _table(analysis, proof)
        if analysis.evaluation.positive:
            yield _findings(proof)
        yield Figures([_picture(analysis, proof, norm) for norm in dict.fromkeys(each.norm for each in proof.in_reach)])


def _guarantee(proof: Proof) -> str:
    records, settings = proof.records, proof.records.settings
    classifier = f"the retrained copy of {records.classifier}" if proof.is_joint else records.classifier
    denoising = "" if records.defence == NONE else f"lets {records.defence} denoise each, "
    return (
        f"The guarantee is for the smoothed model only (robustpath.Smoothed), not for {records.classifier} as it is "
        f"used elsewhere in this report. It adds Gaussian noise of deviation {settings['sigma']:g} to the "
        f"pixels of many copies of a tile, {denoising}asks {classifier} for the likeliest class of each, and takes the "
        f"class with the most votes.{' The threshold plays no part in it.' * proof.ignores_threshold} A prediction "
        f"costs {VOTES} passes, and a close vote more. Each certificate holds with {confidence(proof)} confidence, and "
        f"cost {records.draws.mean():,.0f} passes on average. On {np.isnan(records.radii).sum():,} of "
        f"{counted(len(records.radii), 'tile')} no class had a clear majority when the drawing stopped: the model "
        "abstains, and they count as not certified."
    )


def _table(analysis: Analysis, proof: Proof) -> Table:
    count, clean, doubted = proof.attacked_count, proof.clean, bool(proof.doubt)

    def cell(scores: np.ndarray, tone: str = "") -> str | Cell:
        return accuracy_cell(analysis.accuracy(scores), doubted, tone) if len(scores) else MISSING

    def row(budget: CertifiedBudget) -> list[str | Cell]:
        title, certified = Cell(budget.title, f"L2 radius {budget.radius:.3g}"), proof.certified(budget)
        if not budget.in_reach:
            return [title, "out of reach", MISSING, cell(proof.attacked(budget))]
        return [title, cell(certified, "strong"), cell(certified[: count % len(clean)]), cell(proof.attacked(budget))]

    few, every = counted(count, "tile"), counted(len(clean), "tile")
    header: list[str | Cell] = ["Budget", Cell("Certified", every), Cell("Certified", few), Cell("Attacked", few)]
    rows = [["No change", cell(proof.decided), cell(proof.decided[: count % len(clean)]), cell(clean[:count])]]
    note = "The 95% intervals are for other tiles like these. The attack is Triage, on the smoothed model."
    if len(proof.in_reach) < len(proof.records.budgets):
        note += " Out of reach: with this noise and so few draws, no model could be certified at that budget."
    caption, name = "Accuracy (%) of the smoothed model", f"certified_{proof.records.name}"
    return without_empty_columns(Table(caption, header, [*rows, *map(row, proof.records.budgets)], note, name))


def _findings(proof: Proof) -> Table:
    rates = {budget.title: proof.rates(budget) for budget in proof.in_reach}
    rows: list[list[str | Cell]] = [[title, *map(accuracy_cell, each.values())] for title, each in rates.items()]
    header: list[str | Cell] = ["Budget", *map(str.title, next(iter(rates.values())))]
    return Table("Certified right (%), among the tiles with a finding and among the others", header, rows)


def _picture(analysis: Analysis, proof: Proof, norm: str) -> Picture:
    count, scale = proof.attacked_count or len(proof.clean), 255 if norm == "linf" else 1
    budgets, upper = [each for each in proof.records.budgets if each.norm == norm], {}
    lower = {0.0: proof.decided[:count].mean()}
    lower |= {scale * each.eps: proof.certified(each)[:count].mean() for each in budgets if each.in_reach}
    if proof.attacked_count:
        upper = {0.0: proof.clean[:count].mean()} | {scale * each.eps: proof.attacked(each).mean() for each in budgets}
    unit = "L-inf budget (/255)" if norm == "linf" else "L2 budget"
    png = as_png(certified_chart(proof.records.name, unit, lower, upper), marks(analysis.evaluation))
    caption = f"On {counted(count, 'tile')}. Only the marked budgets were measured."
    return Picture(f"certified.{proof.records.name}.{norm}", png, Cell(caption))
