"""Every attack by itself, with each kind of attacker in a table of its own."""

from collections import defaultdict
from collections.abc import Iterator

from robustpath.analysis.accuracy import RULES, budget_of, changed_no_tile, is_classifier_only, is_rounded, is_targeted
from robustpath.analysis.curves import Curve, series_of
from robustpath.analysis.differences import compare
from robustpath.analysis.headline import ranked
from robustpath.analysis.summary import Analysis
from robustpath.config.base import NONE
from robustpath.evaluation.records import Trial
from robustpath.report.charts import as_png, budget_chart
from robustpath.report.document import Block, Cell, Figures, Heading, Paragraph, Picture, Table
from robustpath.report.sections.headline import difference_table
from robustpath.report.wording import (
    DOUBT,
    DOUBT_NOTE,
    MISSING,
    accuracy_cell,
    budget_unit,
    counted,
    defence_cell,
    doubt_note,
    listed,
    marks,
    pair_name,
    trial_cell,
    without_empty_columns,
)


def blocks(analysis: Analysis) -> Iterator[Block]:
    adaptive = [each for each in analysis.attacked if each.condition.threat == "adaptive"]
    others = [each for each in analysis.attacked if each.condition.threat != "adaptive"]
    if adaptive:
        yield Heading("Adaptive attacks")
        yield Paragraph("The attacker follows the gradient through defence and classifier, averaged over the noise.")
        yield _attack_table(analysis, adaptive, "Accuracy (%) under adaptive attack", "adaptive")
    if analysis.attackable and analysis.evaluation.defences:
        yield Heading("The paper's protocol")
        yield Paragraph(
            "As in the SAWR paper, the attacker sees only the classifier, and the defence is applied afterwards. This "
            "overstates robustness: it shows what a defence does to an attack that was not meant for it."
        )
        for classifier in analysis.attackable:
            yield _classifier_table(analysis, classifier)
            yield from _paper_differences(analysis, classifier)
        others = [each for each in others if not is_classifier_only(each)]
    if others:
        yield Heading("Other attacks" if adaptive or analysis.evaluation.defences else "Each attack")
        yield _attack_table(analysis, others, "Accuracy (%) under each attack", "attacks")
    yield from _budgets(analysis)


def _attack_table(analysis: Analysis, trials: list[Trial], caption: str, name: str) -> Table:
    controls = {(_entry_name(each), budget_of(each)): each for each in analysis.attacked if each not in trials}
    is_noisy = any(len(trial.probabilities) > 1 for trial in trials)
    rows: list[list[str | Cell]] = []
    for trial in trials:
        assert trial.attack
        condition, draws, aim = trial.condition, len(trial.probabilities), trial.attack.aimed_at
        attack = f"{condition.attack}, {budget_of(trial)}" + ("" if trial.is_white_box else f", aimed at {aim[0]}")
        rows.append(
            [
                Cell(pair_name(condition.classifier, condition.defence), attack),
                *(trial_cell(analysis, trial, rule) if rule == "mean" or draws > 1 else MISSING for rule in RULES),
                _target_cell(analysis, trial),
                accuracy_cell(analysis.accuracy(analysis.clean_scores(trial))),
                trial_cell(analysis, controls.get((condition.attack, budget_of(trial)))),
                Cell(f"{len(trial):,}", counted(draws, "draw") if is_noisy else ""),
            ]
        )
    header: list[str | Cell] = ["Classifier and attack", "Mean" if is_noisy else "Attacked", "Vote", "Every draw"]
    header += ["Target reached", "Clean", Cell("Same attack", "on the classifier alone"), "Tiles"]
    note = _intervals(analysis, trials) + " Scored on noise that the attack has not seen." * is_noisy + doubt_note(rows)
    shown = {trial.condition.defence for trial in trials}
    if joint := [name for name, facts in analysis.evaluation.defences.items() if facts.joint and name in shown]:
        note += f" With {listed(joint)}, the classifier is a retrained copy."
    return without_empty_columns(Table(caption, header, rows, note, name))


def _entry_name(trial: Trial) -> str:
    """An adaptive attack and its run on the bare classifier go under one name."""
    return (trial.attack and trial.attack.control_for) or trial.condition.attack


def _target_cell(analysis: Analysis, trial: Trial | None) -> str | Cell:
    if trial is None or not is_targeted(trial) or changed_no_tile(trial):
        return MISSING
    return accuracy_cell(analysis.accuracy(trial.share_naming(trial.measures["target"])))


