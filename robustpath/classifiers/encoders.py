"""A foundation model from timm or transformers, with a linear probe on its embedding."""

import json
from typing import Any

import torch
from PIL import Image
from torch import Tensor, nn

from robustpath.classifiers.messages import mismatch
from robustpath.classifiers.model import Blueprint, TileClassifier
from robustpath.classifiers.nets import offline_form
from robustpath.config.classifier import HUB, Classifier
from robustpath.errors import UserError, brief
from robustpath.runtime.hub import require_model

ARCH = "encoder"


class Probed(nn.Module):
    """`embedding` is `default`, the encoder's own pooling, or `class+mean`, as Virchow's authors advise."""

    def __init__(self, encoder: nn.Module, embedding: str, side: int, num_classes: int) -> None:
        super().__init__()
        self.encoder: Any = encoder.eval()
        self.embedding = embedding
        with torch.no_grad():
            self.head = nn.Linear(self.embed(torch.zeros(1, 3, side, side)).shape[1], num_classes)

    def embed(self, inputs: Tensor) -> Tensor:
        if hasattr(self.encoder, "forward_features"):
            tokens, others = self.encoder.forward_features(inputs), getattr(self.encoder, "num_prefix_tokens", 0)
            pooled = self.encoder.forward_head(tokens, pre_logits=True)
        else:
            output, first = self.encoder(pixel_values=inputs), getattr(self.encoder, "embeddings", None)
            tokens = output.last_hidden_state
            others = hasattr(first, "cls_token") + getattr(self.encoder.config, "num_register_tokens", 0)
            pooled = tokens[:, 0] if others else output.pooler_output.flatten(1)
        if self.embedding == "default":
            return pooled
        if not others:
            raise UserError("embedding: this encoder has no class token; remove this key")
        return torch.cat([tokens[:, 0], tokens[:, others:].mean(1)], 1)

    def forward(self, inputs: Tensor) -> Tensor:
        embedding = self.embed(inputs)
        with torch.autocast(inputs.device.type, enabled=False):  # a probe's weights are large and nearly cancel
            return self.head(embedding.to(self.head.weight.dtype))


def open_encoder(entry: Classifier, classes: list[str], size: int) -> TileClassifier:
    """With a probe that is not fitted yet. The whole tile is resized to the encoder's input, and nothing is cropped."""
    name = str(entry.encoder)
    try:
        encoder, origin, own = (_from_timm if name.startswith(HUB) else _from_transformers)(name, entry.options)
        side = entry.input_size or own["input_size"][-1]
        net = Probed(encoder, entry.embedding, side, len(classes))
    except UserError:
        raise
    except (AssertionError, AttributeError, OSError, RuntimeError, TypeError, ValueError) as error:
        advice = "check its `options` and `input_size` against the model's page"
        raise UserError(f"encoder: {name} cannot be used ({brief(error)}); {advice}") from None
    mean, std = tuple(entry.mean or own["mean"]), tuple(entry.std or own["std"])
    resizing = "bilinear" if own["interpolation"] == "bilinear" else "bicubic"
    origin |= {"embedding": entry.embedding}
    return TileClassifier(net, Blueprint(ARCH, classes, size, side, mean, std, pillow_filter=resizing, origin=origin))


def rebuild(blueprint: Blueprint) -> nn.Module:
    """With random weights, and without asking the hub."""
    origin = blueprint.origin or {}
    if "timm" in origin:
        encoder = _timm_model(origin["timm"], origin["options"], pretrained=False)
    else:
        from transformers import AutoModel

        from robustpath.classifiers.huggingface import config_from

        encoder = AutoModel.from_config(config_from(origin), trust_remote_code=False).float()
    return Probed(encoder, origin["embedding"], blueprint.input_size, len(blueprint.classes))


def _from_timm(name: str, options: dict[str, Any]) -> tuple[nn.Module, dict[str, Any], dict[str, Any]]:
    require_model(name.partition(":")[2].partition("@")[0], ["config.json"])
    encoder, (arch, arguments) = _timm_model(name, options, pretrained=True), offline_form(name, options)
    if sides := getattr(getattr(encoder, "patch_embed", None), "img_size", None):  # the hub's, not the architecture's
        arguments = arguments | {"img_size": list(sides)}
    return encoder, {"timm": arch, "options": arguments}, encoder.pretrained_cfg


def _timm_model(name: str, options: dict[str, Any], pretrained: bool) -> Any:
    import timm

    if isinstance(layer := options.get("mlp_layer"), str):
        options = options | {"mlp_layer": getattr(timm.layers, layer)}
    if isinstance(layer := options.get("act_layer"), str):
        options = options | {"act_layer": layer.lower()}
    return timm.create_model(name, pretrained=pretrained, **options | {"num_classes": 0})


def _from_transformers(name: str, options: dict[str, Any]) -> tuple[nn.Module, dict[str, Any], dict[str, Any]]:
    from transformers import AutoImageProcessor, AutoModel

    from robustpath.classifiers.huggingface import processor_normalisation

    if options:
        raise UserError("options: a transformers model brings its own configuration; remove this key")
    require_model(name, ["config.json", "preprocessor_config.json"])
    encoder, loading = AutoModel.from_pretrained(name, trust_remote_code=False, output_loading_info=True)
    # transformers only logs missing weights, and makes them up. No pooling layer is read where there is a class token.
    if problems := mismatch(sorted(key for key in loading["missing_keys"] if not key.startswith("pooler.")), [], []):
        raise UserError(f"encoder: {name} lacks weights ({problems}); for a timm model write hf-hub:{name}")
    if hasattr(encoder.config, "mask_ratio"):  # a masked autoencoder would hide most patches on every call
        encoder.config.mask_ratio = 0.0
    processor = AutoImageProcessor.from_pretrained(name, trust_remote_code=False)
    own = {
        "input_size": processor(Image.new("RGB", (256, 256)), return_tensors="pt")["pixel_values"].shape,
        "interpolation": "bilinear" if getattr(processor, "resample", None) == Image.Resampling.BILINEAR else "",
    }
    config = json.loads(encoder.config.to_json_string(use_diff=False))
    return encoder.float(), {"config": config}, own | processor_normalisation(processor)
