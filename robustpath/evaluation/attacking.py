"""Running one entry of `attacks` against one bare classifier."""

from dataclasses import asdict
from typing import Any

import numpy as np
import torch
from torch import nn

from robustpath.attacks.budget import Budget
from robustpath.attacks.victim import Victim
from robustpath.config.attack import Attack
from robustpath.defences.base import Defence
from robustpath.evaluation import checks
from robustpath.evaluation.records import Condition
from robustpath.evaluation.results import Check, Results
from robustpath.evaluation.sample import Sample, probabilities_in
from robustpath.imaging.batches import to_pixels
from robustpath.runtime.job import Arrays, Chunks
from robustpath.runtime.seeds import derive_seed


def attack_classifier(
    sample: Sample, classifier_name: str, classifier: nn.Module, attack_name: str, entry: Attack, out: Results
) -> None:
    sample, compute = sample.first(entry.tiles), sample.job.compute
    victim = Victim.of(classifier, sample.store.about.size, compute)
    targets = sample.wrong_classes() if entry.targeted else None
    predictions, fidelity, found, settings = [], [], [], []
    for eps in entry.eps:
        condition = Condition(classifier_name, attack=attack_name, threat="classifier", norm=entry.norm, eps=eps)
        title = f"{attack_name} at {eps * 255:g}"
        attacked, ran = _attack(sample, title, victim, entry, Budget(entry.norm, eps), targets)
        read = attacked.reader("tiles")
        scored = sample.score(f"scoring {title}", read, Defence(), [victim.exact])
        if compute.is_main:
            attacked.save("tiles", out.attacked_file(condition))
            predictions.append(sample.predictions(condition, probabilities_in(scored), read, targets))
            fidelity.append(sample.fidelity(condition, read))
            found += _checks(checks.subject_of(condition), attacked, entry)
            settings.append({**asdict(condition), "settings": {**ran, "gradients": compute.precision}})
    if compute.is_main:
        out.write_table("predictions", predictions)
        out.write_table("fidelity", fidelity)
        out.write_notes(found, settings)


def _attack(
    sample: Sample, title: str, victim: Victim, entry: Attack, budget: Budget, targets: np.ndarray | None
) -> tuple[Chunks, dict[str, Any]]:
    classes = len(sample.store.about.classes)
    if entry.is_autoattack:
        from robustpath.attacks.autoattack import autoattack_settings, run_autoattack

        ran = autoattack_settings(classes)
    else:
        from robustpath.attacks.library import build_attack, run_attack

        _, ran = build_attack(entry, budget, victim, classes, seed=0)

    def work(span: slice) -> Arrays:
        (tiles, labels), seed = sample.batch(span), derive_seed(sample.job.seed, title, span.start)
        dead = victim.has_dead_gradient(tiles, labels) & victim.is_right(tiles, labels)
        flagged, warnings = torch.zeros_like(dead), []
        if budget.eps and entry.is_autoattack:
            outcome = run_autoattack(victim, budget, tiles, labels, classes, seed)
            tiles, flagged, warnings = outcome.tiles, outcome.broken_by_square, outcome.warnings
        elif budget.eps:
            attack, _ = build_attack(entry, budget, victim, classes, seed)
            aims = labels if targets is None else torch.tensor(targets[span], device=labels.device)
            tiles, flagged = run_attack(attack, budget, victim, tiles, aims)
        pixels = to_pixels(tiles)
        budget.require(sample.clean(span), pixels)
        return {
            "tiles": pixels,
            "dead": dead.cpu().numpy(),
            "broken_by_square" if entry.is_autoattack else "outside": flagged.cpu().numpy(),
            "warnings": np.array(warnings, dtype=str),
        }

    return sample.in_chunks(title, work), ran


def _checks(subject: str, attacked: Chunks, entry: Attack) -> list[Check]:
    gradients = checks.gradients_are_alive(subject, attacked.joined("dead"))
    if not entry.is_autoattack:
        return [gradients, checks.kept_the_budget(subject, attacked.joined("outside"))]
    return [
        gradients,
        checks.square_adds_nothing(subject, attacked.joined("broken_by_square")),
        checks.autoattack_is_quiet(subject, sorted(set(attacked.joined("warnings")))),
    ]
