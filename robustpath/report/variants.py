"""The variants of the same tiles that the gallery, the stain maps and the spectra set side by side."""

from typing import NamedTuple

from robustpath.analysis.accuracy import budget_of, changed_no_tile, is_classifier_only, is_targeted
from robustpath.analysis.fidelity import purified_clean
from robustpath.analysis.summary import Analysis
from robustpath.config.base import NONE
from robustpath.data.tileset import Pixels
from robustpath.evaluation.records import Trial


class Variant(NamedTuple):
    name: str
    tiles: Pixels
    trial: Trial


def example(analysis: Analysis) -> Trial:
    """The attack on a bare classifier whose tiles are shown or, if there is none, a classifier's clean trial."""
    distilled = [facts.distillation for facts in analysis.evaluation.defences.values() if facts.distillation]
    return max(
        (
            each
            for each in analysis.attacked
            if is_classifier_only(each) and each.is_white_box and not changed_no_tile(each)
        ),
        key=lambda each: (
            each.condition.eps > 0,
            not is_targeted(each),
            budget_of(each) == analysis.budget,
            any(analysis.behind(name, each) for name in analysis.evaluation.defences),
            any(entry["classifier"] == each.condition.classifier for entry in distilled),
            len(each),
        ),
        default=analysis.clean(next(iter(analysis.attackable or analysis.evaluation.classifiers))),
    )


def title_of(trial: Trial) -> str:
    if not trial.attack:
        return "Clean tiles"
    return f"Tiles attacked by {trial.condition.attack} on {trial.condition.classifier} at {trial.attack.budget}"


def variants(analysis: Analysis, source: Trial) -> list[Variant]:
    """The tiles of `source` if it is an attack, and then those tiles after each defence."""
    found = [] if source.changed is None else [Variant("Attacked", source.changed, source)]
    for defence in analysis.defences_of(source.condition.classifier):
        trial = analysis.behind(defence, source)
        holder = trial if source.attack else purified_clean(analysis.evaluation).get(defence)
        if trial and holder and holder.purified is not None:
            found.append(Variant(f"After {defence}", holder.purified, trial))
    return found


def adaptive_variants(analysis: Analysis, classifier: str) -> list[Variant]:
    """What the classifier is shown under each adaptive attack at the main budget."""
    return [
        Variant(f"Adaptive, after {case.defence}", each.purified, each)
        for case in analysis.headlines
        if (case.budget, case.classifier) == (analysis.budget, classifier) and case.defence != NONE
        for each in case.attacks
        if each.is_white_box and each.purified is not None
    ]
