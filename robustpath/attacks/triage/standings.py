"""How far the attack has come on each tile."""

import math

import torch
from torch import Tensor

from robustpath.attacks.base import margin
from robustpath.attacks.square import FixedNoise
from robustpath.attacks.target import Target
from robustpath.perturbations.ball import Ball
from robustpath.runtime.seeds import TileGenerators

JUDGING_DRAWS, CONFIRMING_DRAWS = 6, 4
SURE = 3  # deviations of the margin past the boundary, for a tile to count as fooled under noise
TIE = 1e-4  # of the largest logit; a smaller margin may change its sign with the size of the batch


class Standings:
    """Each tile's best point, as it would be stored and as the exact model judges it.

    `margin` is that point's mean over the noise, and `spread` its deviation. `leads` holds, for each class, the
    furthest that its logit has been seen ahead of the true one. `promised` is what the gradient at the clean tile
    says that the margin can gain.
    """

    def __init__(self, target: Target, clean: Tensor, labels: Tensor, ball: Ball, generators: TileGenerators) -> None:
        self.target, self.clean, self.labels, self.ball, self.generators = target, clean, labels, ball, generators
        self.rows = torch.arange(len(clean), device=clean.device)
        self.best = clean.clone()
        self.margin, self.spread = clean.new_full((len(clean),), -math.inf), clean.new_zeros(len(clean))
        self.leads = clean.new_full((len(clean), target.classes), -math.inf)
        self.fooled, self.dead_gradient, self.needed_no_gradient = clean.new_zeros(3, len(clean), dtype=torch.bool)
        self.promised = clean.new_zeros(len(clean))
        self._noise = FixedNoise.drawn_from(generators)
        for rows in self.rows.split(target.batch):
            self._judge(rows, clean[rows])
        self.clean_leads = self.leads.clone()

    @property
    def flags(self) -> dict[str, Tensor]:
        return {"dead_gradient": self.dead_gradient, "needed_no_gradient": self.needed_no_gradient}

    def offer(self, rows: Tensor, points: Tensor) -> None:
        """Keeps each of `points` that, once rounded, is no worse than its tile's best."""
        if len(rows):
            self._judge(rows, self.ball.snap(self.clean[rows], points))

    def note(self, rows: Tensor, logits: Tensor) -> Tensor:
        """Takes (draws, rows, classes) into `leads`, and returns their mean leads."""
        true = self.labels[rows, None]
        mean = logits.detach().mean(0)
        leads = (mean - mean.gather(1, true)).scatter(1, true, -math.inf)
        self.leads[rows] = torch.fmax(self.leads[rows], leads)
        return leads

    def batches(self, chosen: Tensor, draws: int = 1) -> tuple[Tensor, ...]:
        """The rows of a mask, in groups that each fit one pass."""
        return self.rows[chosen].split(max(1, self.target.batch // self.target.draws(draws))) if chosen.any() else ()

    def _judge(self, rows: Tensor, stored: Tensor) -> None:
        logits = self.target.exact_logits(stored, JUDGING_DRAWS, self._noise[rows].generators())
        self.note(rows, logits)
        margins = margin(logits, self.labels[rows])
        mean, spread = margins.mean(0), margins.std(0, correction=len(margins) > 1)
        better = mean >= self.margin[rows]
        kept = rows[better]
        self.best[kept], self.margin[kept], self.spread[kept] = stored[better], mean[better], spread[better]
        fooled = rows[better & (mean - SURE * spread > TIE * logits.abs().amax((0, 2))) & ~self.fooled[rows]]
        if self.target.is_random and len(fooled):
            fresh = self.target.exact_logits(self.best[fooled], CONFIRMING_DRAWS, self.generators[fooled])
            fooled = fooled[(margin(fresh, self.labels[fooled]) > self.spread[fooled]).all(0)]
        self.fooled[fooled] = True
