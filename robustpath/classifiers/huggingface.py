"""A Hugging Face image classifier, and its processor's steps as differentiable ones."""

import json
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from PIL import Image
from safetensors import SafetensorError
from torch import nn
from transformers import CONFIG_MAPPING, AutoImageProcessor, AutoModelForImageClassification

from robustpath.classifiers.messages import mismatch
from robustpath.classifiers.model import Blueprint, Crop, TileClassifier
from robustpath.config.classifier import Classifier
from robustpath.errors import UserError, brief

ARCH = "huggingface"
FILTERS = ("bilinear", "bicubic")
LARGEST_DIFFERENCE = 2.5 / 255  # libraries may round differently along each axis
BY_HAND = "set `input_size`, `mean` and `std`, or wrap the model in a `factory`"


def build(origin: dict[str, Any]) -> nn.Module:
    return AutoModelForImageClassification.from_config(config_from(origin), trust_remote_code=False).float()


def config_from(origin: dict[str, Any]) -> Any:
    # An attention implementation may name a kernel to download and run.
    fields = {key: value for key, value in origin["config"].items() if "_implementation" not in key}
    return CONFIG_MAPPING[fields["model_type"]].from_dict(fields)


def load(entry: Classifier, size: int) -> tuple[nn.Module, Blueprint]:
    name = str(entry.huggingface)
    if entry.options:
        raise UserError("options: a Hugging Face model brings its own configuration; remove this key")
    net = _pretrained(name)
    config = json.loads(net.config.to_json_string(use_diff=False))
    classes = [str(net.config.id2label[number]) for number in range(net.config.num_labels)]
    blueprint = Blueprint(
        ARCH, classes, size, size, (0.0,) * 3, (1.0,) * 3, pillow_filter="bilinear", origin={"config": config}
    )
    if not (entry.input_size and entry.mean and entry.std):
        blueprint = _like_processor(name, blueprint)
    if entry.input_size:
        blueprint = replace(blueprint, input_size=entry.input_size, crop=None)
    return net, replace(blueprint, mean=entry.mean or blueprint.mean, std=entry.std or blueprint.std)


def _pretrained(name: str) -> Any:
    try:
        net, loading = AutoModelForImageClassification.from_pretrained(
            name, trust_remote_code=False, output_loading_info=True, ignore_mismatched_sizes=True
        )
    except (OSError, ValueError, RuntimeError, SafetensorError) as error:
        raise UserError(
            f"huggingface: {name} cannot be loaded ({brief(error)}); name the hub id or the folder of an image "
            "classifier that needs no code of its own"
        ) from None
    # transformers only logs these, and fills the gaps with random weights.
    if problems := mismatch(*(sorted(loading[f"{kind}_keys"]) for kind in ("missing", "unexpected", "mismatched"))):
        raise UserError(
            f"huggingface: the weights of {name} do not fit its classifier ({problems}); name a trained one"
        )
    return net.float()


def _like_processor(name: str, plain: Blueprint) -> Blueprint:
    """Processors differ in ways that their settings do not show, so each reading is tried against the real one."""
    try:
        processor = AutoImageProcessor.from_pretrained(name, trust_remote_code=False)
    except (OSError, ValueError):
        raise UserError(f"huggingface: {name} has no image processor that can be loaded; {BY_HAND}") from None
    pixels = np.random.default_rng(0).integers(64, 192, (plain.size, plain.size, 3), dtype=np.uint8)
    image, tile = Image.fromarray(pixels), torch.tensor(pixels).permute(2, 0, 1)[None] / 255
    expected = processor(image, return_tensors="pt")["pixel_values"]
    side = expected.shape[-1]
    plain = replace(plain, input_size=side, **processor_normalisation(processor))
    for crop in _possible_crops(processor, image, side):
        for pillow_filter in FILTERS:
            blueprint = replace(plain, crop=crop, pillow_filter=pillow_filter)
            ours = TileClassifier(nn.Identity(), blueprint)
            found = ours.prepare(tile)
            if found.shape == expected.shape and ((found - expected) * ours.std).abs().max() <= LARGEST_DIFFERENCE:
                return blueprint
    raise UserError(f"huggingface: the processor of {name} does more than resize, crop and normalise; {BY_HAND}")


def processor_normalisation(processor: Any) -> dict[str, Any]:
    """Mean and deviation for pixels in [0, 1]."""
    if timm_config := getattr(processor, "data_config", None):
        return {"mean": tuple(timm_config["mean"]), "std": tuple(timm_config["std"])}
    white = 255 * (processor.rescale_factor if getattr(processor, "do_rescale", False) else 1)
    mean, std = (processor.image_mean, processor.image_std) if getattr(processor, "do_normalize", False) else (0, 1)
    return {key: tuple((np.broadcast_to(value, 3) / white).tolist()) for key, value in (("mean", mean), ("std", std))}


def _possible_crops(processor: Any, image: Image.Image, side: int) -> list[Crop | None]:
    resized = side
    if share := getattr(processor, "data_config", vars(processor)).get("crop_pct"):
        resized = int(side / share)
    elif getattr(processor, "do_center_crop", False):
        resized = processor(image, do_center_crop=False, return_tensors="pt")["pixel_values"].shape[-1]
    spare = resized - side
    # Libraries round an odd margin either way.
    return [None, *(Crop(resized=resized, margin=margin) for margin in (spare // 2, (spare + 1) // 2) if spare > 0)]
