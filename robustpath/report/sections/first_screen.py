"""The first screen: its few words, and one chart."""

from collections.abc import Iterator

from robustpath.analysis.summary import Analysis
from robustpath.report.charts import as_png, overview_chart
from robustpath.report.document import Block, Bullets, Cell, Figures, Paragraph, Picture
from robustpath.report.opening import best_help, main_cases, opening_of
from robustpath.report.wording import case_name, marks


def blocks(analysis: Analysis) -> Iterator[Block]:
    opening = opening_of(analysis)
    yield from (Paragraph(text, alert=True) for text in opening.alerts)
    yield from (Paragraph(opening.subject), Bullets(opening.figures), Paragraph(opening.closing))
    own = main_cases(analysis, analysis.subject)
    helps = (best_help(analysis, case) for case in own[1:3])
    series = {}
    for pair in dict.fromkeys([own[0].pair, *(case.pair for case in helps if case)]):
        cases = {case.budget: case for case in analysis.cases_of(*pair)}
        shown = [cases.get(case.budget) for case in own]
        if pair != own[0].pair:  # a figure in doubt is no help
            shown = [None if case and case.doubt else case for case in shown]
        name = case_name(cases[own[0].budget]) + ", in doubt" * any(case and case.doubt != "" for case in shown)
        series[name] = [case.accuracy if case else None for case in shown]
    rows = [f"Attacked, {case.budget}" if case in analysis.headlines else case.budget for case in own]
    png = as_png(overview_chart(rows, series, analysis.commonest[1]), marks(analysis.evaluation))
    yield Figures([Picture("overview", png, Cell("Accuracy"))])
