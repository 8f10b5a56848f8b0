"""Every attack by itself, with the two threats in tables of their own."""

from collections import defaultdict
from collections.abc import Iterator

from robustpath.analysis.accuracy import RULES, Outcome
from robustpath.analysis.curves import Curve
from robustpath.analysis.differences import compare
from robustpath.analysis.headline import ranked
from robustpath.config.attack import ADAPTIVE_PREFIX, BARE_PREFIX
from robustpath.config.base import NONE
from robustpath.report.charts import as_png, budget_chart
from robustpath.report.document import Block, Cell, Figures, Heading, Paragraph, Picture, Table
from robustpath.report.findings import Findings
from robustpath.report.sections.headline import difference_table
from robustpath.report.wording import (
    DOUBT,
    DOUBT_NOTE,
    MISSING,
    accuracy_cell,
    counted,
    defence_cell,
    doubt_note,
    listed,
    pair_name,
)


def blocks(findings: Findings) -> Iterator[Block]:
    if adaptive := [each for each in findings.outcomes if each.condition.threat == "adaptive"]:
        yield Heading("Adaptive attacks")
        yield Paragraph("The attacker follows the gradient through defence and classifier, averaged over the noise.")
        yield _adaptive_table(findings, adaptive)
    if findings.params.attackable and (findings.params.attacks or findings.params.defence_names):
        yield Heading("The paper's protocol")
        yield Paragraph(
            "The attacker sees only the classifier, and the defence is applied afterwards. This flatters every "
            "defence: it shows what one does to an attack that was not meant for it."
        )
        for classifier in findings.params.attackable:
            yield _classifier_table(findings, classifier)
            yield from _paper_differences(findings, classifier)
    if findings.curves:
        yield from _budgets(findings)


def _cell(findings: Findings, outcome: Outcome | None, rule: str = "mean") -> str | Cell:
    if outcome is None:
        return MISSING
    return accuracy_cell(findings.outcomes.accuracy(outcome.scores[rule]), outcome.condition in findings.failed)


def _entry_name(findings: Findings, attack: str) -> str:
    """An adaptive attack and its run on the bare classifier go under one name."""
    if attack in findings.params.attacks or not attack.startswith(BARE_PREFIX):
        return attack
    return ADAPTIVE_PREFIX + attack.removeprefix(BARE_PREFIX)


def _adaptive_table(findings: Findings, adaptive: list[Outcome]) -> Table:
    outcomes = findings.outcomes
    bare = {
        (_entry_name(findings, each.condition.attack), each.budget): each
        for each in outcomes.attacked()
        if each.condition.threat == "classifier" and each.condition.attack not in findings.params.attacks
    }
    rows: list[list[str | Cell]] = []
    for outcome in adaptive:
        condition, draws = outcome.condition, int(outcome.records["draws"].max())
        clean = outcomes.clean(condition.classifier, condition.defence).scores["mean"][: outcome.n]
        rows.append(
            [
                Cell(pair_name(condition.classifier, condition.defence), f"{condition.attack}, {outcome.budget}"),
                *(_cell(findings, outcome, rule) if rule == "mean" or draws > 1 else MISSING for rule in RULES),
                accuracy_cell(outcomes.accuracy(clean)),
                _cell(findings, bare.get((condition.attack, outcome.budget))),
                Cell(f"{outcome.n:,}", counted(draws, "draw")),
            ]
        )
    header: list[str | Cell] = ["Classifier and defence", "Mean", "Vote", "Every draw", "Clean"]
    header += [Cell("Same attack", "on the classifier alone"), "Tiles"]
    note = f"Scored on noise that the attack has not seen, with {_intervals(findings, adaptive)}." + doubt_note(rows)
    if joint := sorted(
        {each.condition.defence for each in adaptive if findings.params.is_joint(each.condition.defence)}
    ):
        note += f" With {listed(joint)}, the classifier is a retrained copy."
    return Table("Accuracy (%) under adaptive attack", header, rows, note, "adaptive")


