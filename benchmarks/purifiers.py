"""The compact one-step purifier against slower ways to purify. All run in float32, as scoring does."""

from collections.abc import Iterator

import torch
from torch.nn import functional

from benchmarks.common import Setting, row, timed
from benchmarks.stable_diffusion import random_v15
from robustpath.defences.diffusion.diffpure import DiffPure
from robustpath.defences.diffusion.model import load_diffusion
from robustpath.defences.diffusion.one_step import OneStepPurifier
from robustpath.defences.diffusion.storage import load_diffusion_defence
from robustpath.pipeline.paths import TEACHER
from robustpath.runtime.placing import frozen


@torch.no_grad()
def purifiers(setting: Setting) -> Iterator[str]:
    tiles, _ = setting.tiles(16)
    compact = frozen(load_diffusion_defence(setting.purifier), setting.compute)

    enlarged = functional.interpolate(tiles[:2], 224, mode="bilinear")
    stable = frozen(OneStepPurifier(random_v15(), 199), setting.compute)
    peer, ours = timed(lambda: stable(enlarged), repeats=2)[0], timed(lambda: compact(enlarged), repeats=2)[0]
    yield row("Compact purifier against Stable Diffusion v1.5, one step", peer, ours, "2 tiles of 224 px")

    many = frozen(DiffPure(load_diffusion(setting.workspace / TEACHER, None), compact.timestep), setting.compute)
    peer, ours = timed(lambda: many(tiles), repeats=2)[0], timed(lambda: compact(tiles), repeats=2)[0]
    note = f"{len(tiles)} tiles of {tiles.shape[-1]} px"
    yield row(f"Compact purifier against DiffPure, {many.steps} steps", peer, ours, note)
