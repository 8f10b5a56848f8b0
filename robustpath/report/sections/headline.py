"""The headline: the worst case for each pair, how the pairs differ, and which classes suffer."""

from collections.abc import Iterator

import numpy as np

from robustpath.analysis.differences import Difference, compare
from robustpath.analysis.headline import WorstCase
from robustpath.analysis.summary import Analysis
from robustpath.config.base import NONE
from robustpath.report.charts import HeadlineRow, as_png, headline_chart
from robustpath.report.document import Block, Cell, Figures, Heading, Paragraph, Picture, Table
from robustpath.report.wording import (
    DOUBT,
    MISSING,
    accuracy_cell,
    case_cell,
    case_name,
    counted,
    difference_span,
    listed,
    marks,
    pair_name,
    points,
    without_empty_columns,
)

MAX_OPEN_ROWS = 12


def blocks(analysis: Analysis) -> Iterator[Block]:
    yield Heading("Worst case")
    if not analysis.ranking:
        yield Paragraph("There is no worst case: it needs a strong untargeted attack that changes tiles.")
        return
    defended = (
        " The attacker knows the defence too: a defence that no strong adaptive attack went through has no row."
        if analysis.evaluation.defences
        else ""
    )
    yield Paragraph(
        "The worst case, or robust accuracy, is the share of tiles that stay right when an attacker who knows the "
        "classifier may change them within a budget. Each tile counts under whichever untargeted attack hurts it most, "
        f"and a stronger attack could only lower the figure.{defended}"
    )
    yield _table(analysis, analysis.ranking, f"Worst-case accuracy (%) at {analysis.budget}", "headline")
    if _efforts_differ(analysis):
        yield Paragraph("The adaptive attacks differ in their settings, so a weakly attacked defence looks better.")
    yield _chart(analysis)
    yield _attack_table(analysis)
    if others := [case for case in analysis.headlines if case.budget != analysis.budget]:
        yield _table(analysis, others, "Worst-case accuracy (%) at the other budgets", "other_budgets")
    if differences := _differences(analysis):
        yield difference_table(differences, f"Paired differences in the worst case at {analysis.budget}", "differences")
    for classifier in analysis.attackable:
        if cases := [case for case in analysis.ranking if case.classifier == classifier]:
            yield _class_table(analysis, classifier, cases)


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
        "Each is on the tiles that both share. Neither is clearly ahead if the interval holds 0, or if the higher "
        "figure is in doubt. "
        "The intervals are not widened for making many comparisons. tables/differences.csv has every pair."
    )
    header: list[str | Cell] = ["Comparison", "Points", "Verdict", "Tiles"]
    return Table(caption, header, rows, note, name, folded=folded or len(rows) > MAX_OPEN_ROWS)


def _table(analysis: Analysis, cases: list[WorstCase], caption: str, name: str) -> Table:
    accuracy, is_main = analysis.accuracy, cases[0].budget == analysis.budget
    rows: list[list[str | Cell]] = []
    for case in cases:
        worst = accuracy(case.scores["mean"])
        by_rule = [
            accuracy_cell(accuracy(scores))
            if len(analysis.clean(case.classifier, case.defence).probabilities) > 1
            else MISSING
            for rule in ("vote", "worst")
            for scores in (case.scores[rule], case.clean_scores(rule))
        ]
        rows.append(
            [
                case_cell(analysis.evaluation, case),
                *([] if is_main else [case.budget]),
                accuracy_cell(worst, bool(case.doubt), "strong"),
                accuracy_cell(accuracy(case.clean_scores())),
                _paper_cell(case),
                *by_rule,
                Cell(f"{case.n:,}", f"by {worst.by}"),
            ]
        )
    header: list[str | Cell] = [
        _pairs_title(analysis),
        *([] if is_main else ["Budget"]),
        "Worst case",
        "Clean",
        Cell("Paper's protocol", "worst non-adaptive"),
        *(Cell(rule, tiles) for rule in ("Vote", "Every draw") for tiles in ("worst case", "clean")),
        Cell("Tiles", "interval"),
    ]
    note = "The figures of a row are on the same tiles, with 95% intervals."
    if any(case.defence != NONE for case in cases):
        note += " A figure for the paper's protocol gives its number of tiles if it has fewer."
    if any(row[-2] != MISSING for row in rows):
        note += (
            " Where there is noise, tiles are scored on fresh draws. Worst case and Clean are means over them, Vote "
            "takes their majority, and Every draw needs all to be right, as when an attacker may resubmit."
        )
    if limits := dict.fromkeys(name for case in cases for name in case.limited_by):
        note += f" Some rows leave out tiles that other attacks ran on, because {listed(limits)} ran on fewer."
    if len({case.n for case in cases}) > 1:
        note += " Rows differ in their tiles: compare them by the paired differences."
    if doubts := sorted({case.doubt for case in cases if case.doubt}):
        note += f" {DOUBT} In doubt: {', or '.join(doubts)}."
    return without_empty_columns(Table(caption, header, rows, note, name, folded=not is_main))


