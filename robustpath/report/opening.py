"""The first screen, which the console prints too. It stands alone, in at most 150 words."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from robustpath.analysis.changes import most_harmful
from robustpath.analysis.clinical import clinical
from robustpath.analysis.differences import compare
from robustpath.analysis.fidelity import fidelity_means, purified_clean
from robustpath.analysis.groups import diagnosis_counts, group_table
from robustpath.analysis.headline import WorstCase, most_flattered, ranked
from robustpath.analysis.intervals import MIN_GROUPS
from robustpath.analysis.spread import spreads
from robustpath.analysis.summary import Analysis
from robustpath.config.base import NONE
from robustpath.report.alerts import alerts
from robustpath.report.wording import (
    case_name,
    confidence,
    counted,
    flip_size,
    listed,
    number,
    pair_name,
    percent,
    some,
    with_interval,
)

MOST_WORDS = 146  # the title and the chart's caption have the rest of the 150
MOST_BUDGETS = 3
NOTABLE_GAP = 0.1
ALWAYS, IF_ROOM = 0, 1


@dataclass(frozen=True)
class Opening:
    alerts: list[str]
    subject: str
    figures: list[str]
    closing: str

    @property
    def lines(self) -> list[str]:
        return [*self.alerts, self.subject, *(f"- {figure}" for figure in self.figures), self.closing]


def opening_of(analysis: Analysis) -> Opening:
    """Of one classifier. Where words run short the later figures go, and never a warning."""
    fixed = [alert.short for alert in alerts(analysis)], _subject(analysis), _closing(analysis)
    figures = list(_figures(analysis))
    room, kept = MOST_WORDS - len(" ".join([*fixed[0], *fixed[1:]]).split()), set()
    for place, (_, text) in sorted(enumerate(figures), key=lambda each: each[1][0]):
        if (words := len(text.split())) <= room or place == 0:
            room -= words
            kept.add(place)
    return Opening(fixed[0], fixed[1], [text for place, (_, text) in enumerate(figures) if place in kept], fixed[2])


def main_cases(analysis: Analysis, classifier: str, defence: str = NONE) -> list[WorstCase]:
    """Clean, attacked at the main budget, and under the three changes that harm this pair most."""
    attacked = analysis.headline(classifier, defence)
    harmful = most_harmful([case for case in analysis.lab_cases if case.pair == (classifier, defence)])
    return [analysis.cases_of(classifier, defence)[0], *([attacked] if attacked else []), *harmful]


def best_help(analysis: Analysis, bare: WorstCase) -> WorstCase | None:
    """The defence or hardened classifier that does best where `bare` was scored. A figure in doubt is no help."""
    hardened = {
        name for name, facts in analysis.evaluation.classifiers.items() if facts.adversarial or facts.hardened_from
    }
    rivals = [
        case
        for case in analysis.cases
        if case.budget == bare.budget and case.pair != bare.pair and not case.doubt
        if case.classifier in hardened or (case.classifier == bare.classifier and case.defence != NONE)
    ]
    return next(iter(ranked(rivals)), None)


def _subject(analysis: Analysis) -> str:
    evaluation, name = analysis.evaluation, analysis.subject
    arch = evaluation.classifiers[name].arch
    groups = (
        f" from {analysis.group_count:,} {'slide or patient' if analysis.group_count == 1 else 'slides or patients'}"
    )
    tiles = f"{len(evaluation.tiles):,} {evaluation.split} tiles{groups * bool(analysis.group_count)}"
    return f"{name}{f' ({arch})' * (arch not in ('', name))} on {tiles}. Data: {evaluation.about.title}."


def _closing(analysis: Analysis) -> str:
    by_tile = ", too narrow for other slides" * (analysis.group_count < MIN_GROUPS)
    return f"Brackets hold 95% intervals{by_tile}. For research only."


def _figures(analysis: Analysis) -> Iterator[tuple[int, str]]:
    name = analysis.subject
    clean, *changed = main_cases(analysis, name)
    attacked, (commonest, share) = analysis.headline(name), analysis.commonest
    harmful = [case for case in changed if case is not attacked]
    yield ALWAYS, f"Clean tiles: {_right(clean)}. Always answering class {commonest} would score {percent(share)}%."
    own = [case for case in analysis.headlines if case.pair == clean.pair]
    for case in sorted(own, key=lambda case: case is not attacked)[:MOST_BUDGETS]:
        yield (ALWAYS if case is attacked else IF_ROOM), f"{_attack_title(case, case is attacked)}: {_right(case)}."
    if analysis.proofs:
        yield ALWAYS, _proved(analysis)
    if harmful:
        named = "; ".join(f"{case.budget}: {_short(case)}" for case in harmful)
        yield ALWAYS, f"Most harmful stain and scanner changes to accuracy{_of(harmful[0], 'on')}. {named}."
    elif any(case.pair == clean.pair for case in analysis.lab_cases):
        yield ALWAYS, "No change of stain or scanner that was tried lowered accuracy."
    if analysis.evaluation.positive:
        yield ALWAYS, _findings(analysis, clean, attacked or next(iter(harmful), None))
        # A change that makes every tile look normal may cost little accuracy.
        rated = [each for each in analysis.clinical if each.case.pair == clean.pair and each.case in analysis.lab_cases]
        if rated := [each for each in rated if each.missed > 0]:
            worst = max(rated, key=lambda each: each.missed)
            yield (
                ALWAYS,
                f"Most missed under a change: {worst.missed:,.0f} of {worst.positives:,} ({worst.case.budget}).",
            )
    for case in [*([attacked] if attacked else []), *harmful[:1]]:
        if rival := best_help(analysis, case):
            yield ALWAYS, _help(analysis, case, rival, "the attack" if case is attacked else case.budget)
    yield from ((IF_ROOM, text) for text in _further(analysis, attacked or clean))


def _findings(analysis: Analysis, clean: WorstCase, changed: WorstCase | None) -> str:
    """Both on the changed case's tiles."""
    before = replace(clean, n=changed.n) if changed else clean
    found = [clinical(case) for case in (before, changed) if case]
    rates = [
        f"{name} {' to '.join(f'{percent(each.metrics[name].value)}%' for each in found)} of {count:,}"
        for name, count in (("sensitivity", found[0].positives), ("specificity", found[0].negatives))
        if count
    ]
    span = f", clean to {'attacked' if changed in analysis.headlines else changed.budget}" if changed else ""
    doubt = ", in doubt" * any(each.doubt for each in found)
    return f"Finding class {some(analysis.evaluation.positive)}{span}: {', '.join(rates)} tiles{doubt}."