def _classifier_table(analysis: Analysis, classifier: str) -> Table:
    bare = [each for each in analysis.attacked if is_classifier_only(each) and each.is_white_box]
    series = series_of(each for each in bare if each.condition.classifier == classifier)
    attacks = [next((each for each in trials if budget_of(each) == analysis.budget), trials[-1]) for trials in series]
    clean = analysis.clean(classifier)
    header: list[str | Cell] = ["Defence", Cell("Clean", counted(len(clean), "tile"))]
    for attack in attacks:
        header.append(Cell(attack.condition.attack, f"{budget_of(attack)}, {counted(len(attack), 'tile')}"))
        header += [Cell(attack.condition.attack, "target reached")] * is_targeted(attack)
    rows: list[list[str | Cell]] = []
    for defence in (NONE, *analysis.defences_of(classifier)):
        row = [defence_cell(analysis.evaluation, defence), trial_cell(analysis, analysis.clean(classifier, defence))]
        for attack in attacks:
            trial = analysis.behind(defence, attack)
            row += [trial_cell(analysis, trial), *[_target_cell(analysis, trial)] * is_targeted(attack)]
        rows.append(row)
    note = f"Means over noise draws. {_intervals(analysis, [clean, *attacks])}"
    if any(len(attack) != len(clean) for attack in attacks):
        note += " Columns differ in their tiles."
    if any(len(trials) > 1 for trials in series):
        note += " An attack with several budgets shows one; results.csv has all."
    caption = f"{classifier}: accuracy (%) under attacks on the classifier alone"
    return Table(caption, header, rows, note + doubt_note(rows), f"paper_protocol_{classifier}")


def _intervals(analysis: Analysis, shown: list[Trial]) -> str:
    by_tile = [len(each) for each in shown if analysis.accuracy(each).by == "tile"]
    if len(by_tile) == len(shown):
        return "The 95% intervals are by tile."
    return f"The 95% intervals are by group{f' (by tile on {max(by_tile):,} tiles or fewer)' if by_tile else ''}."


def _paper_differences(analysis: Analysis, classifier: str) -> Iterator[Table]:
    cases = ranked([case for case in analysis.paper if (case.classifier, case.budget) == (classifier, analysis.budget)])
    if differences := [compare(cases[0], other) for other in cases[1:]]:
        caption = f"{classifier}: paired differences under the paper's protocol, worst attack at {analysis.budget}"
        yield difference_table(differences, caption, f"paper_differences_{classifier}", folded=True)


def _budgets(analysis: Analysis) -> Iterator[Block]:
    panels = defaultdict(list)
    for curve in analysis.curves:
        if curve.has_several_budgets:
            trial, kind = curve.largest, "budgets" if curve.flips is None else "smallest_flip"
            name = f"{kind}.{trial.condition.classifier}.{_entry_name(trial)}"
            panels[name, trial.condition.norm, is_rounded(trial)].append(curve)
    pictures: dict[str, Picture] = {}
    for (name, norm, rounded), curves in panels.items():
        unique = f"{name}.{norm}{'' if rounded else '.unrounded'}" if name in pictures else name
        pictures[unique] = _budget_picture(analysis, unique, curves)
    if pictures:
        yield Heading("Accuracy against budget")
        yield Figures(list(pictures.values()))


def _budget_picture(analysis: Analysis, name: str, curves: list[Curve]) -> Picture:
    first, is_flips = curves[0].largest, curves[0].flips is not None
    (scale, unit), lines = budget_unit(first), {}
    for curve in curves:
        defence = curve.largest.condition.defence
        threat = "adaptive" if curve.largest.is_white_box else "not adaptive"
        doubt = DOUBT if any(each in analysis.doubts for each in curve.attacks) else ""
        lines[("no defence" if defence == NONE else f"{defence}, {threat}") + doubt] = (
            [scale * eps for eps in curve.points],
            [analysis.accuracy(scores) for scores in curve.points.values()],
        )
    title = f"{_entry_name(first)} on {first.condition.classifier}"
    axis = f"Budget{f' ({unit})' if unit else ''}, up to {budget_of(first)}"
    png = as_png(budget_chart(title, axis, lines, in_steps=is_flips), marks(analysis.evaluation))
    caption = f"{title}, on the same {counted(len(curves[0].points[0]), 'tile')} at every budget."
    caption += " A tile counts as wrong from its smallest flip on: the least budget that fooled it." * is_flips
    return Picture(name, png, Cell(caption + f" {DOUBT_NOTE}" * any(DOUBT in line for line in lines)))
