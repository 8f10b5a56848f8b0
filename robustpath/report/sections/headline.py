"""The headline: the worst case for each pair, how the pairs differ, and which classes suffer."""

from collections.abc import Iterator

import numpy as np

from robustpath.analysis.differences import Difference, compare
from robustpath.analysis.headline import WorstCase
from robustpath.config.base import NONE
from robustpath.report.charts import HeadlineRow, as_png, headline_chart
from robustpath.report.document import Block, Bullets, Cell, Figures, Heading, Paragraph, Picture, Table
from robustpath.report.findings import Findings
from robustpath.report.wording import (
    DOUBT,
    MISSING,
    accuracy_cell,
    case_cell,
    case_name,
    counted,
    difference_span,
    listed,
    percent,
    points,
)

MAX_OPEN_ROWS = 12


def blocks(findings: Findings) -> Iterator[Block]:
    yield Heading("Worst case")
    if not findings.ranking:
        yield Paragraph("No untargeted attack was run. List one under attacks in params.yaml.")
        return
    yield Paragraph(
        "The attacker knows the classifier and the defence. Each tile counts under whichever untargeted attack hurts "
        "it most, and a stronger attack could only lower the figure. A defence that was not attacked adaptively has "
        "no row."
    )
    yield _table(findings, findings.ranking, f"Worst-case accuracy (%) at {findings.budget}", "headline")
    if cautions := list(_cautions(findings)):
        yield Bullets(cautions)
    yield _chart(findings)
    yield _attack_table(findings)
    if others := [case for case in findings.headlines if case.budget != findings.budget]:
        yield _table(findings, others, "Worst-case accuracy (%) at the other budgets", "other_budgets")
    if differences := _differences(findings):
        yield difference_table(differences, f"Paired differences in the worst case at {findings.budget}", "differences")
    for classifier in findings.params.attackable:
        if cases := [case for case in findings.ranking if case.classifier == classifier]:
            yield _class_table(findings, classifier, cases)


def difference_table(differences: list[Difference], caption: str, name: str, folded: bool = False) -> Table:
    verdicts = {"first": "ahead", "second": "behind", "unclear": "within interval", "in doubt": "in doubt"}
    rows: list[list[str | Cell]] = [
        [
            Cell(case_name(each.first), f"minus {case_name(each.second)}"),
            Cell(points(each.estimate.value), difference_span(each.estimate)),
            verdicts[each.verdict],
            Cell(f"{each.estimate.n:,}", f"by {each.estimate.by}"),
        ]
        for each in differences
    ]
    note = (
        "On the tiles that both share. A difference within its interval is no win, nor is a lead by a figure in doubt. "
        "The intervals are not widened for making many comparisons. tables/differences.csv has every pair."
    )
    header: list[str | Cell] = ["Comparison", "Points", "Verdict", "Tiles"]
    return Table(caption, header, rows, note, name, folded=folded or len(rows) > MAX_OPEN_ROWS)


def _table(findings: Findings, cases: list[WorstCase], caption: str, name: str) -> Table:
    accuracy, is_main = findings.outcomes.accuracy, cases[0].budget == findings.budget
    rows: list[list[str | Cell]] = []
    for case in cases:
        worst = accuracy(case.scores["mean"])
        paper = case.classifier_only_scores
        by_rule = [
            accuracy_cell(accuracy(scores)) if _draws(case) > 1 else MISSING
            for rule in ("vote", "worst")
            for scores in (case.scores[rule], case.clean_scores(rule))
        ]
        rows.append(
            [
                case_cell(findings.params, case),
                *([] if is_main else [str(case.budget)]),
                accuracy_cell(worst, bool(case.doubt), "strong"),
                accuracy_cell(accuracy(case.clean_scores())),
                MISSING if paper is None or case.defence == NONE else accuracy_cell(accuracy(paper)),
                *by_rule,
                Cell(f"{case.n:,}", f"by {worst.by}"),
            ]
        )
    header: list[str | Cell] = [
        "Classifier and defence",
        *([] if is_main else ["Budget"]),
        "Worst case",
        "Clean",
        Cell("Paper's protocol", "worst non-adaptive"),
        *(Cell(rule, tiles) for rule in ("Vote", "Every draw") for tiles in ("worst case", "clean")),
        Cell("Tiles", "interval"),
    ]
    note = (
        "All figures of a row are on the same tiles, with 95% intervals. A defence with noise is scored on fresh "
        "draws: the first three figures are means over them, Vote takes their majority, and Every draw needs all to "
        "be right, as when an attacker may resubmit."
    )
    if any(case.limited_by for case in cases):
        note += " A row has only the tiles that all its attacks share, so its smallest attack sets their number."
    if len({case.n for case in cases}) > 1:
        note += " Rows differ in their tiles: compare them by the paired differences."
    if doubts := sorted({case.doubt for case in cases if case.doubt}):
        note += f" {DOUBT} May be too high: {', or '.join(doubts)}."
    return Table(caption, header, rows, note, name, folded=not is_main)