def _classifier_table(findings: Findings, classifier: str) -> Table:
    curves = [
        curve
        for curve in findings.curves
        if (curve.condition.classifier, curve.condition.defence) == (classifier, NONE)
        and curve.condition.threat == "classifier"
    ]
    attacks = [max(curve.attacks, key=lambda each: (each.budget == findings.budget, each.budget)) for curve in curves]
    clean = findings.outcomes.clean(classifier)
    header: list[str | Cell] = ["Defence", Cell("Clean", counted(clean.n, "tile"))]
    for attack in attacks:
        header.append(Cell(attack.condition.attack, f"{attack.budget}, {counted(attack.n, 'tile')}"))
        header += [Cell(attack.condition.attack, "target reached")] * attack.targeted
    rows: list[list[str | Cell]] = []
    for defence in (NONE, *findings.defences_of(classifier)):
        row = [defence_cell(findings.params, defence), _cell(findings, findings.outcomes.clean(classifier, defence))]
        for attack in attacks:
            outcome = findings.behind(defence, attack)
            row.append(_cell(findings, outcome))
            if attack.targeted:
                row.append(accuracy_cell(findings.outcomes.accuracy(outcome.target_scores)) if outcome else MISSING)
        rows.append(row)
    note = f"Means over noise draws, with {_intervals(findings, [clean, *attacks])}."
    if any(attack.n != clean.n for attack in attacks):
        note += " Columns differ in their tiles."
    if any(curve.is_sweep for curve in curves):
        note += " An attack with several budgets shows one; results.csv has all."
    caption = f"{classifier}: accuracy (%) under attacks on the classifier alone"
    return Table(caption, header, rows, note + doubt_note(rows), f"paper_protocol_{classifier}")


def _intervals(findings: Findings, shown: list[Outcome]) -> str:
    by_tile = [each.n for each in shown if findings.outcomes.accuracy(each.scores["mean"]).by == "tile"]
    if len(by_tile) == len(shown):
        return "95% intervals by tile"
    return "95% intervals by group" + (f" (by tile on {max(by_tile):,} tiles or fewer)" if by_tile else "")


def _paper_differences(findings: Findings, classifier: str) -> Iterator[Table]:
    cases = ranked([case for case in findings.paper if (case.classifier, case.budget) == (classifier, findings.budget)])
    if differences := [compare(findings.outcomes, cases[0], other) for other in cases[1:]]:
        caption = f"{classifier}: paired differences under the paper's protocol, worst attack at {findings.budget}"
        yield difference_table(differences, caption, f"paper_differences_{classifier}", folded=True)


def _budgets(findings: Findings) -> Iterator[Block]:
    yield Heading("Accuracy against budget")
    panels = defaultdict(list)
    for curve in findings.curves:
        if curve.is_sweep:
            panels[curve.condition.classifier, _entry_name(findings, curve.condition.attack)].append(curve)
    if panels:
        yield Figures([_budget_picture(findings, *key, curves) for key, curves in panels.items()])
    else:
        yield Paragraph("For a curve, give an attack several budgets, such as eps: [1/255, 2/255, 4/255, 8/255].")


def _budget_picture(findings: Findings, classifier: str, attack: str, curves: list[Curve]) -> Picture:
    scale, unit = (255, "L-inf budget (/255)") if curves[0].condition.norm == "linf" else (1, "L2 budget")
    lines = {}
    for curve in curves:
        defence = curve.condition.defence
        threat = "adaptive" if curve.condition.threat == "adaptive" else "not adaptive"
        doubt = DOUBT if any(each.condition in findings.failed for each in curve.attacks) else ""
        lines[("no defence" if defence == NONE else f"{defence}, {threat}") + doubt] = (
            [scale * eps for eps in curve.points],
            [findings.outcomes.accuracy(scores) for scores in curve.points.values()],
        )
    png = as_png(budget_chart(f"{attack} on {classifier}", unit, lines), findings.marks)
    note = f" {DOUBT_NOTE}" if any(DOUBT in name for name in lines) else ""
    caption = f"{attack} on {classifier}, on the same {counted(curves[0].attacks[0].n, 'tile')} at every budget.{note}"
    return Picture(f"budgets.{classifier}.{attack}", png, Cell(caption))
