"""The wrapper that makes any network a module from tiles in [0, 1] to logits."""

from contextlib import ExitStack
from dataclasses import dataclass, field
from importlib import import_module
from typing import Any, TypedDict

import torch
from torch import Tensor, nn
from torch.nn import functional

from robustpath.config.classifier import FAMILIES
from robustpath.errors import UserError

IMAGENET_MEAN = (0.485, 0.456, 0.406)
IMAGENET_STD = (0.229, 0.224, 0.225)


class Crop(TypedDict):
    """Resize to `resized`, then keep `input_size` pixels from `margin` on."""

    resized: int
    margin: int


@dataclass(frozen=True)
class Blueprint:
    """All that is needed, beside the weights, to build a classifier again."""

    arch: str
    classes: list[str]
    size: int
    input_size: int
    mean: tuple[float, ...]
    std: tuple[float, ...]
    options: dict[str, Any] = field(default_factory=dict)
    # The rest is for the user's own models.
    pillow_filter: str | None = None
    """Resize as Pillow does with this filter, rounding included."""
    crop: Crop | None = None
    outputs: list[int] | None = None
    """For each class, its place among the network's outputs."""
    channels_last: bool = True
    origin: dict[str, Any] | None = None
    """What builds an `arch` of "huggingface" or "factory"."""


class TileClassifier(nn.Module):
    """Resizing and normalising happen in here, so that an attack's budget always means pixels."""

    mean: Tensor
    std: Tensor

    def __init__(self, net: nn.Module, blueprint: Blueprint) -> None:
        super().__init__()
        self.net: Any = net
        self.blueprint = blueprint
        self.register_buffer("mean", torch.tensor(blueprint.mean).view(1, 3, 1, 1), persistent=False)
        self.register_buffer("std", torch.tensor(blueprint.std).view(1, 3, 1, 1), persistent=False)
        if not blueprint.channels_last:
            # Callers may still make the weights channels-last, and the maps would follow them.
            for layer in net.modules():
                if isinstance(layer, nn.Conv2d):
                    layer.register_forward_hook(_contiguous_output)

    @property
    def classes(self) -> list[str]:
        return self.blueprint.classes

    def prepare(self, tiles: Tensor) -> Tensor:
        plan = self.blueprint
        side = plan.crop["resized"] if plan.crop else plan.input_size
        if tiles.shape[-2:] != (side, side):
            if plan.pillow_filter:
                tiles = _resize_like_pillow(tiles.float(), side, plan.pillow_filter)
            else:
                tiles = functional.interpolate(tiles.float(), (side, side), mode="bilinear", antialias=True)
        if plan.crop:
            kept = slice(plan.crop["margin"], plan.crop["margin"] + plan.input_size)
            tiles = tiles[..., kept, kept]
        layout = torch.channels_last if plan.channels_last else torch.contiguous_format
        return ((tiles - self.mean) / self.std).contiguous(memory_format=layout)

    def forward(self, tiles: Tensor) -> Tensor:
        output = self.net(self.prepare(tiles))
        logits = getattr(output, "logits", output)
        return logits[:, self.blueprint.outputs] if self.blueprint.outputs else logits

    def features(self, tiles: Tensor) -> Tensor:
        """The pooled vector that the last layer reads; the logits, for a network without a linear layer."""
        if hasattr(self.net, "forward_head"):
            return self.net.forward_head(self.net.forward_features(self.prepare(tiles)), pre_logits=True)
        last: dict[str, Tensor] = {}
        with ExitStack() as hooks:
            for layer in self.net.modules():
                if isinstance(layer, nn.Linear):
                    hooks.enter_context(layer.register_forward_pre_hook(lambda _, inputs: last.update(read=inputs[0])))
            logits = self(tiles)
        return last.get("read", logits).flatten(1)


def _resize_like_pillow(tiles: Tensor, side: int, mode: str) -> Tensor:
    """Rounds to 8 bits after each axis, which moves logits noticeably. The gradient passes through the rounding."""
    levels = tiles * 255
    for shape in ((tiles.shape[-2], side), (side, side)):
        exact = functional.interpolate(levels, shape, mode=mode, antialias=True)
        rounded = (exact.detach() + 0.5001).floor()  # halves go up, also those that float32 leaves just short
        levels = rounded.clamp(0, 255) + (exact - exact.detach())
    return levels / 255


def _contiguous_output(layer: nn.Module, inputs: Any, output: Tensor) -> Tensor:
    return output.contiguous()


def build_net(arch: str, num_classes: int, size: int, options: dict[str, Any], pretrained: bool = False) -> nn.Module:
    if arch in FAMILIES:
        # By name, so that a stage depends only on the architectures that it uses.
        return import_module(f"robustpath.classifiers.{FAMILIES[arch]}").build(arch, num_classes, size, **options)
    import timm

    if not timm.is_model(arch):
        raise UserError(f"no architecture is called '{arch}'; use {', '.join(FAMILIES)} or a timm name like resnet50")
    defaults = timm.get_pretrained_cfg(arch)
    if defaults and defaults.fixed_input_size:
        options = {"img_size": size, **options}
    try:
        return timm.create_model(arch, pretrained=pretrained, num_classes=num_classes, **options)
    except TypeError as error:
        raise UserError(f"{arch} does not take these options ({error}); remove or rename them") from None


def create(
    arch: str,
    num_classes: int,
    size: int,
    *,
    classes: list[str] | None = None,
    input_size: int | None = None,
    mean: tuple[float, ...] | None = None,
    std: tuple[float, ...] | None = None,
    pretrained: bool = False,
    **options: Any,
) -> TileClassifier:
    """An untrained classifier for tiles of side `size`. `options` go to the architecture."""
    net = build_net(arch, num_classes, input_size or size, options, pretrained)
    own = {"mean": (0.0,) * 3, "std": (1.0,) * 3} if arch == "histogram" else getattr(net, "pretrained_cfg", {})
    blueprint = Blueprint(
        arch=arch,
        classes=classes or [str(number) for number in range(num_classes)],
        size=size,
        input_size=input_size or size,
        mean=tuple(mean or own.get("mean", IMAGENET_MEAN)),
        std=tuple(std or own.get("std", IMAGENET_STD)),
        options=options,
    )
    return TileClassifier(net, blueprint)
