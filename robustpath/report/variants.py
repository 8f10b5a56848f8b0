"""The variants of the same tiles that the gallery, the stain maps and the spectra set side by side."""

from typing import NamedTuple

import numpy as np

from robustpath.analysis.accuracy import Outcome
from robustpath.config.base import NONE
from robustpath.report.findings import Findings


class Variant(NamedTuple):
    name: str
    tiles: np.ndarray
    outcome: Outcome


def example_classifier(findings: Findings) -> str:
    if findings.example:
        return findings.example.condition.classifier
    return next(iter(findings.params.attackable or findings.params.classifiers))


def example_title(findings: Findings) -> str:
    if not (example := findings.example):
        return "Clean tiles"
    return f"Tiles attacked by {example.condition.attack} on {example.condition.classifier} at {example.budget}"


def variants(findings: Findings) -> list[Variant]:
    """The example attack's tiles, then those after each defence; with no attack, the clean ones after each defence."""
    classifier = example_classifier(findings)
    source = findings.example or findings.outcomes.clean(classifier)
    found = [Variant("Attacked", findings.attacked_tiles(source.condition), source)] if findings.example else []
    for defence in findings.defences_of(classifier):
        if outcome := findings.behind(defence, source):
            found.append(Variant(f"After {defence}", findings.purified_tiles(outcome.condition), outcome))
    return found


def adaptive_variants(findings: Findings) -> list[Variant]:
    """What the example classifier is shown under each adaptive attack at the main budget."""
    return [
        Variant(f"Adaptive, after {each.condition.defence}", findings.purified_tiles(each.condition), each)
        for case in findings.headlines
        if case.budget == findings.budget and case.classifier == example_classifier(findings) and case.defence != NONE
        for each in case.attacks
        if each.condition.threat == "adaptive"
    ]
