"""Each tile's smallest flip: the least budget at which Triage fools it."""

import math
from dataclasses import dataclass, replace
from typing import Any

from torch import Tensor

from robustpath.attacks.base import Attack, Attacked
from robustpath.attacks.target import Target
from robustpath.attacks.triage import Triage
from robustpath.attacks.triage.standings import Standings
from robustpath.perturbations.ball import Ball
from robustpath.runtime.seeds import TileGenerators

GRID_STEPS = 16


@dataclass(frozen=True)
class SmallestFlip(Attack[Ball]):
    """Lowers the budget from the perturbation's own until a tile stands. Only that one failure costs a whole attack.

    `measures["smallest_flip"]` is 0 for a tile that was wrong already, and infinite for one that stands at the largest
    budget. Each tile is returned at its flip. Under noise, a tile has flipped when its mean margin is past the
    boundary, and the tiles returned are those of the largest budget.
    """

    effort: float = 1

    sets_headline = True

    def __call__(
        self, target: Target, tiles: Tensor, labels: Tensor, perturbation: Ball, generators: TileGenerators
    ) -> Attacked:
        attack, largest = Triage(self.effort), Standings(target, tiles, labels, perturbation, generators)
        was_wrong = largest.margin > 0
        attack.run(largest)
        rows, above = largest.rows[(largest.margin > 0) & ~was_wrong], perturbation.eps
        flips, found = tiles.new_full((len(tiles),), math.inf).masked_fill(was_wrong, 0), largest.best.clone()
        flips[rows] = above
        for eps in reversed(budgets_tried(perturbation)[:-1]):
            if not len(rows):
                break
            standings = Standings(target, tiles[rows], labels[rows], replace(perturbation, eps=eps), generators[rows])
            shrunk = tiles[rows].lerp(found[rows], eps / above)
            for batch in standings.rows.split(target.batch):
                standings.offer(batch, shrunk[batch])
            attack.run(standings)
            for name, flag in standings.flags.items():
                largest.flags[name][rows] |= flag
            flipped = standings.margin > 0
            rows, above = rows[flipped], eps
            found[rows], flips[rows] = standings.best[flipped], eps
        # Fresh noise would undo many of the tiles that lie just past the boundary.
        return Attacked(largest.best if target.is_random else found, {"smallest_flip": flips, **largest.flags})

    def is_strong(self, target: Target, perturbation: Ball) -> bool:
        return Triage(self.effort).is_strong(target, perturbation)

    def for_transfer(self) -> None:
        """Its tiles lie just past one model's boundary."""

    def tiles_at_once(self, target: Target) -> int:
        return Triage(self.effort).tiles_at_once(target)

    def settings(self, target: Target, perturbation: Ball) -> dict[str, Any]:
        return super().settings(target, perturbation) | {"budgets_tried": len(budgets_tried(perturbation))}


def budgets_tried(largest: Ball) -> list[float]:
    """Rising to `largest.eps`: whole grey levels for a rounded L-inf budget, and otherwise equal steps."""
    if largest.rounded and largest.order == math.inf:
        return [level / 255 for level in range(1, round(largest.eps * 255) + 1)]
    least = 1 / 255 if largest.rounded else 0  # no less changes an 8-bit tile
    steps = (largest.eps * step / GRID_STEPS for step in range(1, GRID_STEPS + 1))
    return [eps for eps in steps if eps > least or eps == largest.eps > 0]
