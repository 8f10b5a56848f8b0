"""What every attack offers."""

import math
from abc import ABC, abstractmethod
from dataclasses import asdict, dataclass, field
from typing import Any, ClassVar, Generic, TypeVar

from torch import Tensor
from torch.nn import functional

from robustpath.attacks.target import Target
from robustpath.errors import UserError
from robustpath.perturbations.ball import Ball
from robustpath.perturbations.base import Perturbation
from robustpath.runtime.seeds import TileGenerators

NOISE_DRAWS = 8  # averaged in each step against a random target, where an attack has no setting for it
STRONG_STEPS = 10  # the fewest with which a gradient attack counts as strong

P = TypeVar("P", bound=Perturbation)


@dataclass(frozen=True)
class Attacked:
    tiles: Tensor
    """Inside the budget, and as they will be stored."""
    measures: dict[str, Tensor] = field(default_factory=dict)
    """A value for each tile; every call gives the same keys. The sanity checks read these masks:

    `dead_gradient`: still classified correctly where the gradient was zero or not finite.
    `needed_no_gradient`: fooled by a gradient-free search after the gradients had failed.
    `pulled_back`: left outside the budget by the attack itself.
    """
    warnings: list[str] | None = None
    """A library's own, for an attack that collects them."""


@dataclass(frozen=True)
class Attack(ABC, Generic[P]):
    """Its fields are its settings."""

    searches: ClassVar[type] = Ball
    sets_headline: ClassVar[bool] = False
    """Whether a headline covers all of this attack's tiles, even where other attacks ran on fewer."""

    @abstractmethod
    def __call__(
        self, target: Target, tiles: Tensor, labels: Tensor, perturbation: P, generators: TileGenerators
    ) -> Attacked:
        """`labels` are the true classes or, for a targeted attack, the classes to reach."""

    @property
    def label(self) -> str:
        """For the `attack` column, where no entry names it."""
        return getattr(self, "method", type(self).__name__).lower()

    @property
    def is_targeted(self) -> bool:
        return getattr(self, "targeted", False)

    def is_strong(self, target: Target, perturbation: P) -> bool:
        """Whether what it leaves deserves a headline."""
        return False

    @property
    def stops_early(self) -> bool:
        """Whether it may leave a tile as soon as that is fooled, with budget to spare."""
        return True

    def with_whole_budget(self) -> "Attack[P]":
        """The form that does not stop early, if there is one."""
        return self

    def for_transfer(self) -> "Attack[P] | None":
        """The form whose tiles are fit to be scored on another target. None if they would only flatter it."""
        return self

    def tiles_at_once(self, target: Target) -> int:
        """The most that one call should be given."""
        return max(1, target.batch // target.draws(NOISE_DRAWS))

    def settings(self, target: Target, perturbation: P) -> dict[str, Any]:
        """What it really runs with, as plain values. Raises for a setting that does not fit."""
        if not isinstance(perturbation, self.searches):
            raise UserError(f"method: {type(self).__name__} cannot search {perturbation}; name another, such as Triage")
        return {"method": type(self).__name__, **asdict(self)}


def margin(logits: Tensor, labels: Tensor) -> Tensor:
    """The best wrong logit less the true one: positive where the classifier is fooled."""
    wrong, true = _wrong_and_true(logits, labels)
    return wrong.amax(-1) - true


def log_odds_against(logits: Tensor, labels: Tensor) -> Tensor:
    """It rises with the cross-entropy, so its gradient points the same way, but it never saturates."""
    wrong, true = _wrong_and_true(logits, labels)
    return wrong.logsumexp(-1) - true


def _wrong_and_true(logits: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
    is_true = functional.one_hot(labels, logits.shape[-1]).bool()
    return logits.masked_fill(is_true, -math.inf), (logits * is_true).sum(-1)
