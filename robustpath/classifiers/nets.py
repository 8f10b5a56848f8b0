"""Building a bare network by name: one of ours, timm's or torchvision's."""

from typing import Any

from torch import nn

from robustpath.config.classifier import FAMILIES, HUB
from robustpath.errors import UserError, brief

TORCHVISION = "torchvision:"
# Torchvision turns their input transform on with pretrained weights and off without, and a checkpoint does not say.
WITH_INPUT_TRANSFORM = ("inception_v3", "googlenet")


def build_net(arch: str, num_classes: int, size: int, options: dict[str, Any], pretrained: bool = False) -> nn.Module:
    """The network `arch` for inputs of side `size`, with random weights unless `pretrained`."""
    if arch in FAMILIES:
        return _ours(arch, num_classes, size, options)
    try:
        if arch.startswith(TORCHVISION):
            return _torchvision(arch.removeprefix(TORCHVISION), num_classes, size, options)
        return _timm(arch, num_classes, size, options, pretrained)
    except UserError:
        raise
    except TypeError as error:
        raise UserError(f"{arch} does not take these options ({error}); remove or rename them") from None
    except (AssertionError, ArithmeticError, LookupError, RuntimeError, ValueError) as error:
        raise UserError(
            f"{arch} cannot be built for {size} px tiles ({brief(error)}); check `input_size` and `options`"
        ) from error


def _ours(arch: str, num_classes: int, size: int, options: dict[str, Any]) -> nn.Module:
    from robustpath.classifiers import dct, histogram, wasa

    family: Any = {"wasa": wasa, "dct": dct, "histogram": histogram}[FAMILIES[arch]]
    return family.build(arch, num_classes, size, **options)


def _timm(arch: str, num_classes: int, size: int, options: dict[str, Any], pretrained: bool) -> nn.Module:
    import timm

    name = offline_form(arch, options)[0]
    if not timm.is_model(name):
        raise UserError(f"no architecture is called '{arch}'; use {', '.join(FAMILIES)} or a timm name like resnet50")
    defaults = timm.get_pretrained_cfg(name)
    if defaults and defaults.fixed_input_size:
        options = {"img_size": size, **options}
    if (stage := options.get("cut_after")) is not None:
        from robustpath.classifiers.cut import CutBackbone

        others = {key: value for key, value in options.items() if key != "cut_after"}
        return CutBackbone(arch, stage, num_classes, pretrained=pretrained, **others)
    return timm.create_model(arch, pretrained=pretrained, num_classes=num_classes, **options)


def offline_form(arch: str, options: dict[str, Any]) -> tuple[str, dict[str, Any]]:
    """The name and options that build the same network without asking the hub."""
    if not arch.startswith(HUB):
        return arch, options
    from timm.models import load_model_config_from_hf

    try:
        _, name, arguments = load_model_config_from_hf(arch.partition(":")[2])
    except (OSError, ValueError, LookupError) as error:
        raise UserError(f"arch: {arch} is no timm model that can be fetched ({brief(error)}); check its name") from None
    return name, {key: value for key, value in arguments.items() if key not in ("num_classes", "img_size")} | options


def _torchvision(name: str, num_classes: int, size: int, options: dict[str, Any]) -> nn.Module:
    from torchvision import models

    if name not in models.list_models(models):
        raise UserError(f"torchvision has no classifier called '{name}'; use a name like resnet50 or mobilenet_v2")
    if name in WITH_INPUT_TRANSFORM:
        options = options | {"aux_logits": False, "init_weights": False}  # only training runs the auxiliary heads
    if name.startswith("vit_"):
        options = {"image_size": size, **options}
    return models.get_model(name, weights=None, num_classes=num_classes, **options)


def whole_patches(net: nn.Module, side: int) -> int:
    """The smallest side from `side` up of which `net` drops nothing when it cuts its input into patches."""
    embedding: Any = getattr(net, "patch_embed", None)
    first = next((layer for layer in net.modules() if isinstance(layer, nn.Conv2d)), None)
    if hasattr(embedding, "feat_ratio"):  # also right behind a convolutional stem
        patch = stride = embedding.feat_ratio()
    elif first and (first.kernel_size == first.stride or first.stride[0] >= 4) and not any(first.padding):
        patch, stride = first.kernel_size[0], first.stride[0]
    else:
        return side
    return max(patch, side + (patch - side) % stride)
