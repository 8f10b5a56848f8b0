"""LoRA adapters on a U-Net, through peft, in the file that diffusers' pipelines load."""

from pathlib import Path
from typing import Any

from safetensors.torch import load_file

from robustpath.config.purifier import Lora
from robustpath.errors import UserError

ADAPTER_FILE = "pytorch_lora_weights.safetensors"

_ATTENTION = ["to_q", "to_k", "to_v", "to_out.0", "proj_in", "proj_out"]
_FEED_FORWARD = ["ff.net.0.proj", "ff.net.2"]
_CONVOLUTIONS = ["conv1", "conv2", "conv_shortcut", "downsamplers.0.conv", "upsamplers.0.conv"]
_TARGETS = [*_ATTENTION, *_FEED_FORWARD, *_CONVOLUTIONS, "time_emb_proj"]


def adapter_of(unet: Any) -> Lora | None:
    config = getattr(unet, "peft_config", {}).get("default")
    return Lora(rank=config.r, alpha=config.lora_alpha) if config else None


def add_adapter(unet: Any, lora: Lora) -> None:
    """Leaves only the adapter trainable."""
    from peft import LoraConfig, inject_adapter_in_model

    inject_adapter_in_model(LoraConfig(r=lora.rank, lora_alpha=lora.alpha, target_modules=_TARGETS), unet)


def merge_adapter(unet: Any) -> None:
    """Folds the adapter, if there is one, into the weights."""
    if adapter_of(unet):
        from peft.tuners.lora import LoraLayer

        for name, layer in list(unet.named_modules()):
            if isinstance(layer, LoraLayer):
                layer.merge()
                unet.set_submodule(name, layer.get_base_layer())
        del unet.peft_config


def save_adapter(unet: Any, folder: Path) -> None:
    from diffusers.loaders import StableDiffusionLoraLoaderMixin
    from peft import get_peft_model_state_dict

    weights = {name: weight.contiguous() for name, weight in get_peft_model_state_dict(unet).items()}
    config = unet.peft_config["default"]
    # Without this, a pipeline would assume that alpha equals the rank.
    metadata = {"r": config.r, "lora_alpha": config.lora_alpha, "target_modules": _TARGETS, "rank_pattern": {}}
    StableDiffusionLoraLoaderMixin.save_lora_weights(folder, weights, unet_lora_adapter_metadata=metadata)


def load_adapter(unet: Any, lora: Lora, folder: Path) -> None:
    from peft import get_peft_model_state_dict, set_peft_model_state_dict

    add_adapter(unet, lora)
    weights = {name.removeprefix("unet."): weight for name, weight in load_file(folder / ADAPTER_FILE).items()}
    if odd := sorted(set(weights) ^ set(get_peft_model_state_dict(unet))):  # peft would only log it
        raise UserError(f"{folder / ADAPTER_FILE} does not fit its U-Net, at {odd[0]}; distil it again")
    set_peft_model_state_dict(unet, weights)
