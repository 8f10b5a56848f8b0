"""The standard AutoAttack through pyautoattack, judged on the tiles as they are stored."""

import logging
from dataclasses import dataclass
from logging.handlers import BufferingHandler
from typing import Any

import pyautoattack
import torch
from torch import Tensor, nn

from robustpath.attacks.base import Attack, Attacked
from robustpath.attacks.bridge import TargetModule, library_seed
from robustpath.attacks.target import Target
from robustpath.perturbations.ball import Ball
from robustpath.runtime.seeds import TileGenerators


@dataclass(frozen=True)
class AutoAttack(Attack[Ball]):
    """It returns the clean tile where that was wrong already, or where every member failed."""

    def __call__(
        self, target: Target, tiles: Tensor, labels: Tensor, perturbation: Ball, generators: TileGenerators
    ) -> Attacked:
        """Runs the members one at a time, so that a tile which rounding or float32 rescues still meets the next."""
        fast, precise = (TargetModule(target, generators, precise) for precise in (False, True))
        attacked, standing = tiles.clone(), precise.is_right(tiles, labels)

        def attempt(member: str, model: TargetModule, chosen: Tensor) -> Tensor:
            """Returns the tiles that still stand although `model` is wrong about them."""
            disputed = torch.zeros_like(chosen)
            if chosen.any():
                ensemble = _ensemble(model, target, perturbation, library_seed(generators))
                ensemble.attacks_to_run = [member]
                clean, true = tiles[chosen], labels[chosen]
                found, predicted = ensemble.run_standard_evaluation(clean, true, batch_size=len(tiles))
                stored = model.round_within_budget(perturbation, clean, found, true)
                right = model.is_right(stored, true)
                attacked[chosen] = torch.where(right.view(-1, 1, 1, 1), clean, stored)
                disputed[chosen] = right & (predicted != true)
                standing[chosen] = right
            return disputed

        log, collected = logging.getLogger("auto-attack"), BufferingHandler(capacity=10**6)
        collected.setLevel(logging.WARNING)
        log.addHandler(collected)
        try:
            for member in _members(target.classes)[:-2]:
                attempt(member, precise, attempt(member, fast, standing.clone()))
            # These two work at the boundary or compare nearly equal losses, which reduced precision would blur.
            attempt("fab-t", precise, standing.clone())
            before_square = standing.clone()
            attempt("square", precise, before_square)
        finally:
            log.removeHandler(collected)
        # With three classes it warns against the targeted DLR loss even when that is left out.
        warnings = {text for record in collected.buffer if "targeted DLR" not in (text := record.getMessage())}
        dead = fast.has_dead_gradient(tiles, labels)
        return Attacked(attacked, {"dead_gradient": dead, "needed_no_gradient": before_square & ~standing}, [*warnings])

    def is_strong(self, target: Target, perturbation: Ball) -> bool:
        return not target.is_random  # it stops at the boundary, and fresh noise takes a tile back across

    def settings(self, target: Target, perturbation: Ball) -> dict[str, Any]:
        ensemble = _ensemble(nn.Identity(), target, perturbation, seed=0)
        return super().settings(target, perturbation) | {
            "library": "pyautoattack",
            "members": ", ".join(_members(target.classes)),
            "iterations": ensemble.apgd.n_iter,
            "target_classes": ensemble.fab.n_target_classes,
            "square_queries": ensemble.square.n_queries,
        }


def _members(classes: int) -> list[str]:
    """The DLR loss needs three classes, and its targeted form four."""
    return ["apgd-ce", *{2: [], 3: ["apgd-dlr"]}.get(classes, ["apgd-t"]), "fab-t", "square"]


def _ensemble(model: nn.Module, target: Target, ball: Ball, seed: int) -> Any:
    norm: Any = ball.name.capitalize()
    device = target.compute.device
    ensemble = pyautoattack.AutoAttack(model, norm=norm, eps=ball.eps, version="standard", seed=seed, device=device)
    ensemble.apgd_targeted.n_target_classes = ensemble.fab.n_target_classes = min(target.classes - 1, 9)
    return ensemble
