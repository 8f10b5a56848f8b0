"""The wrapper that makes any network a module from tiles in [0, 1] to logits."""

import copy
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from typing import Any, Self, TypedDict

import torch
from torch import Tensor, nn
from torch.nn import functional

from robustpath.classifiers.nets import build_net, offline_form, whole_patches
from robustpath.classifiers.outputs import Reading, read_logits, tensors_in
from robustpath.config.classifier import FAMILIES
from robustpath.runtime.placing import ModuleT

IMAGENET_MEAN = (0.485, 0.456, 0.406)
IMAGENET_STD = (0.229, 0.224, 0.225)
Channels = tuple[float, ...]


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
    """0 leaves tiles as they are."""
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
    reading: Reading | None = None
    """How the network's output becomes logits. Without one it is logits already."""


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

    def put_in_order(self, classes: list[str]) -> None:
        """From now on, logits come in the order of `classes`, which are this classifier's own."""
        places = dict(zip(self.classes, self.blueprint.outputs or range(len(classes)), strict=True))
        self.blueprint = replace(self.blueprint, classes=list(classes), outputs=[places[name] for name in classes])

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        copied = memo[id(self)] = type(self).__new__(type(self))
        memo.update(_computed_tensors(self) | memo)
        copied.__setstate__(copy.deepcopy(self.__getstate__(), memo))
        return copied

    def prepare(self, tiles: Tensor) -> Tensor:
        plan = self.blueprint
        side = plan.crop["resized"] if plan.crop else plan.input_size
        if side and tiles.shape[-2:] != (side, side):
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
        if self.blueprint.reading:
            logits = read_logits(self.net, self.prepare(tiles), self.blueprint.reading)
        else:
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


def copy_of(net: ModuleT) -> ModuleT:
    """A deep copy, also of a network that keeps computed tensors, as weight norm and cached feature maps do."""
    return copy.deepcopy(net, _computed_tensors(net))


def _computed_tensors(net: nn.Module) -> dict[int, Any]:
    kept = (tensor for layer in net.modules() for _, tensor in tensors_in(vars(layer)))
    return {id(tensor): tensor.detach().clone() for tensor in kept if not tensor.is_leaf}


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
    """An untrained classifier for tiles of side `size`. `options` go to the architecture.

    For a network that cuts its input into patches, the input size is rounded up so that it sees the whole tile.
    """
    side = input_size or size
    net = build_net(arch, num_classes, side, options, pretrained)
    if arch not in FAMILIES and (whole := whole_patches(net, side)) != side:
        side, options = whole, options | ({"img_size": whole} if options.get("img_size") == side else {})
        net = build_net(arch, num_classes, side, options, pretrained)
    if arch == "histogram":
        mean, std = mean or (0.0,) * 3, std or (1.0,) * 3
    arch, options = offline_form(arch, options)
    classes = classes or [str(number) for number in range(num_classes)]
    return TileClassifier(net, Blueprint(arch, classes, size, side, *normalisation(net, mean, std), options))


def normalisation(net: nn.Module, mean: Channels | None, std: Channels | None) -> tuple[Channels, Channels]:
    """The given mean and deviation, else the network's own, else ImageNet's."""
    own = getattr(net, "pretrained_cfg", {})
    return tuple(mean or own.get("mean", IMAGENET_MEAN)), tuple(std or own.get("std", IMAGENET_STD))
