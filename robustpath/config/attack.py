"""Entries under `attacks` and `adaptive`."""

from typing import Self

from pydantic import ValidationInfo, field_validator, model_validator

from robustpath.config.base import (
    Budgets,
    Count,
    KeyedError,
    Names,
    Norm,
    Options,
    PositiveCount,
    PositiveNumber,
    Section,
    TileCount,
)

# An `adaptive` entry's name in the tables: through the defence, and on the bare classifier.
ADAPTIVE_PREFIX, BARE_PREFIX = "adaptive-", "bare-"


class Budgeted(Section):
    """What every attack has."""

    norm: Norm = "linf"
    """`linf` or `l2`."""
    eps: Budgets = (4 / 255,)
    """The budget on pixels in [0, 1], such as `4/255`. A list runs the attack at each budget."""
    tiles: TileCount = 128
    """How many tiles to attack, or `all`. Subsets are seeded, keep the classes' proportions, and nest."""

    @field_validator("eps")
    @classmethod
    def _whole_levels(cls, budgets: tuple[float, ...], info: ValidationInfo) -> tuple[float, ...]:
        """0.0156 is meant as 4/255. Taken at its word, it would allow an 8-bit tile only 3 grey levels."""
        if info.data.get("norm") != "linf":
            return budgets
        nearest = [max(round(eps * 255), 1) / 255 for eps in budgets]
        return tuple(whole if abs(eps - whole) < 1e-4 else eps for eps, whole in zip(budgets, nearest, strict=True))

    @model_validator(mode="after")
    def _budgets_make_sense(self) -> Self:
        for eps in self.eps:
            if self.norm == "linf" and eps >= 1:
                raise KeyedError("eps", f"pixels run from 0 to 1, so write {eps:g}/255 for {eps:g} grey levels")
            if 0 < eps * 255 < 1 - 1e-6:
                raise KeyedError("eps", f"{eps:g} cannot change an 8-bit tile; write 1/255 or more")
        if len(set(self.eps)) < len(self.eps):
            raise KeyedError("eps", "a budget is listed twice; remove one")
        return self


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
