"""The two starting points for a teacher."""

from pathlib import Path
from typing import Any

import torch
from diffusers import DDIMScheduler, UNet2DConditionModel, UNet2DModel

from robustpath.config.purifier import Backbone, Teacher
from robustpath.defences.diffusion.codec import Codec, load_codec
from robustpath.defences.diffusion.model import Diffusion, load_scheduler
from robustpath.defences.diffusion.pretrained import load_model


def pretrained_codec(backbone: Backbone) -> Codec | None:
    """None where the autoencoder is the compact one, which is trained here."""
    if backbone.vae:
        return load_codec(backbone.vae, backbone.resolution, subfolder=None)
    return load_codec(backbone.model, backbone.resolution) if backbone.kind == "stable-diffusion" else None


def compact_unet(channels: int, widths: tuple[int, ...]) -> Any:
    return UNet2DModel(
        in_channels=channels,
        out_channels=channels,
        block_out_channels=widths,
        down_block_types=("DownBlock2D",) * len(widths),
        up_block_types=("UpBlock2D",) * len(widths),
        mid_block_type=None,
        layers_per_block=1,
        norm_num_groups=1,  # on a CPU, the gradient of narrow groups costs more than the convolutions
    )


def untuned_teacher(backbone: Backbone, config: Teacher, codec: Codec) -> Diffusion:
    if backbone.kind == "stable-diffusion":
        tokenizer, encoder = _text_models(backbone.model)
        length = tokenizer.model_max_length
        tokens = tokenizer(
            backbone.prompt, padding="max_length", max_length=length, truncation=True, return_tensors="pt"
        )
        with torch.no_grad():
            prompt = encoder(tokens.input_ids)[0]
        unet = load_model(backbone.model, "unet", UNet2DConditionModel)
        return Diffusion(codec, unet, load_scheduler(backbone.model), prompt)
    # Stable Diffusion's schedule, so that a timestep means the same noise in both backbones.
    scheduler = DDIMScheduler(
        beta_start=0.00085,
        beta_end=0.012,
        beta_schedule="scaled_linear",
        prediction_type="v_prediction",
        clip_sample=False,
    )
    return Diffusion(codec, compact_unet(codec.vae.config.latent_channels, config.widths), scheduler)


def save_teacher(teacher: Diffusion, backbone: Backbone, folder: Path) -> None:
    """A Stable Diffusion teacher is a whole pipeline, into which diffusers can load our adapters."""
    teacher.save(folder)
    if backbone.kind == "stable-diffusion":
        from diffusers import StableDiffusionPipeline

        tokenizer, encoder = _text_models(backbone.model)
        tokenizer.save_pretrained(folder / "tokenizer")
        encoder.save_pretrained(folder / "text_encoder")
        parts = (teacher.codec.vae, encoder, tokenizer, teacher.unet, teacher.scheduler)
        StableDiffusionPipeline(*parts, None, None, requires_safety_checker=False).save_config(folder)


def _text_models(model: str) -> tuple[Any, Any]:
    from transformers import CLIPTextModel, CLIPTokenizer

    tokenizer = CLIPTokenizer.from_pretrained(model, subfolder="tokenizer")
    return tokenizer, CLIPTextModel.from_pretrained(model, subfolder="text_encoder", dtype=torch.float32).eval()
