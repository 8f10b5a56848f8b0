"""The attack of someone who knows the defence: exact gradients through it, averaged over its noise."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional

from robustpath.attacks.budget import Budget
from robustpath.attacks.victim import is_dead
from robustpath.defences.base import Defence, straight_through
from robustpath.runtime.compute import Compute
from robustpath.runtime.speed import lowered

MOMENTUM = 0.5
# Each phase's first step as a share of the budget, which a cosine then takes toward 0.
FIRST_STEPS = {"cross-entropy": 1.0, "margin": 0.5}


class Defended(nn.Module):
    """A classifier behind a defence. It maps tiles to logits of shape (draws, tiles, classes)."""

    def __init__(self, defence: Defence, fast_classifier: nn.Module, size: int, compute: Compute) -> None:
        super().__init__()
        self.defence, self.classifier, self.compute = lowered(defence, compute), fast_classifier, compute
        self.passes_gradient = self._passes_gradient(size)

    def forward(self, tiles: Tensor, draws: int, generator: torch.Generator) -> Tensor:
        draws = draws if self.defence.is_random else 1
        with self.compute.autocast():
            defended = self.defence.draws(tiles, draws, generator)
        if not self.passes_gradient:
            defended = straight_through(tiles.repeat(draws, 1, 1, 1), defended)
        return self.classifier(defended).unflatten(0, (draws, -1))

    def _passes_gradient(self, size: int) -> bool:
        generator = torch.Generator().manual_seed(0)
        probe = torch.rand(1, 3, size, size, generator=generator).to(self.compute.device).requires_grad_()
        with self.compute.autocast(), torch.enable_grad():
            output = self.defence(probe, generator)
            return output.requires_grad and not is_dead(torch.autograd.grad(output.square().sum(), probe)[0]).item()


@dataclass(frozen=True)
class AdaptiveResult:
    tiles: Tensor
    dead_gradient: Tensor
    """Tiles that were still classified correctly at a step where their gradient was zero or not finite."""


def margin(logits: Tensor, labels: Tensor) -> Tensor:
    """The best wrong logit less the true one: positive where the classifier is fooled."""
    is_true = functional.one_hot(labels, logits.shape[-1]).bool()
    return logits.masked_fill(is_true, -math.inf).amax(-1) - (logits * is_true).sum(-1)


def adaptive_attack(
    model: Defended, budget: Budget, tiles: Tensor, labels: Tensor, steps: int, draws: int, generator: torch.Generator
) -> AdaptiveResult:
    """Makes `steps` gradient calls of `draws` draws each, and never stops early: one fooled draw may be luck."""
    start = torch.rand(tiles.shape, generator=generator).to(tiles.device) * 2 - 1
    current = budget.project(tiles, tiles + budget.reach * start / budget.length(start))
    best, best_margin = tiles, torch.full_like(labels, 0, dtype=torch.float32) - math.inf
    dead = torch.zeros_like(labels, dtype=torch.bool)

    def keep_if_best(candidate: Tensor, logits: Tensor) -> Tensor:
        nonlocal best, best_margin
        reached = margin(logits.detach(), labels).mean(0)
        best = torch.where((reached > best_margin).view(-1, 1, 1, 1), candidate.detach(), best)
        best_margin = torch.fmax(reached, best_margin)
        return reached

    for (loss_name, first_step), length in zip(FIRST_STEPS.items(), ((steps + 1) // 2, steps // 2), strict=True):
        velocity = torch.zeros_like(tiles)
        for step in range(length):
            stored = budget.snap(tiles, current).requires_grad_()  # what is judged is what would be saved
            logits = model(stored, draws, generator)
            if loss_name == "margin":
                loss = margin(logits, labels)
            else:
                loss = functional.cross_entropy(logits.movedim(-1, 1), labels.expand(len(logits), -1), reduction="none")
            (gradient,) = torch.autograd.grad(loss.sum(), stored)
            dead |= is_dead(gradient) & (keep_if_best(stored, logits) < 0)
            gradient = gradient.nan_to_num(0, 0, 0)
            velocity = MOMENTUM * velocity + gradient / gradient.abs().mean((1, 2, 3), keepdim=True).clamp(min=1e-38)
            size = first_step * budget.reach * (1 + math.cos(math.pi * step / length)) / 2
            current = budget.project(tiles, current + size * budget.direction(velocity))
    with torch.no_grad():
        stored = budget.snap(tiles, current)
        keep_if_best(stored, model(stored, draws, generator))
    return AdaptiveResult(best, dead)
