"""The compact one-step purifier against slower ways to purify. All run in float32, as scoring does."""

from collections.abc import Iterator

import torch
from torch.nn import functional

from benchmarks.common import Setting, row, seconds_of
from benchmarks.stable_diffusion import random_v15
from robustpath.defences.diffusion.diffpure import DiffPure
from robustpath.defences.diffusion.model import load_diffusion
from robustpath.defences.diffusion.one_step import OneStepPurifier
from robustpath.defences.diffusion.storage import load_diffusion_defence
from robustpath.pipeline.paths import TEACHER
from robustpath.runtime.placing import frozen


def _best_of_two(purifier: torch.nn.Module, tiles: torch.Tensor) -> float:
    """Copying the result to the CPU waits for a GPU to finish."""
    return min(seconds_of(lambda: purifier(tiles).cpu()) for _ in range(2))


@torch.no_grad()
def purifiers(setting: Setting) -> Iterator[str]:
    tiles, _ = setting.tiles(16)
    compact = frozen(load_diffusion_defence(setting.purifier), setting.compute)

    enlarged = functional.interpolate(tiles[:2], 224, mode="bilinear")
    stable = frozen(OneStepPurifier(random_v15(), 199), setting.compute)
    peer, ours = _best_of_two(stable, enlarged), _best_of_two(compact, enlarged)
    yield row("Compact purifier against Stable Diffusion v1.5, one step", peer, ours, "2 tiles of 224 px")

    many = frozen(DiffPure(load_diffusion(setting.workspace / TEACHER, None), compact.timestep), setting.compute)
    peer, ours = _best_of_two(many, tiles), _best_of_two(compact, tiles)
    note = f"{len(tiles)} tiles of {tiles.shape[-1]} px"
    yield row(f"Compact purifier against DiffPure, {many.steps} steps", peer, ours, note)
