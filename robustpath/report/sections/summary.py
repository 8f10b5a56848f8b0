"""What the run shows of every classifier and defence, in plain sentences."""

from collections.abc import Iterator

from robustpath.analysis.differences import compare
from robustpath.analysis.fidelity import fidelity_means, purified_clean
from robustpath.analysis.headline import WorstCase, most_flattered
from robustpath.analysis.summary import Analysis
from robustpath.config.base import NONE
from robustpath.report.alerts import alerts
from robustpath.report.document import Block, Bullets, Heading, Paragraph
from robustpath.report.wording import (
    brackets,
    case_name,
    check_counts,
    counted,
    difference_span,
    listed,
    number,
    percent,
    points,
    smallest_flips,
    some,
    with_interval,
)


def blocks(analysis: Analysis) -> Iterator[Block]:
    evaluation, about = analysis.evaluation, analysis.evaluation.about
    yield Heading("The results in full")
    yield from (Paragraph(alert.full, alert=True) for alert in alerts(analysis) if alert.full)
    sides = [about.size] if evaluation.clean is None else dict.fromkeys(evaluation.clean[:1].shape[2:0:-1])
    yield Paragraph(
        f"{about.title}: {len(evaluation.tiles):,} {evaluation.split} tiles of {' by '.join(map(str, sides))} px, "
        f"{len(about.classes)} classes. {brackets(analysis)}"
    )
    items = [
        *(_classifier(analysis, name) for name in evaluation.classifiers),
        *smallest_flips(analysis),
    ]
    yield Bullets([*items, *_defences(analysis), *_unproven(analysis), *check_counts(analysis)])


def _classifier(analysis: Analysis, name: str) -> str:
    clean = f"is right on {with_interval(analysis.accuracy(analysis.clean(name)))} of clean tiles"
    if name not in analysis.attackable:
        return f"{name}, a baseline that sees only colour, {clean}."
    subject = f"{name}, adversarially trained," if analysis.evaluation.classifiers[name].adversarial else name
    if not (case := analysis.headline(name)):
        budget = f" at {analysis.budget}" if analysis.budget else ""
        return f"{subject} {clean}. It has no robust accuracy{budget}: {analysis.why_no_headline(name)}."
    return f"{subject} {clean}, and on {_figure(case)} under attack at {case.budget}.{_doubt(case)}"


def _defences(analysis: Analysis) -> Iterator[str]:
    classifiers, defences = analysis.evaluation.classifiers, analysis.evaluation.defences
    defended = [case for case in analysis.ranking if case.defence != NONE or classifiers[case.classifier].adversarial]
    if not defended:
        return
    best = defended[0]
    joint = ", which retrains the classifier," if best.defence != NONE and defences[best.defence].joint else ""
    rank = f" Of the {len(defended)} defences attacked in that way, it is highest on the tiles that they share."
    yield (
        f"Against an attacker who knows the defence, {case_name(best)}{joint} keeps {_figure(best)}."
        f"{rank if len(defended) > 1 else ''}{_doubt(best)}{_standing(analysis, best)}"
    )
    if best.defence != NONE:
        yield _cost(analysis, best)
    if gap := most_flattered(defended):
        case, flattered, worst, n = gap
        yield (
            f"If the attacker sees only the classifier (the SAWR paper's protocol), {case_name(case)} scores "
            f"{percent(flattered)}% on {counted(n, 'tile')} where its worst case is {percent(worst)}%."
        )


def _standing(analysis: Analysis, best: WorstCase) -> str:
    """Against the other defences, and against every classifier without one."""
    phrases = {
        "first": "It is clearly ahead of {}.",
        "unclear": "Its difference from {} is within the interval.",
        "second": "It is clearly behind {}.",
        "in doubt": "Its difference from {} rests on a figure in doubt.",
    }
    verdicts = {case_name(other): compare(best, other).verdict for other in analysis.ranking if other is not best}
    rivals = {verdict: [name for name in verdicts if verdicts[name] == verdict] for verdict in phrases}
    return "".join(f" {phrases[verdict].format(some(names))}" for verdict, names in rivals.items() if names)


def _cost(analysis: Analysis, case: WorstCase) -> str:
    defended, bare = (analysis.scores(analysis.clean(case.classifier, name)) for name in (case.defence, NONE))
    change = analysis.difference(defended, bare)
    sentence = (
        f"On {change.n:,} clean tiles, {case.defence} changes the accuracy of {case.classifier} by "
        f"{points(change.value)} points ({difference_span(change)})"
    )
    row = fidelity_means(purified_clean(analysis.evaluation).get(case.defence))
    if not row or row["identical"] == row["n"]:
        return f"{sentence}."
    return f"{sentence}, and returns them at {number(row['psnr'])} dB PSNR and {number(row['ssim'], 3)} SSIM."


def _unproven(analysis: Analysis) -> Iterator[str]:
    proven = {case.defence for case in analysis.headlines}
    if names := [name for name in analysis.evaluation.defences if name not in proven]:
        yield f"No strong attack went through these defences, so they have no worst-case figure: {listed(names)}."


def _figure(case: WorstCase) -> str:
    return f"{with_interval(case.scoring.accuracy(case.scores['mean']))} of {counted(case.n, 'tile')}"


def _doubt(case: WorstCase) -> str:
    return f" That is in doubt: {case.doubt}." if case.doubt else ""
