"""Any attack of torchattacks, by name."""

import inspect
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor

from robustpath.attacks.base import STRONG_STEPS, Attack, Attacked
from robustpath.attacks.bridge import TargetModule, library_seed
from robustpath.attacks.target import Target
from robustpath.config.tables import ATTACKS
from robustpath.errors import UserError, brief
from robustpath.perturbations.ball import Ball
from robustpath.runtime.seeds import TileGenerators

_NOT_BY_NAME = {"MultiAttack", "LGV", *ATTACKS}  # the first two take other attacks or a training set
_L2_ONLY = {"PGDL2", "PGDRSL2", "CW", "DeepFool"}
# They search by comparing losses, or stop at the boundary, so reduced precision would weaken them.
_NEED_FLOAT32 = {"Square", "SPSA", "OnePixel", "Pixle", "FAB", "CW", "DeepFool", "SparseFool", "EADL1", "EADEN", "JSMA"}
_STRONG = {"APGD", "PGDL2"}
_BUDGET_ARGUMENTS = ("eps", "max_epsilon")


@dataclass(frozen=True)
class LibraryAttack(Attack[Ball]):
    """`options` are further arguments of the class called `method`."""

    method: str
    steps: int | None = None
    step: float | None = None
    targeted: bool = False
    options: dict[str, Any] = field(default_factory=dict)

    def __call__(
        self, target: Target, tiles: Tensor, labels: Tensor, perturbation: Ball, generators: TileGenerators
    ) -> Attacked:
        kind, arguments = self._class(), self._arguments(target, perturbation, library_seed(generators))
        model = TargetModule(target, generators, kind.__name__ in _NEED_FLOAT32)
        attack = kind(model, **arguments)
        if self.targeted:
            if "targeted" not in attack.supported_mode:
                raise UserError(f"targeted: {kind.__name__} has no targeted mode; remove this key")
            attack.set_mode_targeted_by_label(quiet=True)
        try:
            attacked = attack(tiles.clone(), labels).detach()
        except torch.OutOfMemoryError:
            raise  # the runner goes on with fewer tiles
        except (IndexError, ValueError, TypeError, AssertionError, RuntimeError) as error:
            raise UserError(
                f"method: torchattacks' {kind.__name__} fails on this model with {target.classes} classes "
                f"({brief(error)}); use another attack"
            ) from error
        measures = {"pulled_back": perturbation.length(attacked - tiles).flatten() > perturbation.eps * 1.001}
        if self.targeted:
            return Attacked(perturbation.snap(tiles, attacked), measures)
        measures["dead_gradient"] = model.has_dead_gradient(tiles, labels)
        return Attacked(model.round_within_budget(perturbation, tiles, attacked, labels), measures)

    def is_strong(self, target: Target, perturbation: Ball) -> bool:
        ran = self.settings(target, perturbation)
        if ran["method"] not in _STRONG or target.is_random:
            return False
        return ran["steps"] >= STRONG_STEPS and ran["steps"] * ran.get("alpha", perturbation.eps) >= perturbation.eps

    def settings(self, target: Target, perturbation: Ball) -> dict[str, Any]:
        arguments = self._arguments(target, perturbation, seed=0)
        arguments.pop("seed", None)
        return {"method": self._class().__name__, "library": "torchattacks", "targeted": self.targeted, **arguments}

    def _class(self) -> Any:
        unknown = f"method: no attack is called '{self.method}'; use {', '.join(ATTACKS)}"
        try:
            import torchattacks
        except ModuleNotFoundError:
            raise UserError(f"{unknown}, or `pip install --no-deps torchattacks` for that library's") from None
        known = {name.lower(): name for name in torchattacks.__all__ if name not in _NOT_BY_NAME}
        if self.method.lower() not in known:
            raise UserError(f"{unknown}, {', '.join(known.values())}")
        return getattr(torchattacks, known[self.method.lower()])

    def _arguments(self, target: Target, ball: Ball, seed: int) -> dict[str, Any]:
        kind = self._class()
        name = kind.__name__
        defaults = {key: option.default for key, option in list(inspect.signature(kind).parameters.items())[1:]}
        bounded = "norm" not in defaults and any(key in defaults for key in _BUDGET_ARGUMENTS)
        if (own := "l2" if name in _L2_ONLY else "linf" if bounded else ball.name) != ball.name:
            raise UserError(f"norm: {name} is an {own} attack; write norm: {own}")
        given: dict[str, tuple[str, Any]] = {"steps": ("steps", self.steps), "alpha": ("step", self.step)}
        given |= {option: (f"options.{option}", value) for option, value in self.options.items()}
        for argument, (key, value) in given.items():
            if value is not None and argument not in defaults:
                raise UserError(f"{key}: {name} does not take it; its `options` are {', '.join(defaults) or 'none'}")
        automatic: dict[str, Any] = dict.fromkeys(_BUDGET_ARGUMENTS, ball.eps)
        automatic |= {"norm": ball.name.capitalize(), "n_classes": target.classes, "seed": seed}
        if name == "PGDL2":
            automatic |= {"steps": 100, "alpha": ball.eps / 4}  # as our own PGD
        arguments = defaults | {key: value for key, value in automatic.items() if key in defaults}
        return arguments | {argument: value for argument, (_, value) in given.items() if value is not None}
