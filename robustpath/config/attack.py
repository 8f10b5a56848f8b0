"""Entries under `attacks` and `adaptive`."""

from typing import Any, Self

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
from robustpath.config.budgets import Budget, attacked_budget

# An `adaptive` entry's name in the tables: through the defence, and on the bare classifier.
ADAPTIVE_PREFIX, BARE_PREFIX = "adaptive-", "bare-"
TRIAGE_METHODS = ("triage", "smallestflip")


class WithBudgets(Section):
    norm: Norm = "linf"
    """`linf` or `l2`."""
    rounded: bool = True
    """Whether attacked tiles are 8-bit. `false` allows budgets under one grey level, and labels them as unrounded."""
    eps: Budgets = (4 / 255,)
    """The budget on pixels in [0, 1], such as `4/255`, or a list. A rounded L-inf one takes the nearest grey level."""

    @property
    def budgets(self) -> list[Budget]:
        return [(self.norm, eps, self.rounded) for eps in self.eps]

    @field_validator("eps")
    @classmethod
    def _as_attacked(cls, budgets: tuple[float, ...], info: ValidationInfo) -> tuple[float, ...]:
        norm, rounded = info.data.get("norm", "linf"), info.data.get("rounded", True)
        return tuple(dict.fromkeys(attacked_budget(norm, eps, rounded) for eps in budgets))


class Budgeted(WithBudgets):
    """What every attack has."""

    method: str
    tiles: TileCount = 128
    """How many tiles to attack, or `all`, the default of `Triage`. Subsets keep the classes' proportions, and nest."""
    effort: PositiveNumber | None = None
    """`Triage` and `SmallestFlip`: 2 spends about twice the time on a tile that resists. Empty means 1."""

    @property
    def settings(self) -> dict[str, Any]:
        """The arguments of `attack_named`."""
        raise NotImplementedError

    @property
    def is_triage_of_all_tiles(self) -> bool:
        return self.method.lower() in TRIAGE_METHODS and self.tiles is None

    @model_validator(mode="before")
    @classmethod
    def _triage_takes_all_tiles(cls, raw: Any) -> Any:
        is_triage = isinstance(raw, dict) and str(raw.get("method")).lower() in TRIAGE_METHODS
        return {"tiles": "all", **raw} if is_triage else raw


class AttackEntry(Budgeted):
    method: str = "PGD"
    """`Triage`, `SmallestFlip`, `PGD`, `AutoAttack` (the standard ensemble), or the name of a torchattacks class."""
    steps: PositiveCount | None = None
    """Iterations. Empty means 100 for `PGD`, and the library's default for the others."""
    step: PositiveNumber | None = None
    """Step size. Empty means a quarter of the budget for `PGD`."""
    targeted: bool = False
    """Aim at a seeded random wrong class."""
    options: Options = {}
    """Further arguments of the attack's class."""
    classifiers: Names | None = None
    """Attack only these. Empty means every classifier but a `histogram`."""

    @property
    def settings(self) -> dict[str, Any]:
        return self.model_dump(include={"method", "steps", "step", "targeted", "effort", "options"})

    @model_validator(mode="after")
    def _keys_fit_method(self) -> Self:
        for key in ("steps", "step", "targeted", "options"):
            if self.method.lower() == "autoattack" and getattr(self, key):
                raise KeyedError(key, "the standard AutoAttack has no such setting; remove it")
        if self.norm == "linf" and self.step and self.step >= 1:
            raise KeyedError("step", f"pixels run from 0 to 1, so write {self.step:g}/255")
        for key, ours in (("eps", "eps"), ("norm", "norm"), ("steps", "steps"), ("alpha", "step")):
            if key in self.options:
                raise KeyedError(f"options.{key}", f"set the entry's own `{ours}` instead")
        return self


class AdaptiveEntry(Budgeted):
    method: str = "Adaptive"
    """`Adaptive`, which gives every tile all its steps, or `Triage` or `SmallestFlip`."""
    classifier: str
    """The classifier to attack."""
    defence: str
    """The defence to attack through: an entry under `purifiers`, `defences` or `hardened`, or `none`."""
    steps: PositiveCount | None = None
    """`Adaptive`: gradient steps, half on the cross-entropy and half on the margin. Empty means 40."""
    draws: PositiveCount | None = None
    """`Adaptive`: noise draws averaged in each step. Empty means 8; a defence without noise takes one."""
    check_tiles: Count = 16
    """Tiles for the sanity checks that attack again; with too few, the report lists those checks as not run."""

    @property
    def settings(self) -> dict[str, Any]:
        return self.model_dump(include={"method", "steps", "draws", "effort"})
