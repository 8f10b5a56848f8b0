"""Certificates for one classifier and denoiser, and Triage on the same smoothed model."""

import math
from collections.abc import Sequence
from functools import partial

import numpy as np
import torch
from torch import Tensor

from robustpath.attacks.target import Target
from robustpath.attacks.triage import Triage
from robustpath.config.certify import VOTES, Smoothing
from robustpath.data.batches import labelled_batch
from robustpath.defences.smoothing import Smoothed
from robustpath.errors import UserError
from robustpath.evaluation.bounds import bound_tile, clear_vote, highest_share
from robustpath.evaluation.checks import CERTIFICATES_HOLD, LIVE_GRADIENTS, verdict_on
from robustpath.evaluation.records import Certificates, CertifiedBudget, Check
from robustpath.evaluation.runner import Runner
from robustpath.imaging.batches import to_levels, to_pixels
from robustpath.perturbations.ball import Ball
from robustpath.runtime.job import Arrays
from robustpath.runtime.seeds import TileGenerators

CHUNK_TILES = 16  # a tile takes thousands of passes, so few make a chunk that is worth saving


def budgets_to_certify(balls: Sequence[Ball], values: int, smoothing: Smoothing) -> dict[CertifiedBudget, Ball]:
    """Smallest first, for tiles of so many values. Raises if the noise and the draws can reach none."""
    radii = {ball: ball.eps * values ** (0.5 - 1 / ball.order) for ball in balls if ball.eps}
    budgets = {
        CertifiedBudget(str(ball), ball.name, ball.eps, ball.rounded, radius, radius < smoothing.reach): ball
        for ball, radius in sorted(radii.items(), key=lambda each: each[1])
    }
    if not budgets:
        raise UserError("a certificate needs an L-inf or L2 budget above 0; give one")
    if not any(budget.in_reach for budget in budgets):
        raise UserError(out_of_reach(list(budgets), smoothing)[0])
    return budgets


def out_of_reach(budgets: Sequence[CertifiedBudget], smoothing: Smoothing) -> list[str]:
    return [
        f"{budget.title} cannot be certified: it needs an L2 radius of {budget.radius:.3g}, and sigma "
        f"{smoothing.sigma:g} with {smoothing.draws:,} draws reaches {smoothing.reach:.3g}; raise those, or lower it"
        for budget in budgets
        if not budget.in_reach
    ]


def smoothed(target: Target, smoothing: Smoothing) -> Smoothed:
    """Raises for a target of which nothing can be proved."""
    if target.has_random_classifier:
        raise UserError("the classifier has noise of its own, so nothing can be proved of it; switch that off")
    denoiser = target.defence if target.is_defended else None
    model = Smoothed(target.classifier, smoothing.sigma, denoiser, batch_size=target.batch)
    model.tried_on(target.sample)
    return model


def certify(runner: Runner, name: str, target: Target, balls: Sequence[Ball], smoothing: Smoothing) -> Certificates:
    model, values, seed = smoothed(target, smoothing), target.sample[0].numel(), runner.job.seed
    budgets = budgets_to_certify(balls, values, smoothing)
    radii = [budget.radius for budget in budgets if budget.in_reach]

    def bound(span: slice) -> Arrays:
        tiles, labels = labelled_batch(runner.tiles, span, target.compute.device)
        each = zip(tiles, labels.tolist(), _generators(tiles, seed, "certifying"), strict=True)
        found = [
            bound_tile(partial(model.counts, tile, generator=generator), label, radii, smoothing)
            for tile, label, generator in each
        ]
        return dict(zip(("votes", "radii", "draws"), map(np.array, zip(*found, strict=True)), strict=True))

    arrays = runner.job.in_chunks(f"{name}, certificates", len(runner.tiles), CHUNK_TILES, bound).joined("")
    few = runner.first(smoothing.attack_tiles)
    attacks = [
        _attacked(few, name, target, model, ball, arrays["votes"]) for ball in budgets.values() if len(few.tiles)
    ]
    checks = [
        check
        for budget, found in zip(budgets, attacks, strict=False)
        for check in _checks(f"{name}, smoothed, at {budget.title}", budget, smoothing, arrays, found)
    ]
    attacked = [found["counts"].argmax(1) for found in attacks]
    return Certificates(
        name,
        target.name,
        target.defence_name,
        smoothing.model_dump(include=set(Smoothing.model_fields)),
        math.sqrt(values),
        list(budgets),
        attacked=np.array(attacked, int).reshape(len(budgets), len(few.tiles)).T,
        checks=checks,
        **arrays,
    )


def _generators(tiles: Tensor, seed: int, purpose: str) -> list[torch.Generator]:
    """On the tiles' device, where thousands of draws are made fastest."""
    seeds = (each.initial_seed() for each in TileGenerators.of(tiles, seed, purpose).each)
    return [torch.Generator(tiles.device).manual_seed(each) for each in seeds]


def _attacked(few: Runner, name: str, target: Target, model: Smoothed, ball: Ball, votes: np.ndarray) -> Arrays:
    """The votes on each tile that was right, after Triage and under noise that the attack has not seen."""
    under_noise, attack, seed = target.behind(model.noise, "smoothing"), Triage(), few.job.seed

    def work(span: slice) -> Arrays:
        tiles, labels = labelled_batch(few.tiles, span, target.compute.device)
        counts, dead = VOTES * np.eye(target.classes, dtype=int)[votes[span]], np.zeros(len(tiles), bool)
        if len(rows := np.flatnonzero(is_right := votes[span] == few.tiles.labels[span])):
            clean = tiles[rows]
            found = attack(under_noise, clean, labels[rows], ball, TileGenerators.of(clean, seed, "attack"))
            ball.verify(to_pixels(clean), to_pixels(found.tiles) if ball.rounded else to_levels(found.tiles))
            fresh = zip(found.tiles, _generators(clean, seed, "scoring"), strict=True)
            counts[rows] = [clear_vote(partial(model.counts, tile, generator=generator)) for tile, generator in fresh]
            dead[rows] = found.measures["dead_gradient"].cpu().numpy()
        return {"counts": counts, "dead_gradient": dead, "was_attacked": is_right}

    return few.job.in_chunks(f"{name}, triage at {ball}", len(few.tiles), target.batch, work).joined("")


def _checks(subject: str, budget: CertifiedBudget, smoothing: Smoothing, bounds: Arrays, found: Arrays) -> list[Check]:
    """At the edge of its radius a tile may win half of the votes, so only a clear loss contradicts its certificate."""
    count, dead = len(found["counts"]), int(found["dead_gradient"].sum())
    detail = f"{dead} of {count} tiles had a zero or non-finite gradient while classified correctly."
    checks = [verdict_on(LIVE_GRADIENTS, subject, dead > 0, count, detail)]
    if budget.in_reach:
        rows = np.flatnonzero((bounds["radii"][:count] >= budget.radius) & found["was_attacked"])
        each = zip(found["counts"][rows], bounds["votes"][rows], strict=True)
        lost = sum(highest_share(counts[vote], counts.sum(), smoothing.alpha) < 0.5 for counts, vote in each)
        detail = f"Triage overturned the vote on {lost} of {len(rows)} certified tiles."
        checks.append(verdict_on(CERTIFICATES_HOLD, subject, lost > 0, len(rows), detail))
    return checks
