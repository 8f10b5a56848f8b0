"""Trying an attack on real tiles before a long run."""

from typing import Any

import torch
from torch import nn

from robustpath.attacks.base import Attack
from robustpath.attacks.library import LibraryAttack
from robustpath.attacks.target import Target
from robustpath.data.tileset import TileSet
from robustpath.imaging.batches import to_batch
from robustpath.perturbations.ball import Ball
from robustpath.perturbations.base import Perturbation
from robustpath.runtime.compute import Compute
from robustpath.runtime.seeds import TileGenerators

TILES, GRID = 2, 4


def rehearse(attack: Attack[Any], perturbation: Perturbation, tiles: TileSet, compute: Compute) -> None:
    """Raises for a setting that does not fit, or for a library's attack that fails with this many classes."""
    batch, classes = to_batch(tiles.tiles[:TILES], compute.device), len(tiles.about.classes)
    torch.manual_seed(0)
    stand_in = nn.Sequential(nn.AdaptiveAvgPool2d(GRID), nn.Flatten(), nn.Linear(3 * GRID**2, classes))
    target = Target(stand_in, batch, compute)
    attack.settings(target, perturbation)
    if isinstance(attack, LibraryAttack) and isinstance(perturbation, Ball) and perturbation.eps:
        predicted = target.classifier(batch).argmax(1)  # libraries skip the tiles that are wrong already
        attack(target, batch, (predicted + attack.targeted) % classes, perturbation, TileGenerators.of(batch))
