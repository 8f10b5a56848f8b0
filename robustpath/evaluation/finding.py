"""What a lab counts as a finding, and where it draws the line."""

from dataclasses import dataclass, field
from numbers import Real

import numpy as np

from robustpath.attacks.target import Target
from robustpath.config.run import EvaluationSettings
from robustpath.data.tileset import TileSet
from robustpath.errors import UserError, few
from robustpath.evaluation.decisions import positive_probability, require_both_sides, youden_threshold
from robustpath.evaluation.scoring import score
from robustpath.runtime.memory import Shrinking


@dataclass(frozen=True, eq=False)
class Finding:
    """`threshold` is a probability, or the validation tiles on which each target's own is chosen.

    Without one, a tile is flagged when its likeliest class is positive.
    """

    is_positive: np.ndarray
    threshold: float | TileSet | None = None
    _chosen: dict[tuple[str, str], float] = field(default_factory=dict, init=False)

    @classmethod
    def among(cls, classes: list[str], positive: list[str], threshold: float | TileSet | None) -> "Finding":
        if unknown := set(positive) - set(classes):
            raise UserError(f"positive: there is no class {few(sorted(unknown))}; choose from {few(classes, 12)}")
        if set(positive) == set(classes):
            raise UserError("positive: every class is listed; leave out those that are no finding")
        if threshold is not None and not positive:
            raise UserError("threshold: it applies to the probability of a finding; name the `positive` classes")
        if isinstance(threshold, TileSet):
            require_both_sides(np.isin(threshold.index["label"], positive))
        elif not (threshold is None or (isinstance(threshold, Real) and 0 < float(threshold) < 1)):
            raise UserError(f"threshold: give a probability between 0 and 1, not {threshold}")
        return cls(np.isin(classes, positive), threshold)

    @property
    def differs_from_class(self) -> bool:
        """Whether a tile's finding can be wrong though its class is right, or the other way round."""
        return bool(self.is_positive.any()) and (len(self.is_positive) > 2 or self.threshold is not None)

    def threshold_for(self, target: Target, seed: int) -> float | None:
        if not isinstance(tiles := self.threshold, TileSet):
            return tiles
        if (pair := (target.name, target.defence_name)) not in self._chosen:

            def probabilities(span: slice) -> np.ndarray:
                return score([target], batch := tiles.tiles[span], batch, 1, seed)[0].probabilities[:, 0]

            found = np.concatenate([*Shrinking(target.batch).over(slice(0, len(tiles)), probabilities)])
            scores = positive_probability(found, self.is_positive)
            self._chosen[pair] = youden_threshold(self.is_positive[tiles.labels], scores)
        return self._chosen[pair]


NO_FINDING = Finding(np.zeros(1, bool))


def finding_of(settings: EvaluationSettings, store: TileSet) -> Finding:
    threshold = store.split("val") if isinstance(settings.threshold, str) else settings.threshold
    return Finding.among(store.about.classes, list(settings.positive), threshold)
