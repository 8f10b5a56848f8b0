"""The changes to a tile that an attack is allowed, and those that a laboratory meets."""

from pkgutil import resolve_name

from robustpath.config.budgets import Budget
from robustpath.config.lab import Lab
from robustpath.config.tables import PERTURBATIONS
from robustpath.perturbations.ball import Ball
from robustpath.perturbations.base import Perturbation
from robustpath.perturbations.corruption import Corruption
from robustpath.perturbations.l2 import L2
from robustpath.perturbations.lab import LabChange
from robustpath.perturbations.linf import Linf
from robustpath.perturbations.other_slide import OtherSlide
from robustpath.perturbations.stain import Stain

__all__ = ["L2", "STANDARD_SET", "Corruption", "Linf", "OtherSlide", "Perturbation", "Stain"]


def perturbation_of(budget: Budget) -> Ball:
    norm, eps, rounded = budget
    return resolve_name(PERTURBATIONS[norm])(eps, rounded)


def lab_changes_of(lab: Lab) -> list[LabChange]:
    named: dict[str, list[LabChange]] = {
        "stain": [Stain(strength) for strength in lab.stain],
        "other_slide": [OtherSlide(lab.references)],
    }
    return [each for name in lab.changes for each in named.get(name) or [Corruption(name, n) for n in lab.severities]]


STANDARD_SET: tuple[Perturbation, ...] = (Linf(4 / 255), *lab_changes_of(Lab()))
