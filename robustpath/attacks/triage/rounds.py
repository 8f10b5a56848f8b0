"""The rounds of gradient steps, and the rule that admits a tile to each."""

import math
from dataclasses import dataclass, replace
from typing import Literal

LIKELY_CLASSES = 16


@dataclass(frozen=True)
class Round:
    """`steps` steps of `draws` draws each, whose size falls along a cosine from `first_step` budgets.

    It aims at each of the `aims` nearest wrong classes in turn or, with 0, at all of them together. It admits a tile
    and class whose margin left is at most `hope` times the margin gained so far, plus `pace` times what the round
    before gained. With `stored`, every step is taken from the rounded tile.
    """

    steps: int
    start: Literal["clean", "random", "best"]
    aims: int = 0
    hope: float = math.inf
    pace: float = 0
    first_step: float = 2
    draws: int = 1
    stored: bool = False

    def scaled(self, effort: float) -> "Round":
        """Effort lengthens a round, and more slowly widens it."""
        steps, aims, wider = math.ceil(self.steps * effort), math.ceil(self.aims * effort), math.sqrt(effort)
        return replace(self, steps=steps, aims=aims, hope=self.hope * wider, pace=self.pace * wider)


WITHOUT_NOISE = (
    Round(5, "clean"),
    Round(3, "clean", aims=LIKELY_CLASSES),
    Round(10, "random"),
    Round(12, "clean", aims=LIKELY_CLASSES, hope=1, pace=1),
    Round(25, "random", aims=4, hope=0.3, pace=2),
    Round(25, "random", aims=3, hope=0.15, pace=2, first_step=4),
    Round(60, "best", aims=1, hope=0.1, pace=2, first_step=1, stored=True),
    Round(60, "random", aims=2, hope=0.05, pace=2),
    Round(60, "random", aims=2, hope=0.03, pace=2, first_step=4),
    Round(100, "best", aims=1, hope=0.02, pace=2, first_step=0.5, stored=True),
)
WITH_NOISE = (
    Round(10, "clean", first_step=1),
    Round(16, "best", hope=2, first_step=1),
    Round(8, "clean", aims=3, hope=10, first_step=1),
    Round(32, "random", hope=10, first_step=1, draws=2),
    Round(30, "best", hope=0.3, first_step=0.5, draws=2),
    Round(30, "best", hope=0.1, first_step=0.3, draws=4, stored=True),
)
PUSH = Round(20, "best", first_step=1, draws=2)
