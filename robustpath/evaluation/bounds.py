"""From votes to a certified radius (Cohen, Rosenfeld and Kolter, 2019), in stages. Nothing here imports torch."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import betaincinv, ndtr, ndtri

from robustpath.config.certify import VOTES, Smoothing

# A budget is given up once a share this unlikely would not certify it. That can lose a certificate, never make one.
LONG_SHOT = 0.02
CLOSE_VOTE, MOST_VOTES = 0.01, 3200


class Bound(NamedTuple):
    vote: int
    radius: float
    """NaN where the model abstains."""
    draws: int


def lowest_share(agreeing: float, draws: int, alpha: float) -> float:
    """Clopper and Pearson's bound: the true share lies under it with a chance of at most `alpha`."""
    return float(betaincinv(agreeing, draws - agreeing + 1, alpha)) if agreeing else 0.0


def highest_share(agreeing: int, draws: int, alpha: float) -> float:
    return 1 - lowest_share(draws - agreeing, draws, alpha)


def clear_vote(count: Callable[[int], np.ndarray]) -> np.ndarray:
    """Each class's votes. The draws are doubled for as long as the lead could be luck, up to a limit."""
    votes = count(VOTES)
    while votes.sum() < MOST_VOTES and lowest_share(votes.max(), np.sort(votes)[-2:].sum(), CLOSE_VOTE) <= 0.5:
        votes = votes + count(votes.sum())
    return votes


def bound_tile(count: Callable[[int], np.ndarray], label: int, radii: Sequence[float], smoothing: Smoothing) -> Bound:
    """`count(n)` gives each class's votes among n fresh draws. `radii` are those of the budgets asked for.

    The stages' alphas add up to the whole, so all their bounds hold together, whichever is the last to be taken.
    """
    vote = int(count(VOTES).argmax())  # these draws choose the class, and never count toward its bound
    stages, agreeing, done, share = smoothing.stages, 0, 0, 0.0
    wanted = ndtr(np.array(radii if vote == label else []) / smoothing.sigma)  # a wrong tile is wrong at any budget
    for draws, alpha in stages.items():
        agreeing, done = agreeing + int(count(draws - done)[vote]), draws
        share = max(share, lowest_share(agreeing, done, alpha))
        at_best = agreeing + (smoothing.draws - done) * highest_share(agreeing, done, LONG_SHOT)
        if not ((share < wanted) & (wanted < lowest_share(at_best, smoothing.draws, stages[smoothing.draws]))).any():
            break
    return Bound(vote, smoothing.sigma * float(ndtri(share)) if share > 0.5 else np.nan, VOTES + done)
