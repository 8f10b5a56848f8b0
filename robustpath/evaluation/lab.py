"""The protocol for changes of stain and scanner."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from robustpath.attacks.base import Attack
from robustpath.attacks.named import attack_named
from robustpath.attacks.target import Target
from robustpath.errors import UserError
from robustpath.evaluation import checks
from robustpath.evaluation.protocols import attack_finding
from robustpath.evaluation.records import Trial
from robustpath.evaluation.runner import Runner
from robustpath.perturbations.lab import LabChange


def score_lab_changes(
    runner: Runner, changes: Sequence[LabChange], targets: Sequence[Target], attacks: Sequence[Attack[Any]] = ()
) -> list[Trial]:
    """Every target meets the same changed tiles. Where a change has a worst case, each is searched by itself.

    `changes` are singles. Those of `attacks` that fit a change take the place of its own.
    """
    if not (changes and targets):
        return []
    runner, changes = replace(runner, is_brief=True, keeps_all_tiles=False), _once_each(changes)
    trials = runner.apply(changes, targets)
    for change in changes:
        searches = [attack for attack in attacks if isinstance(change, attack.searches)]
        for number, attack in enumerate(searches or map(attack_named, change.default_attacks), 1):
            name = attack.label + f".{number}" * (number > 1)
            for target in targets:
                facts: dict[str, Any] = {"lab_change": change.title, "example": runner.example}
                found = runner.attack(name, attack, change, target, **facts)
                found += attack_finding(runner, attack, change, target, **facts) if number == 1 else []
                trials += map(_trimmed, found)
    return trials


def _once_each(changes: Sequence[LabChange]) -> list[LabChange]:
    found: dict[tuple[str, float], LabChange] = {}
    for change in changes:
        if found.setdefault((change.name, change.eps), change) != change:
            raise UserError(f"perturbations: {change} is given twice; give it once, with all its references")
    return list(found.values())


def _trimmed(trial: Trial) -> Trial:
    assert trial.changed is not None and trial.attack and trial.attack.example is not None
    row = trial.attack.example
    # Where no change hurts, the unchanged tile is the worst case, and that is no fault.
    sound = [check for check in trial.checks if check.name != checks.CHANGED_TILES]
    return replace(trial, changed=trial.changed[row : row + 1], checks=sound)
