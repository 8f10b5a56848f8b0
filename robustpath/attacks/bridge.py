"""Between a target and the attack libraries, which know one deterministic module and no rounding."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from robustpath.attacks.base import NOISE_DRAWS
from robustpath.attacks.target import Target, is_dead
from robustpath.perturbations.ball import Ball
from robustpath.runtime.seeds import TileGenerators


class TargetModule(nn.Module):
    """Logits, averaged over the draws. A library passes any subset of its tiles, so they share one generator."""

    def __init__(self, target: Target, generators: TileGenerators, precise: bool) -> None:
        super().__init__()
        self.target, self.generators, self.precise = target, generators[:1], precise
        self.device_marker = nn.Parameter(torch.empty(0, device=target.compute.device), requires_grad=False)
        self.eval()

    def forward(self, tiles: Tensor) -> Tensor:
        # The round trip through a flat shape makes the gradient contiguous, as AutoAttack needs.
        tiles = tiles.flatten(1).view(tiles.shape)
        return self.target.logits(tiles, NOISE_DRAWS, self.generators, self.precise).mean(0)

    def is_right(self, tiles: Tensor, labels: Tensor) -> Tensor:
        return self.target.exact_logits(tiles, NOISE_DRAWS, self.generators).mean(0).argmax(1) == labels

    def has_dead_gradient(self, tiles: Tensor, labels: Tensor) -> Tensor:
        """Correctly classified tiles on which the cross-entropy gives an attack nothing to follow."""
        tiles = tiles.detach().requires_grad_()
        logits = self(tiles)
        (gradient,) = torch.autograd.grad(functional.cross_entropy(logits, labels), tiles)
        return is_dead(gradient) & (logits.argmax(1) == labels)

    def round_within_budget(self, ball: Ball, clean: Tensor, attacked: Tensor, labels: Tensor) -> Tensor:
        """For an untargeted attack. One that rounding would undo is stretched to the whole budget."""
        stored, length = ball.snap(clean, attacked), ball.length(attacked - clean)
        undone = self.is_right(stored, labels) & (length.flatten() > 0)
        if undone.any():
            stretched = ball.snap(clean, clean + (attacked - clean) * ball.eps / length.clamp(min=1e-12))[undone]
            fooled = ~self.is_right(stretched, labels[undone])
            stored[undone.nonzero().flatten()[fooled]] = stretched[fooled]
        return stored


def library_seed(generators: TileGenerators) -> int:
    return generators.each[0].initial_seed()
