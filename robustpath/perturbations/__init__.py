"""The changes to a tile that an attack is allowed."""

from pkgutil import resolve_name

from robustpath.config.budgets import Budget
from robustpath.config.tables import PERTURBATIONS
from robustpath.perturbations.base import Perturbation
from robustpath.perturbations.l2 import L2
from robustpath.perturbations.linf import Linf

__all__ = ["L2", "Linf", "Perturbation"]

STANDARD_SET: tuple[Perturbation, ...] = (Linf(4 / 255),)


def perturbation_of(budget: Budget) -> Perturbation:
    norm, eps, rounded = budget
    return resolve_name(PERTURBATIONS[norm])(eps, rounded)
