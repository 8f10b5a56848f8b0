"""The standard AutoAttack through pyautoattack, judged on the 8-bit tiles that are stored."""

import logging
from dataclasses import dataclass
from logging.handlers import BufferingHandler
from typing import Any

import torch
from pyautoattack import AutoAttack
from torch import Tensor, nn

from robustpath.attacks.budget import Budget, settle
from robustpath.attacks.victim import Victim


@dataclass(frozen=True)
class AutoAttackResult:
    """`tiles` holds the clean tile where it was wrong already, or where every member failed."""

    tiles: Tensor
    broken_by_square: Tensor
    warnings: list[str]


def members(classes: int) -> list[str]:
    """The DLR loss needs three classes, and its targeted form four."""
    return ["apgd-ce", *{2: [], 3: ["apgd-dlr"]}.get(classes, ["apgd-t"]), "fab-t", "square"]


def autoattack_settings(classes: int) -> dict[str, Any]:
    ensemble = _ensemble(nn.Identity(), Budget("linf", 0), classes, 0, torch.device("cpu"))
    return {
        "method": "AutoAttack",
        "library": "pyautoattack",
        "members": ", ".join(members(classes)),
        "iterations": ensemble.apgd.n_iter,
        "target_classes": ensemble.fab.n_target_classes,
        "square_queries": ensemble.square.n_queries,
    }


def run_autoattack(
    victim: Victim, budget: Budget, tiles: Tensor, labels: Tensor, classes: int, seed: int
) -> AutoAttackResult:
    """Runs the members one at a time, so that a tile which rounding or float32 rescues still meets the next."""
    attacked, standing = tiles.clone(), victim.is_right(tiles, labels)

    def attempt(member: str, model: nn.Module, chosen: Tensor) -> Tensor:
        """Returns the tiles that still stand although `model` is wrong about them."""
        disputed = torch.zeros_like(chosen)
        if chosen.any():
            ensemble = _ensemble(model, budget, classes, seed, tiles.device)
            ensemble.attacks_to_run = [member]
            found, predicted = ensemble.run_standard_evaluation(tiles[chosen], labels[chosen], batch_size=len(tiles))
            stored = settle(victim.exact, budget, tiles[chosen], found, labels[chosen])
            right = victim.is_right(stored, labels[chosen])
            attacked[chosen] = torch.where(right.view(-1, 1, 1, 1), tiles[chosen], stored)
            disputed[chosen] = right & (predicted != labels[chosen])
            standing[chosen] = right
        return disputed

    log, collected = logging.getLogger("auto-attack"), BufferingHandler(capacity=10**6)
    collected.setLevel(logging.WARNING)
    log.addHandler(collected)
    try:
        for member in members(classes)[:-2]:
            attempt(member, victim.precise, attempt(member, victim.fast, standing.clone()))
        # These two work at the boundary or compare nearly equal losses, which reduced precision would blur.
        attempt("fab-t", victim.precise, standing.clone())
        before_square = standing.clone()
        attempt("square", victim.precise, before_square)
    finally:
        log.removeHandler(collected)
    # With three classes it warns against the targeted DLR loss even when that is left out.
    warnings = {text for record in collected.buffer if "targeted DLR" not in (text := record.getMessage())}
    return AutoAttackResult(attacked, before_square & ~standing, sorted(warnings))


def _ensemble(model: nn.Module, budget: Budget, classes: int, seed: int, device: torch.device) -> Any:
    norm: Any = budget.norm.capitalize()
    ensemble = AutoAttack(model, norm=norm, eps=budget.reach, version="standard", seed=seed, device=device)
    ensemble.apgd_targeted.n_target_classes = ensemble.fab.n_target_classes = min(classes - 1, 9)
    return ensemble
