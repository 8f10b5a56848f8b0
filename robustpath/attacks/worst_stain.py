"""The search for the change of stain that hurts each tile most."""

import math
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from robustpath.attacks.base import Attack, Attacked, margin
from robustpath.attacks.square import FixedNoise
from robustpath.attacks.target import Target, is_dead
from robustpath.attacks.triage.standings import JUDGING_DRAWS, SURE, TIE
from robustpath.defences.base import straight_through
from robustpath.imaging.deconvolution import STAIN_CORNERS
from robustpath.perturbations.stain import Stain
from robustpath.runtime.seeds import TileGenerators

FIRST_STEP, SHRINKING = 0.8, 0.6  # a setting runs from -1 to 1
BROOD, WIDEST_TRY, NARROWEST_TRY = 8, 3.0, 0.15
FIRST_REACH, GAIN_AHEAD = 1.0, 2.0
BATCHES_AT_ONCE = 2  # so that the tiles that resist still fill one
# The two scales and the two shifts agree in these corners, which change a tile most.
STRONGEST_FIRST = STAIN_CORNERS.sum(1).abs().argsort(descending=True, stable=True)


@dataclass(frozen=True)
class WorstStain(Attack[Stain]):
    """Tries the unchanged tile, the 16 corners and the random draws, then climbs from the best `starts` of them.

    Clipping, rounding and normalisers make the margin rough, so tiles near the boundary then get up to `queries`
    random tries around their best point. Without `whole_budget`, a tile leaves once it is surely fooled.
    """

    starts: int = 2
    steps: int = 4
    queries: int = 256
    whole_budget: bool = False

    searches = Stain
    label = "worst-stain"

    def __call__(
        self, target: Target, tiles: Tensor, labels: Tensor, perturbation: Stain, generators: TileGenerators
    ) -> Attacked:
        drawn = perturbation.random_points(tiles, generators)  # first, so that they are the draws that are reported
        corners = STAIN_CORNERS[STRONGEST_FIRST, None].to(tiles).expand(-1, len(tiles), -1)
        points = torch.cat([torch.zeros_like(drawn[:1]), corners, drawn])
        search = _Search(target, tiles, labels, perturbation, generators, self.stops_early)
        margins = torch.stack([search.screen(each, is_unchanged=number == 0) for number, each in enumerate(points)])
        for best in margins.argsort(dim=0, descending=True, stable=True)[: self.starts]:
            search.climb(points[best, search.rows], self.steps)
        search.explore(margins, self.queries)
        dead = search.had_no_gradient & (search.margin < 0) & bool(self.starts)
        return Attacked(search.stored(search.rows, search.best), {"dead_gradient": dead})

    @property
    def stops_early(self) -> bool:
        return not self.whole_budget

    def with_whole_budget(self) -> "WorstStain":
        return replace(self, whole_budget=True)

    def for_transfer(self) -> None:
        """Its four settings are found for one target."""

    def tiles_at_once(self, target: Target) -> int:
        return BATCHES_AT_ONCE * target.batch


