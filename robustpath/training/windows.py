"""Letting any classifier train on windows that are smaller than its tiles."""

import copy
from dataclasses import replace

import torch
from torch import Tensor
from torch.nn import functional

from robustpath.classifiers.model import TileClassifier


def for_windows(model: TileClassifier, window: int | None) -> TileClassifier:
    """The same weights, taking windows at the magnification of whole tiles. A network of one size stays as it is."""
    plan = model.blueprint
    if window is None or window >= plan.size:
        return model
    twin, side = copy.copy(model), plan.crop["resized"] if plan.crop else plan.input_size
    twin.blueprint = replace(plan, size=window, input_size=round(side * window / plan.size), crop=None)
    try:
        with torch.no_grad():
            twin.eval()(model.mean.expand(2, 3, window, window))
    except (AssertionError, RuntimeError, ValueError):
        return model
    return twin


def mirrored_to(tiles: Tensor, side: int) -> Tensor:
    """Fills a tile of this side with mirror images of each window."""
    while (missing := min(side - tiles.shape[-1], tiles.shape[-1] - 1)) > 0:
        tiles = functional.pad(tiles, (0, missing, 0, missing), "reflect")
    return tiles
