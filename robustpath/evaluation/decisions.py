"""From probabilities to a class and to a finding, such as tumour. Nothing here imports torch."""

import numpy as np

from robustpath.errors import UserError

NEARLY_CERTAIN = 1e-15


def positive_probability(probabilities: np.ndarray, is_positive: np.ndarray) -> np.ndarray:
    """As a ratio in float64, so that tiles whose float32 probability is 1 can still be ranked."""
    positive, negative = (probabilities[..., side].sum(-1, dtype=float) for side in (is_positive, ~is_positive))
    return positive / (positive + negative)


def decide(probabilities: np.ndarray, is_positive: np.ndarray, threshold: np.ndarray | float | None) -> np.ndarray:
    """The likeliest class. With a threshold, the likeliest on the side that the positive probability falls on."""
    if threshold is None:
        return probabilities.argmax(-1)
    is_flagged = positive_probability(probabilities, is_positive) >= threshold
    return np.where(is_flagged[..., None] == is_positive, probabilities, -1).argmax(-1)


def youden_threshold(is_positive: np.ndarray, scores: np.ndarray) -> float:
    """Where sensitivity plus specificity is highest, half way in log odds between the two tiles on either side."""
    from scipy.special import expit, logit
    from sklearn.metrics import roc_curve

    false_alarms, found, thresholds = roc_curve(is_positive, scores, drop_intermediate=False)
    best = 1 + int((found - false_alarms)[1:].argmax())
    around = np.append(thresholds, thresholds[-1] / 2)[best : best + 2]  # the best may be to flag every tile
    return float(expit(logit(around.clip(NEARLY_CERTAIN, 1 - NEARLY_CERTAIN)).mean()))


def require_both_sides(is_positive: np.ndarray) -> None:
    if is_positive.all() or not is_positive.any():
        raise UserError("threshold: choosing one needs positive and negative validation tiles; give a number")
