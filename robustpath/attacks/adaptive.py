"""The attack of someone who knows the defence: exact gradients through it, averaged over its noise."""

import math
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from robustpath.attacks.base import NOISE_DRAWS, STRONG_STEPS, Attack, Attacked, margin
from robustpath.attacks.target import Target, is_dead
from robustpath.perturbations.ball import Ball
from robustpath.runtime.seeds import TileGenerators

MOMENTUM = 0.5
# Each phase's first step as a share of the budget, which a cosine then takes toward 0.
FIRST_STEPS = {"cross-entropy": 1.0, "margin": 0.5}


@dataclass(frozen=True)
class Adaptive(Attack[Ball]):
    """Makes `steps` gradient calls of `draws` draws each, and never stops early: one fooled draw may be luck."""

    steps: int = 40
    draws: int = NOISE_DRAWS

    stops_early = False

    def __call__(
        self, target: Target, tiles: Tensor, labels: Tensor, perturbation: Ball, generators: TileGenerators
    ) -> Attacked:
        start = generators.sample(torch.rand, tiles) * 2 - 1
        current = perturbation.project(tiles, tiles + perturbation.eps * start / perturbation.length(start))
        best, best_margin = tiles, torch.full_like(labels, -math.inf, dtype=torch.float32)
        dead = torch.zeros_like(labels, dtype=torch.bool)

        def keep_if_best(candidate: Tensor, logits: Tensor) -> Tensor:
            nonlocal best, best_margin
            reached = margin(logits.detach(), labels).mean(0)
            best = torch.where((reached > best_margin).view(-1, 1, 1, 1), candidate.detach(), best)
            best_margin = torch.fmax(reached, best_margin)
            return reached

        lengths = ((self.steps + 1) // 2, self.steps // 2)
        for (loss_name, first_step), length in zip(FIRST_STEPS.items(), lengths, strict=True):
            velocity = torch.zeros_like(tiles)
            for step in range(length):
                stored = perturbation.snap(tiles, current).requires_grad_()  # what is judged is what would be saved
                logits = target.logits(stored, self.draws, generators)
                if loss_name == "margin":
                    loss = margin(logits, labels).sum()
                else:
                    loss = functional.cross_entropy(logits.flatten(0, 1), labels.repeat(len(logits)), reduction="sum")
                (gradient,) = torch.autograd.grad(loss, stored)
                dead |= is_dead(gradient) & (keep_if_best(stored, logits) < 0)
                gradient = gradient.nan_to_num(0, 0, 0)
                velocity = MOMENTUM * velocity + gradient / gradient.abs().mean((1, 2, 3), True).clamp(min=1e-38)
                size = first_step * perturbation.eps * (1 + math.cos(math.pi * step / length)) / 2
                current = perturbation.project(tiles, current + size * perturbation.direction(velocity))
        with torch.no_grad():
            stored = perturbation.snap(tiles, current)
            keep_if_best(stored, target.logits(stored, self.draws, generators))
        return Attacked(best, {"dead_gradient": dead})

    def is_strong(self, target: Target, perturbation: Ball) -> bool:
        return self.steps >= STRONG_STEPS

    def tiles_at_once(self, target: Target) -> int:
        return max(1, target.batch // target.draws(self.draws))

    def settings(self, target: Target, perturbation: Ball) -> dict[str, Any]:
        ran = {"draws": target.draws(self.draws), "losses": ", ".join(FIRST_STEPS)}
        return super().settings(target, perturbation) | ran
