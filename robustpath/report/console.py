"""The few lines that a command prints."""

from collections.abc import Iterator

from robustpath.analysis.headline import WorstCase
from robustpath.analysis.summary import Analysis
from robustpath.config.base import NONE
from robustpath.evaluation.records import Evaluation
from robustpath.report.alerts import alerts
from robustpath.report.wording import brackets, check_counts, counted, rates, smallest_flips, with_interval


def opening(evaluation: Evaluation) -> str:
    """Whatever forbids trusting the figures of `evaluation`, and then its clean and robust accuracies."""
    analysis = Analysis(evaluation)
    lines = [*alerts(analysis), *(line for name in evaluation.classifiers for line in _classifier(analysis, name))]
    lines += [*rates(analysis), *smallest_flips(analysis), " ".join([brackets(analysis), *check_counts(analysis)])]
    return "\n".join(map(printable, lines))


def printable(text: str) -> str:
    """A user's name for a class or a file must not steer the terminal."""
    return "".join(letter if letter.isprintable() else "?" for letter in text)


def _classifier(analysis: Analysis, name: str) -> Iterator[str]:
    cases = [case for case in analysis.headlines if case.classifier == name]
    defended = [
        f"; behind {defence} {with_interval(analysis.accuracy(analysis.clean(name, defence)))}"
        for defence in dict.fromkeys(case.defence for case in cases if case.defence != NONE)
    ]
    clean = analysis.accuracy(analysis.clean(name))
    yield f"{name}: clean accuracy {with_interval(clean)} of {counted(clean.n, 'tile')}{''.join(defended)}"
    for budget in dict.fromkeys(case.budget for case in cases):
        figures = [_figure(analysis, case) for case in cases if case.budget == budget]
        yield f"  robust accuracy at {budget}: {'; '.join(figures)}"


def _figure(analysis: Analysis, case: WorstCase) -> str:
    behind = "" if case.defence == NONE else f"behind {case.defence} "
    figure = f"{with_interval(analysis.accuracy(case.scores['mean']))} of {counted(case.n, 'tile')}"
    return behind + figure + (", in doubt" if case.doubt else "")
