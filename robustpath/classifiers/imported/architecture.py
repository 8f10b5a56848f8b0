"""The network that a checkpoint's `arch` means. Its weights say which library, how many outputs and what input size."""

import warnings
from collections.abc import Iterator

from torch import nn

from robustpath.classifiers.imported.checkpoint import Checkpoint
from robustpath.classifiers.model import Blueprint, normalisation
from robustpath.classifiers.nets import TORCHVISION, WITH_INPUT_TRANSFORM, build_net, offline_form, whole_patches
from robustpath.config.classifier import FAMILIES, Classifier
from robustpath.errors import UserError

USUAL_SIDE = 224


def from_arch(entry: Classifier, size: int) -> tuple[nn.Module, Blueprint]:
    """The first network that the weights fit, with them loaded, for tiles of side `size`."""
    checkpoint, count = Checkpoint(entry), len(entry.classes or ())
    widths, side = [count, 1] if count == 2 else [count], entry.input_size or size
    misfits: list[tuple[int, UserError]] = []
    for arch in _meanings(entry, checkpoint):
        sides = [side]
        for tried, width in ((tried, width) for tried in sides for width in widths):
            try:
                net = build_net(arch, width, tried, entry.options)
            except UserError as error:
                misfits.append((-1, error))
                sides += [] if entry.input_size or USUAL_SIDE in sides else [USUAL_SIDE]
                continue
            if not (misfit := checkpoint.misfit(net)):
                checkpoint.load_into(net)
                return net, _blueprint(entry, arch, net, size, tried)
            misfits.append((checkpoint.shared_names(net), misfit))
            if not entry.input_size and _has_one_size(net):
                own = getattr(net, "pretrained_cfg", {}).get("input_size", [USUAL_SIDE])[-1]
                others = (whole_patches(net, side), own, USUAL_SIDE)
                sides += [other for other in dict.fromkeys(others) if other not in sides]
    raise max(misfits, key=lambda misfit: misfit[0])[1]


def _has_one_size(net: nn.Module) -> bool:
    return hasattr(net, "image_size") or getattr(net, "pretrained_cfg", {}).get("fixed_input_size", False)


def _meanings(entry: Classifier, checkpoint: Checkpoint) -> Iterator[str]:
    arch = str(entry.arch)
    name = arch.removeprefix(TORCHVISION)
    is_timms = arch == name and "global_pool" in checkpoint.layer_names and name != "googlenet"
    if name in WITH_INPUT_TRANSFORM and not is_timms:
        if "transform_input" not in entry.options:
            timms = "; for timm's, write arch: inception_v3.tv_in1k" if arch == "inception_v3" else ""
            raise UserError(
                f"options: a checkpoint does not say whether torchvision's {name} transforms its input; set "
                f"transform_input: true if training began from pretrained weights, else false{timms}"
            )
        yield TORCHVISION + name
        return
    yield arch
    if arch not in FAMILIES:
        from torchvision import models

        if arch in models.list_models(models):
            yield TORCHVISION + arch


def _blueprint(entry: Classifier, arch: str, net: nn.Module, size: int, side: int) -> Blueprint:
    if arch not in FAMILIES and not entry.input_size and whole_patches(net, side) != side:
        warnings.warn(
            f"{arch} drops the edge of a {side} px tile that fills no patch, as it did if it was trained at that size; "
            "if it was not, set `input_size`",
            stacklevel=1,
        )
    arch, options = offline_form(arch, entry.options)
    mean, std = normalisation(net, entry.mean, entry.std)
    return Blueprint(arch, [], size, side, mean, std, options, pillow_filter="bilinear")
