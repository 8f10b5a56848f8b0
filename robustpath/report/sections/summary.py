"""The opening: what the run shows, in plain sentences."""

from collections.abc import Iterator

from robustpath.analysis.differences import compare
from robustpath.analysis.headline import WorstCase
from robustpath.analysis.intervals import MIN_GROUPS
from robustpath.config.base import NONE
from robustpath.evaluation.records import Condition
from robustpath.report.document import Block, Bullets, Heading, Paragraph
from robustpath.report.findings import Findings
from robustpath.report.wording import (
    case_name,
    counted,
    difference_span,
    listed,
    number,
    percent,
    points,
    with_interval,
)

MAX_NAMED = 3
BY_TILE = ", by tile: they leave out how slides and patients differ"


def blocks(findings: Findings) -> Iterator[Block]:
    yield Heading("Summary")
    if findings.about.synthetic:
        yield Paragraph("Synthetic data: these tiles are rendered, and the figures say nothing of real tissue.", True)
    if findings.params.evaluation.split == "val":
        yield Paragraph(
            "Validation split: these figures are for choosing settings. Set evaluation.split to test before you "
            "quote one.",
            alert=True,
        )
    if failed := findings.failed_checks:
        named = _some([f"{check.name} ({check.subject})" for check in failed])
        yield Paragraph(f"{counted(len(failed), 'sanity check')} failed, so figures may be too high: {named}.", True)
    yield Paragraph(
        f"{findings.about.title}: {len(findings.rows):,} {findings.params.evaluation.split} tiles of "
        f"{findings.about.size} px, {len(findings.about.classes)} classes. Brackets hold 95% intervals"
        f"{BY_TILE if findings.outcomes.group_count < MIN_GROUPS else ''}. For research, not for clinical use."
    )
    classifiers = [_classifier(findings, name) for name in findings.params.classifiers]
    yield Bullets([*classifiers, *_defences(findings), *_unproven(findings), *_checks(findings)])


def _classifier(findings: Findings, name: str) -> str:
    outcomes = findings.outcomes
    clean = f"is right on {with_interval(outcomes.accuracy(outcomes.clean(name).scores['mean']))} of clean tiles"
    if name not in findings.params.attackable:
        return f"{name}, a baseline that sees only colour, {clean}."
    subject = f"{name}, adversarially trained," if findings.params.classifiers[name].adversarial else name
    if not (case := findings.headline(name, NONE)):
        budget = f" at {findings.budget}" if findings.budget else ""
        return f"{subject} {clean}. No untargeted attack was run on it alone{budget}."
    return f"{subject} {clean}, and on {_figure(findings, case)} under attack at {case.budget}.{_doubt(case)}"


def _defences(findings: Findings) -> Iterator[str]:
    ranking = findings.ranking
    defended = [case for case in ranking if _is_defended(findings, case)]
    if not defended:
        return
    best = defended[0]
    joint = ", which retrains the classifier," if findings.params.is_joint(best.defence) else ""
    rank = f" Of {len(defended)} defences so attacked, it is highest on the tiles they share." * (len(defended) > 1)
    yield (
        f"Against an attacker who knows the defence, {case_name(best)}{joint} keeps {_figure(findings, best)}."
        f"{rank}{_doubt(best)}{_standing(findings, best)}"
    )
    if best.defence != NONE:
        yield _cost(findings, best)
    both = [(case, case.classifier_only_scores) for case in defended if case.defence != NONE]
    if paper := [(case, scores) for case, scores in both if scores is not None]:
        case, scores = max(paper, key=lambda pair: pair[1].mean() - pair[0].scores["mean"].mean())
        yield (
            f"Under the paper's protocol, which attacks the classifier alone, {case_name(case)} scores "
            f"{percent(scores.mean())}% on the tiles where its worst case is {percent(case.scores['mean'].mean())}%."
        )


def _is_defended(findings: Findings, case: WorstCase) -> bool:
    return case.defence != NONE or findings.params.classifiers[case.classifier].adversarial is not None


def _standing(findings: Findings, best: WorstCase) -> str:
    """Against the other defences, and against every classifier without one."""
    phrases = {
        "first": "It is clearly ahead of {}.",
        "unclear": "Its difference from {} is within the interval.",
        "second": "It is clearly behind {}.",
        "in doubt": "Its difference from {} rests on a figure in doubt.",
    }
    verdicts = {
        case_name(other): compare(findings.outcomes, best, other).verdict
        for other in findings.ranking
        if other is not best
    }
    rivals = {verdict: [name for name in verdicts if verdicts[name] == verdict] for verdict in phrases}
    return "".join(f" {phrases[verdict].format(_some(names))}" for verdict, names in rivals.items() if names)


def _cost(findings: Findings, case: WorstCase) -> str:
    outcomes = findings.outcomes
    change = outcomes.difference(case.clean.scores["mean"], outcomes.clean(case.classifier).scores["mean"])
    sentence = (
        f"On {change.n:,} clean tiles, {case.defence} changes the accuracy of {case.classifier} by "
        f"{points(change.value)} points ({difference_span(change)})"
    )
    row = findings.fidelity_of.get(Condition(NONE, case.defence))
    if row is None or row.identical == row.n:
        return f"{sentence}."
    return f"{sentence}, and returns them at {number(row.psnr)} dB PSNR and {number(row.ssim, 3)} SSIM."


def _unproven(findings: Findings) -> Iterator[str]:
    proven = {case.defence for case in findings.headlines}
    if names := [name for name in findings.params.defence_names if name not in proven]:
        yield f"Not attacked adaptively, so without a worst-case figure: {listed(names)}."


def _checks(findings: Findings) -> Iterator[str]:
    if findings.checks:
        count = [check.passed for check in findings.checks].count
        yield f"Sanity checks: {count(True)} passed, {count(False)} failed, {count(None)} not run."


def _figure(findings: Findings, case: WorstCase) -> str:
    return f"{with_interval(findings.outcomes.accuracy(case.scores['mean']))} of {counted(case.n, 'tile')}"


def _doubt(case: WorstCase) -> str:
    lower = case.lower_on_more_tiles
    doubt = f" That may be too high: {case.doubt}." if case.doubt else ""
    if lower is None:
        return doubt
    return (
        f"{doubt} On {lower.n:,} tiles, {lower.condition.attack} leaves only {percent(lower.scores['mean'].mean())}%."
    )


def _some(names: list[str]) -> str:
    if len(names) <= MAX_NAMED + 1:
        return listed(names)
    return listed([*names[:MAX_NAMED], f"{len(names) - MAX_NAMED} more"])
