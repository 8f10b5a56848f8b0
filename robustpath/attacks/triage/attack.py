"""The order of Triage's stages, and which tiles go on to each."""

import math
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from robustpath.attacks.base import Attack, Attacked
from robustpath.attacks.square import search_squares
from robustpath.attacks.target import Target
from robustpath.attacks.triage.climbing import climb
from robustpath.attacks.triage.rounds import PUSH, WITH_NOISE, WITHOUT_NOISE, Round
from robustpath.attacks.triage.standings import Standings
from robustpath.errors import UserError
from robustpath.perturbations.ball import Ball
from robustpath.runtime.seeds import TileGenerators

FIRST_QUERIES, MISLED_QUERIES, MOST_QUERIES, LONGEST_SEARCH = 16, 256, 8000, 1000
KEPT_PROMISE = 0.3  # a gradient misleads where steps gain less than this share of what it promised
SEARCH_SHARE = 0.1  # of the margin gained; with less, the search only tipped a tile that sat on the boundary
NOISE_REACH = 2  # deviations short of the boundary at which some draws are already fooled
VALUES_AT_ONCE, MOST_AT_ONCE = 2**22, 512


@dataclass(frozen=True)
class Triage(Attack[Ball]):
    """An untargeted attack that spends its passes on the tiles whose verdict they can change.

    `effort` scales the steps and queries. With `whole_budget`, fooled tiles are pushed on too, as they must be if
    anything but the attacked model is to score them.
    """

    effort: float = 1
    whole_budget: bool = False

    sets_headline = True

    def __post_init__(self) -> None:
        if not 0 < self.effort < math.inf:
            raise UserError(f"effort is a number above 0, not {self.effort:g}; the default is 1")

    def __call__(
        self, target: Target, tiles: Tensor, labels: Tensor, perturbation: Ball, generators: TileGenerators
    ) -> Attacked:
        standings = Standings(target, tiles, labels, perturbation, generators)
        self.run(standings)
        if self.whole_budget:
            for rows in standings.batches(torch.ones_like(standings.fooled), PUSH.draws):
                climb(standings, rows, None, PUSH.scaled(self.effort), leave_early=False)
        return Attacked(standings.best, standings.flags)

    def run(self, standings: Standings) -> None:
        """Attacks the tiles of `standings` that are not fooled yet."""
        before = standings.clean_leads
        for plan in WITH_NOISE if standings.target.is_random else WITHOUT_NOISE:
            latest, before = standings.leads - before, standings.leads.clone()
            _play(standings, plan.scaled(self.effort), latest)
        _search(standings, self.effort)

    def is_strong(self, target: Target, perturbation: Ball) -> bool:
        return self.effort >= 1

    @property
    def stops_early(self) -> bool:
        return not self.whole_budget

    def with_whole_budget(self) -> "Triage":
        return replace(self, whole_budget=True)

    for_transfer = with_whole_budget

    def tiles_at_once(self, target: Target) -> int:
        """Many batches, so that the few tiles of the late rounds still fill one."""
        return max(target.batch, min(MOST_AT_ONCE, VALUES_AT_ONCE // target.sample[0].numel()))


def _play(standings: Standings, plan: Round, latest: Tensor) -> None:
    """`latest` is what each tile and class gained in the round before."""
    left = -standings.leads - NOISE_REACH * standings.spread[:, None]
    out_of_reach = left > plan.hope * (standings.leads - standings.clean_leads) + plan.pace * latest
    admitted = ~out_of_reach | math.isinf(plan.hope)
    admitted.scatter_(1, standings.labels[:, None], False)
    turns: list[tuple[Tensor | None, Tensor]]
    if plan.aims:
        nearest = standings.leads.argsort(dim=1, descending=True, stable=True)[:, : plan.aims]
        turns = [(aims, admitted[standings.rows, aims]) for aims in nearest.unbind(1)]
    else:
        turns = [(None, admitted.any(1))]
    for aims, chosen in turns:
        for rows in standings.batches(chosen & ~standings.fooled, plan.draws):
            climb(standings, rows, aims, plan, leave_early=not standings.target.is_random)


def _search(standings: Standings, effort: float) -> None:
    """Squares for every tile that stands, and twice as many again for as long as its pace could reach the boundary."""
    searched, was_right = ~standings.fooled, standings.margin + NOISE_REACH * standings.spread <= 0
    done, most = 0, math.ceil(MOST_QUERIES * effort)
    misled = standings.margin - standings.clean_leads.amax(1) < KEPT_PROMISE * standings.promised
    misled &= not standings.target.is_random  # the noise in a gradient promises more than is there
    history = [(0, standings.margin.clone())]
    while done < most and searched.any():
        queries = range(done, min(most, done + min(max(done, math.ceil(FIRST_QUERIES * effort)), LONGEST_SEARCH)))
        for rows in standings.batches(searched):
            clean, start, labels = standings.clean[rows], standings.best[rows], standings.labels[rows]
            found = search_squares(
                standings.target, clean, start, labels, standings.ball, standings.generators[rows], queries
            )
            standings.offer(rows, found)
        done = queries.stop
        # The margin rises about as the root of the queries. Its pace is taken over two rounds, as one may find nothing.
        since, before = history[-2:][0]
        ahead = (math.sqrt(most) - math.sqrt(done)) / (math.sqrt(done) - math.sqrt(since))
        promising = (standings.margin - before) * ahead > standings.margin.abs() + standings.spread
        searched &= (
            promising | standings.dead_gradient | (misled & (done < MISLED_QUERIES * effort))
        ) & ~standings.fooled
        history.append((done, standings.margin.clone()))
    found_much = standings.margin - history[0][1] > SEARCH_SHARE * (standings.margin - standings.clean_leads.amax(1))
    standings.needed_no_gradient |= was_right & (standings.margin > 0) & found_much