def _draws(case: WorstCase) -> int:
    return int(case.clean.records["draws"].max())


def _attack_table(findings: Findings) -> Table:
    rows: list[list[str | Cell]] = [
        [case_name(case), ", ".join(f"{each.condition.attack} ({counted(each.n, 'tile')})" for each in case.attacks)]
        for case in findings.ranking
    ]
    for classifier in findings.params.attackable:
        if names := [name for name in findings.defences_of(classifier) if not findings.headline(classifier, name)]:
            rows.append([f"{classifier}, other defences", f"Not attacked adaptively: {listed(names)}"])
    header: list[str | Cell] = ["Classifier and defence", f"Attacks at {findings.budget}"]
    return Table("The attacks behind each row, and the pairs without one", header, rows, text_columns=2, folded=True)


def _cautions(findings: Findings) -> Iterator[str]:
    """Everything that makes a row look better than it should beside another."""
    for case in findings.ranking:
        if lower := case.lower_on_more_tiles:
            yield (
                f"{case_name(case)} does worse beyond the {case.n:,} shared tiles: on all {lower.n:,} of its own, "
                f"{lower.condition.attack} leaves {percent(lower.scores['mean'].mean())}%."
            )
    efforts = {
        (entry.steps, entry.draws)
        for entry in findings.params.adaptive.values()
        if findings.headline(entry.classifier, entry.defence)
    }
    if len(efforts) > 1:
        yield "The adaptive attacks differ in steps or draws, which favours the pairs that met the weaker ones."


def _chart(findings: Findings) -> Figures:
    rows = []
    for case in findings.ranking:
        paper = case.classifier_only_scores
        rows.append(
            HeadlineRow(
                case_name(case) + (DOUBT if case.doubt else ""),
                findings.outcomes.accuracy(case.scores["mean"]),
                case.clean_scores().mean(),
                np.nan if paper is None or case.defence == NONE else paper.mean(),
            )
        )
    png = as_png(headline_chart(rows, str(findings.budget)), findings.marks)
    return Figures([Picture("headline", png, Cell("The worst case with its 95% interval, on each row's own tiles."))])


def _differences(findings: Findings) -> list[Difference]:
    """The leader against all the rest, and every other defence against its bare classifier."""
    leader, *rest = findings.ranking
    pairs = [(leader, other) for other in rest]
    for case in rest:
        if case.defence != NONE and (bare := findings.headline(case.classifier, NONE)) and bare is not leader:
            pairs.append((case, bare))
    return [compare(findings.outcomes, first, second) for first, second in pairs]


def _class_table(findings: Findings, classifier: str, cases: list[WorstCase]) -> Table:
    outcomes, n = findings.outcomes, min(case.n for case in cases)
    clean = outcomes.class_accuracies(outcomes.clean(classifier).scores["mean"][:n])
    columns = [outcomes.class_accuracies(case.scores["mean"][:n]) for case in cases]
    rows: list[list[str | Cell]] = [
        [
            Cell(label, counted(clean[label].n, "tile")),
            accuracy_cell(clean[label]),
            *(accuracy_cell(column[label], bool(case.doubt)) for case, column in zip(cases, columns, strict=True)),
        ]
        for label in findings.about.classes
        if label in clean
    ]
    absent = [label for label in findings.about.classes if label not in clean]
    return Table(
        f"{classifier} by class: accuracy (%) at {findings.budget}",
        ["Class", Cell("Clean", "no defence"), *(Cell("Worst case", _behind(case)) for case in cases)],
        rows,
        f"On the {n:,} tiles that all columns share." + (f" None is of class {listed(absent)}." if absent else ""),
        f"classes_{classifier}",
        folded=True,
    )


def _behind(case: WorstCase) -> str:
    return "no defence" if case.defence == NONE else case.defence
