"""A search that needs no gradient: change a random square, and keep the change if the margin rises.

It follows the Square attack (Andriushchenko et al., ECCV 2020). Here each tile draws squares of its own, of mixed
sizes, so that a search can also go on from a point that gradients found.
"""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from robustpath.attacks.base import Attack, Attacked, margin
from robustpath.attacks.target import Target
from robustpath.perturbations.ball import Ball
from robustpath.runtime.seeds import TileGenerators

SIZE_RANGE = 4  # the largest side that a query may draw, over the smallest
L2_STEP = 0.7  # of the budget, for a square that covers the tile


@dataclass(frozen=True)
class FixedNoise:
    """The same draws of a defence's noise again and again. Fresh ones would hide which of two points is better."""

    seeds: Tensor

    @classmethod
    def drawn_from(cls, generators: TileGenerators) -> "FixedNoise":
        return cls(torch.stack([torch.randint(2**31, (), generator=each) for each in generators.each]))

    def __getitem__(self, rows: Tensor) -> "FixedNoise":
        return FixedNoise(self.seeds[rows.cpu()])

    def generators(self) -> TileGenerators:
        return TileGenerators([torch.Generator().manual_seed(seed) for seed in self.seeds.tolist()])


@dataclass(frozen=True)
class SquareSearch(Attack[Ball]):
    """Makes `queries` passes for each tile. It never stops early: just past the boundary, fresh noise would undo it."""

    queries: int = 1000

    stops_early = False

    def __call__(
        self, target: Target, tiles: Tensor, labels: Tensor, perturbation: Ball, generators: TileGenerators
    ) -> Attacked:
        found = search_squares(target, tiles, tiles, labels, perturbation, generators, range(self.queries))
        return Attacked(perturbation.snap(tiles, found))

    def tiles_at_once(self, target: Target) -> int:
        return target.batch


@torch.no_grad()
def search_squares(
    target: Target,
    clean: Tensor,
    start: Tensor,
    labels: Tensor,
    ball: Ball,
    generators: TileGenerators,
    queries: range,
) -> Tensor:
    """The point of highest margin that it reaches from `start`, not yet rounded, under one draw of noise for each tile.

    `queries` are the places in the whole search: query 0 tries stripes, and later ones try ever smaller squares.
    """
    noise = FixedNoise.drawn_from(generators)

    def margin_at(points: Tensor) -> Tensor:
        drawn = noise.generators() if target.is_random else generators
        return margin(target.logits(points, 1, drawn, precise=True)[0], labels)

    best, best_margin = start.clone(), margin_at(start)
    chances = generators.sample(torch.rand, clean.new_empty(len(clean), len(queries), 6))
    for query, chance in zip(queries, chances.unbind(1), strict=True):
        change = _square(ball, best, query, chance) if query else _stripes(ball, clean, generators)
        tried = ball.project(clean, (best if query else clean) + change)
        reached = margin_at(tried)
        better = (reached > best_margin).nonzero()[:, 0]
        best[better], best_margin[better] = tried[better], reached[better]
    return best


def _stripes(ball: Ball, like: Tensor, generators: TileGenerators) -> Tensor:
    signs = (generators.sample(torch.rand, like[:, :, :1]) - 0.5).sign()
    return ball.eps * ball.direction(signs.expand_as(like))


def _square(ball: Ball, like: Tensor, query: int, chance: Tensor) -> Tensor:
    """`chance` holds six uniform numbers for each tile: the size, the place, and a sign for each colour."""
    share = 0.9 * (1 + query / 10) ** -0.35 * SIZE_RANGE ** -chance[:, :1]
    rows, columns = _span(share, chance[:, 1:2], like.shape[2]), _span(share, chance[:, 2:3], like.shape[3])
    colours = (chance[:, 3:] - 0.5).sign()
    if ball.order == math.inf:
        colours = colours * 2 * ball.eps  # from one face of the ball to the other
    else:
        colours = colours * L2_STEP * ball.eps * share / (3 * rows.sum(1, True) * columns.sum(1, True)).sqrt()
    return colours[:, :, None, None] * rows[:, None, :, None] * columns[:, None, None, :]


def _span(share: Tensor, place: Tensor, side: int) -> Tensor:
    """Ones along `share` of a side. A span may hang over the edge, so that every pixel is tried as often."""
    length = (share * side).ceil()
    last = (place * (side + length - 1)).floor()
    positions = torch.arange(side, device=share.device)
    return ((positions <= last) & (positions > last - length)).float()
