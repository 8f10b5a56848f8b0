"""An entry under `certify`, and how far its noise and draws can reach."""

from statistics import NormalDist
from typing import Annotated

from pydantic import Field

from robustpath.config.attack import WithBudgets
from robustpath.config.base import Budgets, Count, PositiveNumber, Section, TileCount

VOTES = 100  # the draws of one prediction, and of the first stage of a certificate
MOST_DRAWS = 10**7


class Smoothing(Section):
    """Randomised smoothing: the model becomes its own majority vote over noisy copies of a tile."""

    sigma: PositiveNumber
    """Deviation of the Gaussian noise, on pixels in [0, 1]. Give the one that the model or denoiser trained with."""
    draws: Annotated[Count, Field(ge=VOTES, le=MOST_DRAWS)] = 10_000
    """The most noisy copies for one tile's certificate. More reach further."""
    alpha: Annotated[PositiveNumber, Field(le=0.1)] = 0.001
    """The chance that one tile's certificate is wrong."""
    early_stopping: bool = True
    """Stop drawing for a tile once its budgets are settled. `false` gives each tile its largest radius."""
    attack_tiles: Count = 128
    """How many of the tiles Triage attacks too, for the upper curve. 0 is none."""

    @property
    def stages(self) -> dict[int, float]:
        """The numbers of draws at which a bound is taken, each with its share of `alpha`. The last has half."""
        doubled = (VOTES * 2**power for power in range(self.draws.bit_length()))
        early = [count for count in doubled if count < self.draws and self.early_stopping]
        shares = {count: self.alpha / 2 / len(early) for count in early}
        return shares | {self.draws: self.alpha / 2 if early else self.alpha}

    @property
    def reach(self) -> float:
        """The L2 radius of a tile on which every draw agrees."""
        return self.sigma * NormalDist().inv_cdf(max(share ** (1 / count) for count, share in self.stages.items()))


class CertifyEntry(WithBudgets, Smoothing):
    classifier: str
    """The classifier to certify."""
    defence: str
    """The denoiser in front of it: a purifier with `pixel_noise`, a defence without noise, or `none`."""
    eps: Budgets = (1 / 255, 2 / 255, 4 / 255)
    """The budgets to certify, on pixels in [0, 1]."""
    tiles: TileCount = None
    """How many of the scored tiles to certify, or `all`."""
