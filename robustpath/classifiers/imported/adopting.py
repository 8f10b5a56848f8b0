"""A module that the caller holds in memory, as a classifier."""

from dataclasses import replace

import torch
from torch import Tensor, nn

from robustpath.classifiers.imported.probing import probed
from robustpath.classifiers.model import Blueprint, TileClassifier, copy_of
from robustpath.classifiers.trying import try_classifier
from robustpath.errors import UserError, brief, few

Channels = tuple[float, ...] | list[float] | Tensor | float | None


@torch.inference_mode(False)
def adopt(
    model: nn.Module,
    classes: list[str] | None,
    tiles: Tensor,
    *,
    mean: Channels = None,
    std: Channels = None,
    at_least: int = 2,
) -> TileClassifier:
    """A frozen float32 copy of `model`, on the CPU and in eval mode, that maps tiles in [0, 1] to one logit a class.

    `classes[i]` names output i; a single output is the score of the second class. A robustpath classifier with the same
    names is put in that order. With `classes=None` the result's `.classes` says what the model has: its own names, else
    "0", "1" and so on; of several outputs, the narrowest with `at_least` classes is then read.
    `tiles` is a small batch to try. They are not resized, and are normalised only with `mean` and `std`.
    """
    net = _private(model)
    if isinstance(net, TileClassifier):
        if mean is not None or std is not None:
            raise UserError("mean, std: a robustpath classifier normalises tiles by itself; leave them out")
        return _named(net, classes or net.classes, tiles)
    plain = Blueprint("adopted", [], tiles.shape[-1], 0, _channels("mean", mean, 0), _channels("std", std, 1))
    blueprint = probed(net, plain, tiles, len(classes) if classes else max(at_least, 2), exact=bool(classes))
    assert blueprint.reading
    names = classes or [str(number) for number in range(max(blueprint.reading["width"], 2))]
    return TileClassifier(net, replace(blueprint, classes=list(names))).eval()


def output_count(
    model: nn.Module, tiles: Tensor, mean: Channels = None, std: Channels = None, at_least: int = 2
) -> int:
    """How many classes `model` tells apart. The arguments are those of `adopt`."""
    return len(adopt(model, None, tiles, mean=mean, std=std, at_least=at_least).classes)


def _private(model: nn.Module) -> nn.Module:
    if not isinstance(model, nn.Module):
        raise UserError(f"model: give a torch.nn.Module, not a {type(model).__name__}")
    try:
        net = copy_of(_unwrapped(model))
    except Exception as error:
        raise UserError(f"model: it cannot be copied ({brief(error)}); remove that attribute from it") from error
    for parent in list(net.modules()):
        for name, child in list(parent.named_children()):
            if (inner := _unwrapped(child)) is not child:
                setattr(parent, name, inner)
    net.cpu().float().train(False)
    for parameter in net.parameters():
        parameter.detach_().grad = None
    return net


def _unwrapped(model: nn.Module) -> nn.Module:
    """Without the wrappers that only say how it runs."""
    if isinstance(model, nn.DataParallel | nn.parallel.DistributedDataParallel):
        return _unwrapped(model.module)
    compiled = model._modules.get("_orig_mod") if isinstance(model._modules, dict) else None
    return model if compiled is None else _unwrapped(compiled)


def _channels(name: str, given: Channels, default: float) -> tuple[float, ...]:
    values = torch.as_tensor(default if given is None else given, dtype=torch.float64).flatten()
    if len(values) not in (1, 3) or not values.isfinite().all() or (name == "std" and (values <= 0).any()):
        raise UserError(f"{name}: give one number for each of red, green and blue, for pixels in [0, 1]")
    return tuple(values.expand(3).tolist())


def _named(model: TileClassifier, classes: list[str], tiles: Tensor) -> TileClassifier:
    own = model.classes
    if sorted(own) == sorted(classes):
        model.put_in_order(classes)
    elif len(own) != len(classes) or any(old != new and new in own for old, new in zip(own, classes, strict=True)):
        raise UserError(
            f"classes: the model has {few(own, 12)}, but the tiles have {few(classes, 12)}; use the model's names"
        )
    model.blueprint = replace(model.blueprint, classes=list(classes))
    try_classifier(model, tiles, attacked=True)
    return model
