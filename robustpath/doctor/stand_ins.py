"""Synthetic tiles and small models, which cost nothing to get."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import torch

from robustpath.config.purifier import Autoencoder, Backbone, Teacher
from robustpath.data.sources.phantom import CLASSES, CREDIT, render
from robustpath.data.tileset import About, TileSet
from robustpath.defences.diffusion.codec import Codec, compact_codec
from robustpath.defences.diffusion.model import Diffusion
from robustpath.training.backbones import untuned_teacher

RENDERED, SLIDES = 18, 3


@dataclass(frozen=True)
class _Repeating:
    pixels: np.ndarray
    count: int

    def __len__(self) -> int:
        return self.count

    def __getitem__(self, rows: Any) -> np.ndarray:
        return self.pixels[np.arange(self.count)[rows] % len(self.pixels)]


def synthetic_tiles(size: int, counts: dict[str, int], classes: list[str] = CLASSES) -> TileSet:
    """So many in each split. A few are rendered, and repeat."""
    pixels = [render(CLASSES[row % len(CLASSES)], size, 0, row % SLIDES, row).pixels for row in range(RENDERED)]
    rows = np.arange(sum(counts.values()))
    columns = {"id": rows, "label": np.array(classes)[rows % len(classes)], "group": rows % SLIDES}
    index = pd.DataFrame(columns | {"split": np.repeat(list(counts), list(counts.values()))}).astype(str)
    about = About("phantom", CREDIT.title, CREDIT.licence, CREDIT.citation, True, size, classes, "")
    return TileSet(_Repeating(np.stack(pixels), len(rows)), index, about)


def compact_diffusion() -> Diffusion:
    return untuned_teacher(Backbone(), Teacher(widths=(8, 16)), compact_codec(Autoencoder(width=8), None))


def tiny_stable_diffusion() -> Diffusion:
    """Every kind of layer that the real one has."""
    from diffusers import AutoencoderKL, DDIMScheduler, UNet2DConditionModel

    narrow = {"block_out_channels": (16, 16), "norm_num_groups": 4, "layers_per_block": 1}
    unet = UNet2DConditionModel(
        **narrow,
        down_block_types=("CrossAttnDownBlock2D", "DownBlock2D"),
        up_block_types=("UpBlock2D", "CrossAttnUpBlock2D"),
        cross_attention_dim=8,
        attention_head_dim=2,
    )
    vae = AutoencoderKL(
        **narrow, down_block_types=("DownEncoderBlock2D",) * 2, up_block_types=("UpDecoderBlock2D",) * 2
    )
    return Diffusion(Codec(vae), unet, DDIMScheduler(clip_sample=False), torch.randn(1, 4, 8))
