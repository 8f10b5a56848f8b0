"""Any attack of torchattacks, by name."""

import inspect
from typing import Any

import torchattacks
from torch import Tensor

from robustpath.attacks.budget import Budget, settle
from robustpath.attacks.defaults import PGD_STEP_SHARE, PGD_STEPS
from robustpath.attacks.victim import Victim
from robustpath.config.attack import Attack
from robustpath.errors import UserError

# These take other attacks or a training set, and its AutoAttack stops after a tenth of the standard iterations.
_NOT_BY_NAME = {"MultiAttack", "LGV", "AutoAttack"}
_L2_ONLY = {"PGDL2", "PGDRSL2", "CW", "DeepFool"}
# They search by comparing losses, or stop at the boundary, so reduced precision would weaken them.
_NEED_FLOAT32 = {"Square", "SPSA", "OnePixel", "Pixle", "FAB", "CW", "DeepFool", "SparseFool", "EADL1", "EADEN", "JSMA"}
_BUDGET_ARGUMENTS = ("eps", "max_epsilon")


def build_attack(entry: Attack, budget: Budget, victim: Victim, classes: int, seed: int) -> tuple[Any, dict[str, Any]]:
    """The attack, and the arguments that it really runs with."""
    known = {name.lower(): name for name in torchattacks.__all__ if name not in _NOT_BY_NAME}
    if entry.method.lower() not in known:
        raise UserError(f"method: no attack is called '{entry.method}'; use AutoAttack, {', '.join(known.values())}")
    name = known[entry.method.lower()]
    name = "PGDL2" if (name, budget.norm) == ("PGD", "l2") else name
    kind = getattr(torchattacks, name)
    defaults = {key: option.default for key, option in list(inspect.signature(kind).parameters.items())[1:]}
    bounded = "norm" not in defaults and any(key in defaults for key in _BUDGET_ARGUMENTS)
    if (own := "l2" if name in _L2_ONLY else "linf" if bounded else budget.norm) != budget.norm:
        raise UserError(f"norm: {name} is an {own} attack; write norm: {own}")

    ours: dict[str, tuple[str, Any]] = {"steps": ("steps", entry.steps), "alpha": ("step", entry.step)}
    ours |= {option: (f"options.{option}", value) for option, value in entry.options.items()}
    for argument, (key, value) in ours.items():
        if value is not None and argument not in defaults:
            raise UserError(f"{key}: {name} does not take it; its `options` are {', '.join(defaults) or 'none'}")
    automatic: dict[str, Any] = dict.fromkeys(_BUDGET_ARGUMENTS, budget.reach)
    automatic |= {"norm": budget.norm.capitalize(), "n_classes": classes, "seed": seed}
    if name in ("PGD", "PGDL2"):
        automatic |= {"steps": PGD_STEPS, "alpha": budget.reach * PGD_STEP_SHARE}
    arguments = defaults | {key: value for key, value in automatic.items() if key in defaults}
    arguments |= {argument: value for argument, (_, value) in ours.items() if value is not None}

    attack = kind(victim.precise if name in _NEED_FLOAT32 else victim.fast, **arguments)
    if entry.targeted:
        if "targeted" not in attack.supported_mode:
            raise UserError(f"targeted: {name} has no targeted mode; remove this key")
        attack.set_mode_targeted_by_label(quiet=True)
    arguments.pop("seed", None)
    return attack, {"method": name, "library": "torchattacks", "targeted": entry.targeted, **arguments}


def run_attack(attack: Any, budget: Budget, victim: Victim, tiles: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
    """8-bit tiles inside the budget, and which of them the attack had left outside it.

    For a targeted attack, `labels` are the targets.
    """
    attacked = attack(tiles.clone(), labels).detach()
    outside = budget.length(attacked - tiles).flatten() > budget.reach * 1.001
    if attack.targeted:
        return budget.snap(tiles, attacked), outside
    return settle(victim.exact, budget, tiles, attacked, labels), outside
