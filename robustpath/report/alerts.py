"""What a reader must know before trusting a figure. It opens both the report and the console's lines."""

from collections import defaultdict
from collections.abc import Iterator

from robustpath.analysis.accuracy import budget_of, changed_no_tile
from robustpath.analysis.summary import Analysis
from robustpath.config.base import NONE
from robustpath.evaluation.records import Trial
from robustpath.report.wording import case_name, counted, pair_name, percent, some


def alerts(analysis: Analysis) -> Iterator[str]:
    yield from _one_class(analysis)
    if analysis.evaluation.about.synthetic:
        yield "Synthetic data: these tiles are rendered, and the figures say nothing of real tissue."
    if analysis.evaluation.split == "val":
        yield "Validation split: these figures are for choosing settings. Evaluate the test split before you quote one."
    if failed := analysis.failed_checks:
        named = some([f"{check.name} ({check.subject})" for check in failed])
        yield f"{counted(len(failed), 'sanity check')} failed, so figures may be too high: {named}."
    if idle := [each for each in analysis.attacked if each.is_white_box and changed_no_tile(each)]:
        yield f"An attack that changed no tile measures no robustness, so there is no figure for {_named(idle)}."
    if weak := [each for each in analysis.without_headline if not changed_no_tile(each)]:
        yield (
            f"Too weak an attack for a robust accuracy: {_named(weak)}. Use Triage, or an attack with steps enough to "
            "reach the budget."
        )
    easier = [
        f"{case_name(case)} at {case.budget}, where {lower.condition.attack} leaves only "
        f"{percent(analysis.scores(lower).mean())}% of {len(lower):,} tiles"
        for case in analysis.headlines
        if (lower := case.lower_on_more_tiles)
    ]
    if easier:
        yield f"An attack that ran on more tiles than the worst case covers does more harm there: {some(easier)}."


def _one_class(analysis: Analysis) -> Iterator[str]:
    defences = defaultdict(list)
    for (classifier, defence), label in analysis.one_class.items():
        defences[classifier, label].append(defence)
    for (classifier, label), names in defences.items():
        behind = some([name for name in names if name != NONE] or [""])
        where = behind and (f", alone and behind {behind}," if NONE in names else f", behind {behind},")
        yield (
            f"{classifier}{where} names one class, {label}, for every clean tile. Its accuracy under attack is "
            "therefore no robustness."
        )


def _named(attacks: list[Trial]) -> str:
    return some(
        [
            f"{each.condition.attack} on {pair_name(each.condition.classifier, each.condition.defence)} at "
            f"{budget_of(each)}"
            for each in attacks
        ]
    )
