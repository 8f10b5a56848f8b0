"""Entries under `attacks` and `adaptive`."""

from typing import Self

from pydantic import model_validator

from robustpath.config.base import Budgeted, Count, KeyedError, Names, Options, PositiveCount, PositiveNumber


class Attack(Budgeted):
    method: str = "PGD"
    """`PGD`, `AutoAttack` (the standard ensemble), or the name of any other torchattacks class."""
    steps: PositiveCount | None = None
    """Iterations. Empty means 100 for `PGD`, and the library's default for the others."""
    step: PositiveNumber | None = None
    """Step size. Empty means a quarter of the budget for `PGD`."""
    targeted: bool = False
    """Aim at a seeded random wrong class."""
    options: Options = {}
    """Further arguments of the torchattacks class."""
    classifiers: Names | None = None
    """Attack only these. Empty means every classifier but a `histogram`."""

    @property
    def is_autoattack(self) -> bool:
        return self.method.lower() == "autoattack"

    @model_validator(mode="after")
    def _keys_fit_method(self) -> Self:
        for key in ("steps", "step", "targeted", "options"):
            if self.is_autoattack and getattr(self, key):
                raise KeyedError(key, "the standard AutoAttack has no such setting; remove it")
        if self.norm == "linf" and self.step and self.step >= 1:
            raise KeyedError("step", f"pixels run from 0 to 1, so write {self.step:g}/255")
        for key, ours in (("eps", "eps"), ("norm", "norm"), ("steps", "steps"), ("alpha", "step")):
            if key in self.options:
                raise KeyedError(f"options.{key}", f"set the entry's own `{ours}` instead")
        return self


class Adaptive(Budgeted):
    classifier: str
    """The classifier to attack."""
    defence: str
    """The defence to attack through: an entry under `purifiers`, `defences` or `hardened`, or `none`."""
    steps: PositiveCount = 40
    """Gradient steps, half on the cross-entropy and half on the margin."""
    draws: PositiveCount = 8
    """Noise draws averaged in each step. A defence without noise takes one."""
    check_tiles: Count = 16
    """Tiles for the sanity checks that attack again; with 0 the report lists those checks as not run."""
