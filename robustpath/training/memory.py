"""The memory and disk that Stable Diffusion needs, from its configs alone."""

from typing import Any

import psutil
import torch
from diffusers import AutoencoderKL, UNet2DConditionModel
from torch import nn

from robustpath.config.params import Params
from robustpath.config.purifier import Distill, Lora, Teacher
from robustpath.defences.diffusion.lora import add_adapter
from robustpath.errors import UserError
from robustpath.runtime.compute import Compute

GIGABYTE = 1e9
PROMPT_TOKENS = 77
TEXT_ENCODER, CONTROLNET = 0.14, 0.42  # their weights as a share of the U-Net's, in v1.5


def require_room(params: Params, compute: Compute) -> None:
    """Refuses only what is sure not to fit: weights, gradients, Adam's moments and the layers' outputs."""
    if compute.device.type == "cuda":
        room = torch.cuda.get_device_properties(compute.device).total_memory
    else:
        room = psutil.virtual_memory().total / params.runtime.processes
    unet, vae = _empty(UNet2DConditionModel, params, "unet"), _empty(AutoencoderKL, params, "vae")
    weights = 4 * unet.num_parameters()
    trainers: dict[str, Teacher | Distill] = {"teacher": params.teacher}
    trainers |= {f"purifiers.{name}": entry for name, entry in params.purifiers.items()}
    stride = 2 ** (len(vae.config.block_out_channels) - 1)
    probe_side = 8
    latents = torch.empty(1, vae.config.latent_channels, probe_side, probe_side, device="meta")
    prompt = torch.empty(1, PROMPT_TOKENS, unet.config.cross_attention_dim, device="meta")
    in_unet = _outputs(unet, latents, torch.zeros(1, device="meta"), prompt) / probe_side**2
    in_decoder = _outputs(vae.decoder, latents) / probe_side**2
    for key, entry in trainers.items():
        side = params.backbone.resolution or min(params.data.size, getattr(entry, "crop", None) or params.data.size)
        decodes = isinstance(entry, Distill) and bool(entry.sawr or entry.mdwt or entry.semantic)
        values = (in_unet + decodes * in_decoder) * (side / stride) ** 2 * entry.batch_size / params.runtime.processes
        is_cut_up = entry.gradient_checkpointing or compute.device.type != "cpu"  # a GPU's batches are cut to fit
        activations = 0 if is_cut_up else values * (2 if compute.bfloat16 else 4)
        # The moments outlive a step, while gradients and activations may take turns.
        needed = weights + activations if entry.lora else 3 * weights + max(weights, activations)
        if needed > room:
            raise UserError(
                f"params.yaml: {key}: it needs at least {needed / GIGABYTE:.0f} GB, and {compute.device.type} has "
                f"{room / GIGABYTE:.0f}; lower batch_size and raise accumulate, or set gradient_checkpointing or lora"
            )


def weight_bytes(params: Params) -> dict[str, tuple[int, int]]:
    """By stage, what it stores and what it trains."""

    def trained(lora: Lora | None) -> int:
        unet = _empty(UNet2DConditionModel, params, "unet")
        if lora:
            with torch.device("meta"):
                add_adapter(unet, lora)
        return 4 * unet.num_parameters(only_trainable=True)

    vae, unet = 4 * _empty(AutoencoderKL, params, "vae").num_parameters(), trained(None)
    by_lora = {
        lora: trained(lora) for lora in {params.teacher.lora, *(each.lora for each in params.purifiers.values())}
    }
    found = {"autoencoder": (vae, 0), "teacher": (round(unet * (1 + TEXT_ENCODER)) + vae, by_lora[params.teacher.lora])}
    for name, entry in params.purifiers.items():
        stored = by_lora[entry.lora] + vae * (not entry.lora) + round(unet * CONTROLNET) * bool(entry.edges)
        found[f"distill@{name}"] = (stored, by_lora[entry.lora])
    for name, hardened in params.hardened.items():
        found[f"harden@{name}"] = (unet + vae, by_lora[params.purifiers[hardened.purifier].lora])
    return found


def _empty(kind: Any, params: Params, subfolder: str) -> Any:
    with torch.device("meta"):
        return kind.from_config(kind.load_config(params.backbone.model, subfolder=subfolder))


def _outputs(model: nn.Module, *inputs: Any) -> int:
    """Values that convolutions and norms make, which grow with the tile's area and are kept for the backward pass."""
    sizes = []
    for layer in model.modules():
        if isinstance(layer, nn.Conv2d | nn.GroupNorm | nn.LayerNorm):
            layer.register_forward_hook(lambda _layer, _inputs, output: sizes.append(output.numel()))
    with torch.no_grad():
        model(*inputs)
    return sum(sizes)
