"""A classifier under attack."""

from dataclasses import dataclass, replace

import torch
from torch import Tensor, nn
from torch.nn import functional

from robustpath.runtime.compute import Compute
from robustpath.runtime.placing import frozen
from robustpath.runtime.speed import FastClassifier


@dataclass(frozen=True)
class Victim:
    exact: nn.Module
    """The stored model in float32, which alone decides what is fooled."""
    fast: nn.Module
    """For gradients."""
    precise: nn.Module
    """As fast as float32 allows, for attacks that compare nearly equal losses."""

    @classmethod
    def of(cls, classifier: nn.Module, size: int, compute: Compute) -> "Victim":
        fast = FastClassifier(classifier, size, compute)
        precise = FastClassifier(classifier, size, replace(compute, bfloat16=False)) if compute.bfloat16 else fast
        return cls(frozen(classifier, compute), fast, precise)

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