def _help(analysis: Analysis, bare: WorstCase, rival: WorstCase, against: str) -> str:
    clean = analysis.scores(analysis.clean(*rival.pair)).mean()
    fidelity = fidelity_means(purified_clean(analysis.evaluation).get(rival.defence))
    cost = (
        f"; image quality {number(fidelity['psnr'])} dB PSNR"
        if fidelity and fidelity["identical"] < fidelity["n"]
        else ""
    )
    figures = f"{_right(rival)}, and {percent(clean)}% when clean{cost}"
    if compare(rival, bare).verdict == "first":
        return f"Against {against}, {case_name(rival)} helps most: {figures}."
    return f"Against {against}, nothing tried clearly helps; best is {case_name(rival)}: {figures}."


def _proved(analysis: Analysis) -> str:
    if not (sound := [proof for proof in analysis.proofs if not proof.doubt]):
        return f"Nothing useful is proved of the smoothed model: {analysis.proofs[0].doubt}."
    # Entries are compared at the largest budget that the most of them reach.
    reached = [budget for proof in sound for budget in proof.in_reach]
    budget = max(reached, key=lambda each: (reached.count(each), each.radius))
    best = max((proof for proof in sound if budget in proof.in_reach), key=lambda proof: proof.accuracy(budget).value)
    share = best.accuracy(budget)
    figure = f"{percent(share.value)}%" + f" of {share.n:,} tiles" * (share.n < len(analysis.evaluation.tiles))
    if rate := best.rates(budget).get("sensitivity"):
        figure += f", sensitivity {percent(rate.value)}%"
    model = pair_name(best.records.classifier, best.records.defence) + " (retrained)" * best.is_joint
    voting = (
        f"only for {model} smoothed by a vote over noisy copies{', without the threshold' * best.ignores_threshold}"
    )
    return f"Proved right within {budget.title} ({confidence(best)} confidence), {voting}: {figure}."


def _further(analysis: Analysis, case: WorstCase) -> Iterator[str]:
    is_attacked = case in analysis.headlines
    gap = most_flattered([each for each in analysis.ranking if each.classifier == case.classifier and not each.doubt])
    if gap and gap.ignored - gap.known > NOTABLE_GAP:
        right, ignored = percent(gap.known), percent(gap.ignored)
        yield f"Attacked behind {gap.case.defence}: {right}% right, but {ignored}% if the attacker ignores it."
    if by := spreads(analysis.repeats_of(case)):
        ranges = (
            f"{percent(each.min())}\N{EN DASH}{percent(each.max())}% over {len(each)} {name}"
            for name, each in by.items()
        )
        yield f"{'Attacked' if is_attacked else 'Clean'} accuracy spans {listed(ranges)}."
    known, changed, _ = diagnosis_counts(group_table(case))
    if known and is_attacked:
        yield f"The attack changes {changed:,} of {known:,} slide or patient diagnoses."
    for curve in analysis.curves:
        if curve.median_flip is not None and analysis.pair_of(curve.largest) == case.pair:
            yield f"Median smallest budget that fools a tile: {flip_size(curve)}."
    others = [each for each in analysis.ranking if each.defence == NONE and each.classifier != case.classifier]
    named = best_help(analysis, case)
    if others := [each for each in others if each is not named]:
        yield f"Other classifiers, attacked: {some([f'{each.classifier} {_short(each)}' for each in others])}."


def _attack_title(case: WorstCase, is_explained: bool) -> str:
    norm, eps, rounded = case.budget_columns.values()
    plainly = f" (pixels move at most {counted(round(eps * 255), 'grey level')})"
    return f"Attacked within {case.budget}" + plainly * (is_explained and rounded and norm == "linf")


def _right(case: WorstCase) -> str:
    return f"{with_interval(case.accuracy)}{_of(case)} right" + ", in doubt" * bool(case.doubt)


def _short(case: WorstCase) -> str:
    return f"{percent(case.accuracy.value)}%" + " (in doubt)" * bool(case.doubt)


def _of(case: WorstCase, word: str = "of") -> str:
    return f" {word} {counted(case.n, 'tile')}" * (case.n < len(case.scoring.evaluation.tiles))
