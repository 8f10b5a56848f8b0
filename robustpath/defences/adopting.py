"""A defence as a caller gives it: a folder, a name, one of ours, or any function from tiles to tiles."""

import copy
import os
from collections.abc import Callable
from pathlib import Path
from pkgutil import resolve_name

import torch
from torch import Tensor, nn

from robustpath.config.defence import DefenceEntry
from robustpath.config.tables import DEFENCES
from robustpath.defences.base import Defence
from robustpath.defences.storage import load_purifier
from robustpath.errors import UserError, brief
from robustpath.runtime.seeds import Randomness, is_random

GivenDefence = str | os.PathLike[str] | Callable[[Tensor], Tensor]


class FunctionDefence(Defence):
    takes_generator = False

    def __init__(self, function: Callable[[Tensor], Tensor]) -> None:
        super().__init__()
        self.function = function

    def change(self, tiles: Tensor, generator: Randomness) -> Tensor:
        return self.function(tiles.clone()).float().clamp(0, 1)  # it may work in place

    def denoise(self, noisy: Tensor) -> Tensor:
        return self.change(noisy, None)  # a caller's denoiser expects the noise whole


def adopt_defence(given: GivenDefence, tiles: Tensor) -> Defence:
    """A copy, in eval mode. `tiles` is a small batch to try, on the device."""
    if isinstance(given, str | os.PathLike):
        if given not in DEFENCES or Path(given).is_dir():
            return load_purifier(given)
        entry, (home, keys) = DefenceEntry(kind=str(given)), DEFENCES[str(given)]
        if entry.needs_teacher:
            raise UserError(f"defence: {given} is built on a trained model; name its folder in a workspace")
        if entry.is_fitted:
            fit = f"robustpath.defences.normalisers.{home.partition(':')[2]}.fit(training_tiles)"
            raise UserError(f"defence: {given} must be fitted on training tiles; give {fit}, or its saved folder")
        return resolve_name(home)(**entry.model_dump(include=keys))
    if isinstance(given, Defence):
        return copy.deepcopy(given)
    defence = FunctionDefence(copy.deepcopy(given) if isinstance(given, nn.Module) else given).to(tiles.device).eval()
    try:
        with torch.no_grad():
            shape = defence(tiles).shape
    except Exception as error:
        raise UserError(f"defence: it fails on a batch of tiles in [0, 1] ({brief(error)})") from error
    if shape != tiles.shape:
        raise UserError(f"defence: it turns tiles of shape {list(tiles.shape)} into {list(shape)}; keep their shape")
    defence.is_random = is_random(defence, tiles)
    return defence
