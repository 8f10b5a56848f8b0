"""What a reader must know before trusting a figure. It opens both the report and the console's lines."""

from collections.abc import Iterator
from typing import NamedTuple

from robustpath.analysis.accuracy import budget_of, changed_no_tile
from robustpath.analysis.summary import Analysis
from robustpath.data.collection import INFLATES
from robustpath.evaluation.records import Trial
from robustpath.report.wording import case_name, counted, pair_name, percent, some


class Alert(NamedTuple):
    short: str
    """For the first screen."""
    full: str = ""
    """With the names, where the short form leaves them out."""


def alerts(analysis: Analysis) -> Iterator[Alert]:
    evaluation = analysis.evaluation
    yield from _one_class(analysis)
    if evaluation.about.synthetic:
        yield Alert("Synthetic data: these figures say nothing of real tissue.")
    if evaluation.split == "val":
        yield Alert("Validation split: these figures are for choosing settings only.")
    if leaks := [note for note in evaluation.about.notes if INFLATES in note]:
        yield Alert("Training and test tiles may share patients, which inflates accuracy.", " ".join(leaks))
    if failed := analysis.failed_checks:
        short = f"{counted(len(failed), 'sanity check')} failed, so figures may be too high"
        yield Alert(f"{short}.", f"{short}: {some([f'{check.name} ({check.subject})' for check in failed])}.")
    if idle := [each for each in analysis.attacked if each.is_white_box and changed_no_tile(each)]:
        short = "An attack that changed no tile gives no figure"
        yield Alert(f"{short}.", f"{short}: {_named(idle)}.")
    if weak := [each for each in analysis.without_headline if not changed_no_tile(each)]:
        advice = "Use Triage, or an attack with steps enough to reach the budget."
        yield Alert("Too weak an attack gives no figure.", f"Too weak an attack for a figure: {_named(weak)}. {advice}")
    easier = [
        f"{case_name(case)} at {case.budget}, where {lower.condition.attack} leaves only "
        f"{percent(analysis.scores(lower).mean())}% of {len(lower):,} tiles"
        for case in analysis.headlines
        if (lower := case.lower_on_more_tiles)
    ]
    if easier:
        full = f"An attack that ran on more tiles than the worst case covers does more harm there: {some(easier)}."
        yield Alert("The attacked tiles are easier than the rest.", full)


def _one_class(analysis: Analysis) -> Iterator[Alert]:
    if not analysis.one_class:
        return
    pair = min(analysis.one_class, key=analysis.pairs.index)
    label, positive = analysis.one_class[pair], analysis.evaluation.positive
    verdict = "Its sensitivity for every other class is 0, so its accuracy means nothing."
    if "fold" in analysis.evaluation.tiles:
        verdict = "Its pooled accuracy overstates it."
    elif analysis.evaluation.thresholds(*pair) is not None:
        verdict = "Its accuracy means nothing."
    elif positive:
        verdict = f"Its {'specificity' if label in positive else 'sensitivity'} is 0, so its accuracy means nothing."
    kind, where = (
        "the commonest" if label == analysis.commonest[0] else "one",
        " of a fold" * ("fold" in analysis.evaluation.tiles),
    )
    short = f"{pair_name(*pair)} names {kind} class, {label}, for every clean tile{where}. {verdict}"
    others = [pair_name(*other) for other in analysis.one_class if other != pair]
    yield Alert(short, f"These name one class for every clean tile too: {some(others)}." if others else "")


def _named(attacks: list[Trial]) -> str:
    return some(
        [
            f"{each.condition.attack} on {pair_name(each.condition.classifier, each.condition.defence)} at "
            f"{budget_of(each)}"
            for each in attacks
        ]
    )
