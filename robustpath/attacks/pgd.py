"""Projected gradient descent on the cross-entropy (Madry et al., 2018)."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from robustpath.attacks.base import NOISE_DRAWS, STRONG_STEPS, Attack, Attacked, log_odds_against, margin
from robustpath.attacks.target import Target, is_dead
from robustpath.perturbations.ball import Ball
from robustpath.runtime.seeds import TileGenerators


@dataclass(frozen=True)
class PGD(Attack[Ball]):
    """`step` is a quarter of the budget unless given. Against a random target, each step averages several draws."""

    steps: int = 100
    step: float | None = None
    targeted: bool = False
    random_start: bool = True

    stops_early = False

    def __call__(
        self, target: Target, tiles: Tensor, labels: Tensor, perturbation: Ball, generators: TileGenerators
    ) -> Attacked:
        current = perturbation.random_start(tiles, generators) if self.random_start else tiles
        step, sign = self._step(perturbation), -1 if self.targeted else 1
        dead = torch.zeros_like(labels, dtype=torch.bool)
        for _ in range(self.steps):
            current = current.detach().requires_grad_()
            logits = target.logits(current, NOISE_DRAWS, generators)
            (gradient,) = torch.autograd.grad(sign * log_odds_against(logits, labels).sum(), current)
            dead |= is_dead(gradient) & (sign * margin(logits.detach(), labels).mean(0) < 0)
            uphill = perturbation.direction(gradient.nan_to_num(0, 0, 0))
            current = perturbation.project(tiles, current.detach() + step * uphill)
        return Attacked(perturbation.snap(tiles, current), {"dead_gradient": dead})

    def is_strong(self, target: Target, perturbation: Ball) -> bool:
        return self.steps >= STRONG_STEPS and self.steps * self._step(perturbation) >= perturbation.eps * (1 - 1e-9)

    def settings(self, target: Target, perturbation: Ball) -> dict[str, Any]:
        return super().settings(target, perturbation) | {
            "step": self._step(perturbation),
            "draws": target.draws(NOISE_DRAWS),
        }

    def _step(self, perturbation: Ball) -> float:
        return self.step or perturbation.eps / 4
