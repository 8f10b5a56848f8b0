"""A classifier under attack."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional

from robustpath.runtime.compute import Compute
from robustpath.runtime.speed import FastClassifier, frozen


@dataclass(frozen=True)
class Victim:
    """`fast` gives the gradients. `exact` is the stored model in float32, and alone decides what is fooled."""

    exact: nn.Module
    fast: nn.Module

    @classmethod
    def of(cls, classifier: nn.Module, size: int, compute: Compute) -> "Victim":
        return cls(frozen(classifier, compute), FastClassifier(classifier, size, compute))

    @torch.no_grad()
    def is_right(self, tiles: Tensor, labels: Tensor) -> Tensor:
        return self.exact(tiles).argmax(1) == labels

    def has_dead_gradient(self, tiles: Tensor, labels: Tensor) -> Tensor:
        """Tiles on which the cross-entropy gives an attack nothing to follow."""
        tiles = tiles.detach().requires_grad_()
        (gradient,) = torch.autograd.grad(functional.cross_entropy(self.fast(tiles), labels), tiles)
        return is_dead(gradient)


def is_dead(gradient: Tensor) -> Tensor:
    flat = gradient.flatten(1)
    return ~flat.isfinite().all(1) | (flat == 0).all(1)
