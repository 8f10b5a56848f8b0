"""The changes to a tile that an attack is allowed."""

from robustpath.perturbations.base import Perturbation
from robustpath.perturbations.l2 import L2
from robustpath.perturbations.linf import Linf

__all__ = ["L2", "Linf", "Perturbation"]
