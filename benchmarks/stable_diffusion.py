"""Stable Diffusion v1.5's architecture with random weights, which costs what the real one does."""

import torch
from diffusers import AutoencoderKL, DDIMScheduler, UNet2DConditionModel

from robustpath.defences.diffusion.codec import Codec
from robustpath.defences.diffusion.model import Diffusion


def random_v15() -> Diffusion:
    vae = AutoencoderKL(
        block_out_channels=(128, 256, 512, 512),
        down_block_types=("DownEncoderBlock2D",) * 4,
        up_block_types=("UpDecoderBlock2D",) * 4,
        layers_per_block=2,
    )
    unet = UNet2DConditionModel(sample_size=64, cross_attention_dim=768)
    scheduler = DDIMScheduler(beta_start=0.00085, beta_end=0.012, beta_schedule="scaled_linear", clip_sample=False)
    return Diffusion(Codec(vae), unet, scheduler, torch.randn(1, 77, 768))
