"""One round of gradient steps on one batch."""

import math

import torch
from torch import Tensor

from robustpath.attacks.base import log_odds_against
from robustpath.attacks.target import is_dead
from robustpath.attacks.triage.rounds import Round
from robustpath.attacks.triage.standings import Standings

MOMENTUM = 0.5


def climb(standings: Standings, rows: Tensor, aims: Tensor | None, plan: Round, leave_early: bool) -> None:
    """Raises the logit of each row's class in `aims`, or of all wrong classes, and offers the result to `standings`."""
    target, ball, clean = standings.target, standings.ball, standings.clean[rows]
    if plan.start == "random":
        current = ball.random_start(clean, standings.generators[rows])
    else:
        current = standings.best[rows] if plan.start == "best" else clean
    best, best_margin, velocity = current.clone(), clean.new_full((len(rows),), -math.inf), torch.zeros_like(clean)
    for step in range(plan.steps + 1):
        is_last = step == plan.steps
        shown = (ball.snap(clean, current) if plan.stored else current).detach().requires_grad_(not is_last)
        with torch.enable_grad():
            logits = target.logits(shown, plan.draws, standings.generators[rows])
            loss = _loss(logits, standings.labels[rows], None if aims is None else aims[rows])
        reached = standings.note(rows, logits).amax(1)
        # Under noise the highest margin is the luckiest draw, and the last point is the better guess.
        better = ((reached >= best_margin) | target.is_random).nonzero()[:, 0]
        best[better], best_margin[better] = shown.detach()[better], reached[better]
        if is_last:
            break
        gradient = _gradient(loss, shown)
        size = gradient.abs().mean((1, 2, 3), keepdim=True)
        if not (size.isfinite() & (size > 0)).all():
            standings.dead_gradient[rows] |= is_dead(gradient) & (reached < 0)
            gradient = gradient.nan_to_num(0, 0, 0)
            size = gradient.abs().mean((1, 2, 3), keepdim=True).clamp(min=1e-38)
        velocity = velocity.mul_(MOMENTUM).addcdiv_(gradient, size)
        direction = ball.direction(velocity)
        if step == 0 and plan.start == "clean" and aims is None:
            standings.promised[rows] = ball.eps * (gradient * direction).sum((1, 2, 3)) / len(logits)
        length = plan.first_step * ball.eps * (1 + math.cos(math.pi * step / plan.steps)) / 2
        current = ball.project(clean, current.add(direction, alpha=length))
        if leave_early and len(past := better[reached[better] > 0]):
            standings.offer(rows[past], best[past])
            stay = ~standings.fooled[rows]
            if not stay.any():
                return
            rows, clean, current, best, best_margin, velocity = (
                each[stay] for each in (rows, clean, current, best, best_margin, velocity)
            )
    worthy = best_margin + 2 * standings.spread[rows] >= standings.margin[rows]
    standings.offer(rows[worthy], best[worthy])


def _loss(logits: Tensor, labels: Tensor, aims: Tensor | None) -> Tensor:
    if aims is None:
        return log_odds_against(logits, labels).sum()
    total = logits.sum(0)
    return (total.gather(1, aims[:, None]) - total.gather(1, labels[:, None])).sum()


def _gradient(loss: Tensor, shown: Tensor) -> Tensor:
    """Zero for a model that has none, such as a forest."""
    return (
        torch.autograd.grad(loss, shown, materialize_grads=True)[0] if loss.requires_grad else torch.zeros_like(shown)
    )
