"""What is attacked and scored: a classifier, behind a defence or not."""

import copy
import math
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property

import torch
from torch import Tensor, nn

from robustpath.config.base import NONE
from robustpath.defences.base import Defence, straight_through
from robustpath.runtime.compute import Compute
from robustpath.runtime.placing import frozen
from robustpath.runtime.seeds import TileGenerators, globals_restored, is_random
from robustpath.runtime.speed import FastClassifier, lowered


class Target:
    """It takes over the modules that it is given: they are frozen and moved to the device.

    `sample` is a few real tiles, on which the modules are tried. `batch` is the most tiles for one pass, draws
    included.
    """

    def __init__(
        self, classifier: nn.Module, sample: Tensor, compute: Compute, name: str = "model", batch: int = 64
    ) -> None:
        self.name, self.compute, self.batch = name, compute, batch
        self.sample = sample[:2].to(compute.device)
        self.classifier = frozen(classifier, compute)
        self.defence_name, self.defence = NONE, Defence()
        self._reading: Callable[[Tensor], Tensor] = nn.Identity()
        self._copies: dict[bool, nn.Module] = {}
        with torch.no_grad():
            self.classes: int = self.classifier(self.sample).shape[1]
        self.has_random_classifier = is_random(self.classifier, self.sample)
        self.is_random = self.has_global_noise = self.has_random_classifier

    def behind(self, defence: Defence, name: str) -> "Target":
        """The same classifier behind a defence."""
        defended = copy.copy(self)
        for cached in ("_fast_defence", "_passes_gradient"):
            vars(defended).pop(cached, None)
        defended.defence_name, defended.defence = name, frozen(defence, self.compute)
        defended.is_random = self.has_random_classifier or defence.is_random
        defended.has_global_noise |= defence.is_random and not defence.takes_generator
        return defended

    def deciding(self, is_positive: Tensor, threshold: float | None) -> "Target":
        """The same models with two logits, for no finding and a finding. `is_positive` is a mask of the classes."""

        def two_sides(logits: Tensor) -> Tensor:
            sides = logits[..., ~is_positive], logits[..., is_positive]
            if threshold is None:
                return torch.stack([side.amax(-1) for side in sides], -1)
            odds = math.log(threshold / (1 - threshold))
            return torch.stack([sides[0].logsumexp(-1) + odds, sides[1].logsumexp(-1)], -1)

        binary = copy.copy(self)
        binary.classes, binary._reading = 2, two_sides
        return binary

    @property
    def is_defended(self) -> bool:
        return self.defence_name != NONE

    def draws(self, wanted: int) -> int:
        """Without noise, one draw tells all."""
        return wanted if self.is_random else 1

    def logits(self, tiles: Tensor, draws: int, generators: TileGenerators, precise: bool = False) -> Tensor:
        """(draws, tiles, classes) in one differentiable pass through fast copies. No score comes from these.

        `precise` rules out bfloat16, for a search that compares nearly equal losses.
        """
        draws, rough = self.draws(draws), self.compute.bfloat16 and not precise
        with replace(self.compute, bfloat16=rough).autocast():
            shown = (self._fast_defence if rough else self.defence).draws(tiles, draws, generators)
        if self.is_defended and tiles.requires_grad and not self._passes_gradient:
            shown = straight_through(tiles.repeat(draws, 1, 1, 1), shown)
        return self._reading(self._fast_classifier(rough)(shown)).unflatten(0, (draws, -1))

    def shown(self, tiles: Tensor, generators: TileGenerators) -> Tensor:
        """One draw of what the classifier sees: a defence's output is stored in 8 bits."""
        return stored_output(self.defence, tiles, generators) if self.is_defended else tiles

    @torch.no_grad()
    def exact_logits(self, tiles: Tensor, draws: int, generators: TileGenerators) -> Tensor:
        """(draws, tiles, classes) from the stored models in float32, which alone decide what is fooled."""
        passes = [self.classifier(self.shown(tiles, generators)) for _ in range(self.draws(draws))]
        return self._reading(torch.stack(passes))

    def _fast_classifier(self, rough: bool) -> nn.Module:
        if rough not in self._copies:
            with globals_restored():  # whichever chunk comes first must draw what it would otherwise
                compute = replace(self.compute, bfloat16=rough)
                self._copies[rough] = FastClassifier(self.classifier, self.sample.shape[-2:], compute)
        return self._copies[rough]

    @cached_property
    def _fast_defence(self) -> Defence:
        return lowered(self.defence, self.compute)

    @cached_property
    def _passes_gradient(self) -> bool:
        with torch.enable_grad(), globals_restored():
            probe = self.sample.clone().requires_grad_()
            output = self.defence(probe, TileGenerators.of(probe))
            return output.requires_grad and not is_dead(torch.autograd.grad(output.square().sum(), probe)[0]).all()


@torch.no_grad()
def stored_output(defence: Defence, tiles: Tensor, generators: TileGenerators) -> Tensor:
    output = defence(tiles, generators)
    return (output.clamp(0, 1) * 255).round() / 255 if defence.gives_image else output


def is_dead(gradient: Tensor) -> Tensor:
    """Tiles on which a gradient gives an attack nothing to follow."""
    flat = gradient.flatten(1)
    return ~flat.isfinite().all(1) | (flat == 0).all(1)