class _Search:
    """Each tile's best point, as the exact model judges it. Under noise, every point meets the same draws."""

    def __init__(
        self, target: Target, tiles: Tensor, labels: Tensor, stain: Stain, generators: TileGenerators, stops_early: bool
    ) -> None:
        self.target, self.tiles, self.labels, self.stain, self.generators = target, tiles, labels, stain, generators
        self.rows, self.noise = torch.arange(len(tiles), device=tiles.device), FixedNoise.drawn_from(generators)
        self.best, self.margin = tiles.new_zeros(len(tiles), 4), tiles.new_full((len(tiles),), -math.inf)
        self.fooled = torch.zeros_like(labels, dtype=torch.bool)
        self.had_no_gradient, self.stops_early = ~self.fooled, stops_early

    def stored(self, rows: Tensor, points: Tensor) -> Tensor:
        changed = self.stain.at(self.tiles[rows], points)
        return straight_through(changed, (changed * 255).round() / 255)

    def screen(self, points: Tensor, is_unchanged: bool) -> Tensor:
        """Each tile's margin at its point. Under noise that is of one draw, and only a wrong one is looked into."""
        margins = torch.full_like(self.margin, -math.inf)
        for rows in self._standing():
            if not self.target.is_random:
                margins[rows] = self._judge(rows, points[rows])
                continue
            margins[rows] = margin(self._logits(rows, points[rows], 1)[0], self.labels[rows])
            doubtful = rows[(margins[rows] > self.margin[rows].clamp(min=0)) | is_unchanged]
            self._judge(doubtful, points[doubtful])
        return margins

    def climb(self, starts: Tensor, steps: int) -> None:
        """Sign steps that shrink. Its highest point is judged, and under noise its start too."""
        for rows in self._standing():
            point = highest = starts[rows]
            height = torch.full_like(point[:, 0], -math.inf)
            for step in range(steps + 1):
                with torch.set_grad_enabled(step < steps):
                    changed = self.stored(rows, point.requires_grad_())
                    logits = self.target.logits(changed, 1, self.noise[rows].generators(), precise=True)
                    reached = margin(logits[0], self.labels[rows])
                highest = torch.where((reached > height)[:, None], point.detach(), highest.detach())
                height = torch.fmax(height, reached.detach())
                if step < steps:
                    gradient, of_pixels = torch.autograd.grad(reached.sum(), (point, changed))
                    self.had_no_gradient[rows] &= is_dead(of_pixels)
                    uphill = FIRST_STEP * SHRINKING**step * gradient.nan_to_num(0, 0, 0).sign()
                    point = (point.detach() + uphill).clamp(-1, 1)
            moved = (highest != starts[rows]).any(1)
            self._judge(rows[moved], highest[moved])
            if self.target.is_random:
                self._judge(rows, starts[rows])

    def explore(self, margins: Tensor, queries: int) -> None:
        """A tile stays while the boundary is within reach, by how `margins` vary and by its recent gain."""
        spread, history = margins.amax(0) - margins.median(0).values, [self.margin.minimum(margins.amax(0))]
        for turn in range(1, queries // BROOD + 1):
            history.append(self.margin.clone())
            reach = FIRST_REACH * spread / turn + GAIN_AHEAD * (self.margin - history[turn // 3])
            if not len(rows := self.rows[~self.fooled & (self.margin + reach > 0) & (self.margin < spread)]):
                return
            chances = self.generators[rows].sample(torch.rand, self.best.new_empty(len(rows), BROOD, 5))
            widths = WIDEST_TRY * (NARROWEST_TRY / WIDEST_TRY) ** chances[..., 4:]
            tried = (self.best[rows, None] + widths * (2 * chances[..., :4] - 1)).clamp(-1, 1)
            whose = rows.repeat_interleave(BROOD)
            passes = zip(whose.split(self.target.batch), tried.flatten(0, 1).split(self.target.batch), strict=True)
            reached = torch.cat([margin(self._logits(at, points, 1)[0], self.labels[at]) for at, points in passes])
            height, best = reached.view(-1, BROOD).max(1)
            hopeful = (height > self.margin[rows]).nonzero()[:, 0]
            for at in hopeful.split(self.target.batch):
                self._judge(rows[at], tried[at, best[at]])

    def _standing(self) -> tuple[Tensor, ...]:
        return () if self.fooled.all() else self.rows[~self.fooled].split(self.target.batch)

    def _logits(self, rows: Tensor, points: Tensor, draws: int) -> Tensor:
        return self.target.exact_logits(self.stored(rows, points), draws, self.noise[rows].generators())

    def _judge(self, rows: Tensor, points: Tensor) -> Tensor:
        """Keeps each point that beats its tile's best, and returns their mean margins."""
        if not len(rows):
            return self.margin[rows]
        logits = self._logits(rows, points, JUDGING_DRAWS)
        margins = margin(logits, self.labels[rows])
        mean, spread = margins.mean(0), margins.std(0, correction=len(margins) > 1)
        better = mean > self.margin[rows]
        self.best[rows[better]], self.margin[rows[better]] = points[better], mean[better]
        self.fooled[rows[better & (mean - SURE * spread > TIE * logits.abs().amax((0, 2)))]] = self.stops_early
        return mean
