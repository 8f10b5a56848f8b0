"""From an entry that names the user's model to a classifier in the data's class order."""

from dataclasses import replace
from importlib import import_module
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from robustpath.classifiers.imported import factory
from robustpath.classifiers.imported.checkpoint import load_checkpoint
from robustpath.classifiers.imported.messages import brief
from robustpath.classifiers.model import IMAGENET_MEAN, IMAGENET_STD, Blueprint, TileClassifier, create
from robustpath.classifiers.own_files import files_read
from robustpath.classifiers.storage import load_classifier, read_blueprint
from robustpath.config.classifier import Classifier
from robustpath.errors import UserError, few


def import_classifier(entry: Classifier, classes: list[str], size: int) -> TileClassifier:
    """The model in eval mode, for tiles of side `size`, with one logit for each of `classes`, in that order."""
    files_read(entry)
    if entry.checkpoint and Path(entry.checkpoint).is_dir():
        net, blueprint = _from_folder(entry, size)
    elif entry.huggingface:
        net, blueprint = import_module("robustpath.classifiers.imported.huggingface").load(entry, size)
    else:
        net, blueprint = _from_factory(entry, size) if entry.factory else _from_arch(entry, size)
        if entry.checkpoint:
            load_checkpoint(net, Path(entry.checkpoint))
    names = list(entry.classes or blueprint.classes)
    order = _positions(classes, names)
    blueprint = _checked(net.eval(), blueprint, len(names))
    outputs = [blueprint.outputs[position] for position in order] if blueprint.outputs else order
    return TileClassifier(net, replace(blueprint, classes=list(classes), outputs=outputs)).eval()


def _from_arch(entry: Classifier, size: int) -> tuple[nn.Module, Blueprint]:
    arguments: dict[str, Any] = entry.model_dump(include={"input_size", "mean", "std"}) | entry.options
    model = create(str(entry.arch), len(entry.classes or ()), size, **arguments)
    return model.net, replace(model.blueprint, pillow_filter="bilinear")


def _from_factory(entry: Classifier, size: int) -> tuple[nn.Module, Blueprint]:
    origin = factory.describe(str(entry.factory))
    net = factory.build(origin, entry.options)
    own = getattr(net, "pretrained_cfg", {})
    mean, std = entry.mean or own.get("mean", IMAGENET_MEAN), entry.std or own.get("std", IMAGENET_STD)
    side = entry.input_size or size
    return net, Blueprint("factory", [], size, side, mean, std, entry.options, pillow_filter="bilinear", origin=origin)


def _from_folder(entry: Classifier, size: int) -> tuple[nn.Module, Blueprint]:
    folder = Path(str(entry.checkpoint))
    blueprint = read_blueprint(folder)
    if blueprint.arch == "factory":
        raise UserError(
            f"checkpoint: {folder} holds Python code; give your own `factory`, with the folder's weights file"
        )
    for key in ("arch", "factory", "options", "input_size", "mean", "std"):
        if (given := getattr(entry, key)) and given != getattr(blueprint, key, None):
            raise UserError(f"{key}: the classifier in {folder} describes itself; remove this key")
    return load_classifier(folder).net, replace(blueprint, size=size)


def _positions(classes: list[str], names: list[str]) -> list[int]:
    """Where each of the data's classes lies among the model's outputs."""
    if repeated := sorted({name for name in names if names.count(name) > 1}):
        raise UserError(f"classes: {few(repeated)} names more than one output; list each class once")
    if set(names) != set(classes):
        raise UserError(
            f"classes: the model has {few(names, 12)}, but the data has {few(classes, 12)}; "
            "set `classes` to the data's names, in the order of the model's outputs"
        )
    return [names.index(name) for name in classes]


def _checked(net: nn.Module, blueprint: Blueprint, count: int) -> Blueprint:
    """Tries the model, and refuses one that attacks would flatter."""
    try:
        logits, has_gradient = _probe(net, blueprint)
    except Exception as error:
        if blueprint.channels_last:  # `x.view(len(x), -1)` fails on channels-last maps
            return _checked(net, replace(blueprint, channels_last=False), count)
        side = blueprint.input_size
        raise UserError(
            f"the model does not turn {side} px tiles into logits with a gradient ({brief(error)}); "
            "check `input_size`, and that it returns one tensor"
        ) from error
    if logits.shape != (2, count):
        hint = "return torch.cat([0 * z, z], 1) from a `factory`" if logits.numel() == 2 else "list one class an output"
        raise UserError(
            f"classes: {count} are listed, but two tiles give outputs of shape {list(logits.shape)}; {hint}"
        )
    if not logits.isfinite().all():
        raise UserError("the model's outputs are not finite; check that its training did not diverge")
    if not has_gradient:
        raise UserError("the model gives no gradient, so attacks would flatter it; use one without no_grad or detach")
    if (logits >= 0).all() and torch.allclose(logits.sum(dim=1), torch.ones(2)):
        raise UserError("the model returns probabilities, which weakens attacks; remove its last softmax")
    return blueprint


def _probe(net: nn.Module, blueprint: Blueprint) -> tuple[Tensor, bool]:
    tiles = torch.rand(2, 3, blueprint.size, blueprint.size, generator=torch.Generator().manual_seed(0))
    with torch.enable_grad():
        logits = TileClassifier(net, replace(blueprint, outputs=None))(tiles.requires_grad_())
        reached = logits.requires_grad and torch.autograd.grad(logits.sum(), tiles, allow_unused=True)[0] is not None
    return logits.detach(), reached