def _pairs_title(analysis: Analysis) -> str:
    return "Classifier and defence" if analysis.evaluation.defences else "Classifier"


def _paper_cell(case: WorstCase) -> str | Cell:
    if case.defence == NONE or (scores := case.classifier_only_scores) is None:
        return MISSING
    cell = accuracy_cell(case.scoring.accuracy(scores))
    return cell if len(scores) == case.n else Cell(cell.text, f"{cell.detail}, {counted(len(scores), 'tile')}")


def _attack_table(analysis: Analysis) -> Table:
    rows: list[list[str | Cell]] = [
        [case_name(case), ", ".join(f"{each.condition.attack} ({counted(len(each), 'tile')})" for each in case.attacks)]
        for case in analysis.ranking
    ]
    for classifier in analysis.attackable:
        without = [
            name for name in (NONE, *analysis.defences_of(classifier)) if not analysis.headline(classifier, name)
        ]
        rows += [
            [pair_name(classifier, name), f"No row: {analysis.why_no_headline(classifier, name)}"] for name in without
        ]
    header: list[str | Cell] = [_pairs_title(analysis), f"Attacks at {analysis.budget}"]
    return Table("The attacks behind each row", header, rows, text_columns=2, folded=True)


def _efforts_differ(analysis: Analysis) -> bool:
    """Among the pairs with a defence. One without noise takes a single draw, which is no handicap."""
    ran = [
        [each.attack.settings for each in case.attacks if each.attack and each.is_white_box]
        for case in analysis.ranking
        if case.defence != NONE
    ]
    efforts = {frozenset((each.get("method"), each.get("steps"), each.get("effort")) for each in pair) for pair in ran}
    return len(efforts) > 1 or len({max(each.get("draws", 1) for each in pair) for pair in ran} - {1}) > 1


def _chart(analysis: Analysis) -> Figures:
    rows = []
    for case in analysis.ranking:
        paper = case.classifier_only_scores
        rows.append(
            HeadlineRow(
                case_name(case) + (DOUBT if case.doubt else ""),
                analysis.accuracy(case.scores["mean"]),
                case.clean_scores().mean(),
                np.nan if paper is None or case.defence == NONE or len(paper) < case.n else paper.mean(),
            )
        )
    png = as_png(headline_chart(rows, str(analysis.budget)), marks(analysis.evaluation))
    return Figures([Picture("headline", png, Cell("The worst case with its 95% interval, on each row's own tiles."))])


def _differences(analysis: Analysis) -> list[Difference]:
    """The leader against all the rest, and every other defence against its bare classifier."""
    leader, *rest = analysis.ranking
    pairs = [(leader, other) for other in rest]
    for case in rest:
        if case.defence != NONE and (bare := analysis.headline(case.classifier, NONE)) and bare is not leader:
            pairs.append((case, bare))
    return [compare(first, second) for first, second in pairs]


def _class_table(analysis: Analysis, classifier: str, cases: list[WorstCase]) -> Table:
    n = min(case.n for case in cases)
    clean = analysis.class_accuracies(analysis.scores(analysis.clean(classifier))[:n])
    columns = [analysis.class_accuracies(case.scores["mean"][:n]) for case in cases]
    rows: list[list[str | Cell]] = [
        [
            Cell(label, counted(clean[label].n, "tile")),
            accuracy_cell(clean[label]),
            *(accuracy_cell(column[label], bool(case.doubt)) for case, column in zip(cases, columns, strict=True)),
        ]
        for label in analysis.evaluation.about.classes
        if label in clean
    ]
    absent = [label for label in analysis.evaluation.about.classes if label not in clean]
    return Table(
        f"{classifier} by class: accuracy (%) at {analysis.budget}",
        ["Class", Cell("Clean", "no defence"), *(Cell("Worst case", _behind(case)) for case in cases)],
        rows,
        f"On the {n:,} tiles that all columns share." + (f" None is of class {listed(absent)}." if absent else ""),
        f"classes_{classifier}",
        folded=True,
    )


def _behind(case: WorstCase) -> str:
    return "no defence" if case.defence == NONE else case.defence
