"""Training, or fine-tuning, a diffusion model of clean tissue."""

import numpy as np
import pandas as pd
import torch
from torch import Tensor
from torch.nn import functional

from robustpath.config.purifier import Backbone, Teacher
from robustpath.data.tileset import TileSet
from robustpath.defences.diffusion.codec import Codec
from robustpath.defences.diffusion.lora import add_adapter, merge_adapter
from robustpath.defences.diffusion.model import Diffusion
from robustpath.defences.diffusion.one_step import OneStepPurifier
from robustpath.runtime.job import Job
from robustpath.runtime.placing import placed
from robustpath.runtime.seeds import derive_seed, seed_globals
from robustpath.training.backbones import untuned_teacher
from robustpath.training.objective import Restoration

VALIDATION_TIMESTEP = 119


def train_teacher(
    job: Job, backbone: Backbone, config: Teacher, codec: Codec, store: TileSet
) -> tuple[Diffusion, pd.DataFrame]:
    seed_globals(derive_seed(job.seed, "weights"))
    teacher = untuned_teacher(backbone, config, codec.requires_grad_(False))
    if config.lora:
        add_adapter(teacher.unet, config.lora)
    history = placed(Denoising(job, config, store, teacher), job.compute).fit("teacher")
    merge_adapter(teacher.unet)
    return teacher.eval(), history


class Denoising(Restoration):
    def __init__(self, job: Job, config: Teacher, store: TileSet, teacher: Diffusion) -> None:
        super().__init__(job, config, store)
        self.config, self.teacher = config, teacher

    def forward(self, rows: np.ndarray, step: int) -> Tensor:
        teacher, (tiles, _) = self.teacher, self.batch(rows, self.teacher.codec.usable_crop(self.config.crop))
        timesteps = torch.randint(self.config.max_timestep + 1, (len(tiles),), device=tiles.device)
        with self.compute.autocast():
            latents = teacher.codec.encode(tiles)
            noise = torch.randn_like(latents)
            output = teacher.output(teacher.add_noise(latents, noise, timesteps), timesteps)
        return functional.mse_loss(output, teacher.target(latents, noise, timesteps))

    def restore(self, tiles: Tensor, generator: torch.Generator) -> Tensor:
        return OneStepPurifier(self.teacher, VALIDATION_TIMESTEP)(tiles, generator)
