"""Haematoxylin and eosin as directions in optical density (the Beer-Lambert law)."""

import numpy as np

INTENSITY_FLOOR = 1 / 255  # keeps the logarithm finite on black

_HAEMATOXYLIN = np.array([0.5626, 0.7201, 0.4062])
_EOSIN = np.array([0.2159, 0.8012, 0.5581])
_RESIDUAL = np.cross(_HAEMATOXYLIN, _EOSIN)

STAIN_MATRIX = np.stack([_HAEMATOXYLIN, _EOSIN, _RESIDUAL / np.linalg.norm(_RESIDUAL)])


def stain_amounts(pixels: np.ndarray) -> np.ndarray:
    """uint8 RGB on the last axis, to the amounts of haematoxylin, eosin and residual."""
    return -np.log(np.maximum(pixels / 255, INTENSITY_FLOOR)) @ np.linalg.inv(STAIN_MATRIX)
