"""Putting a model on its device, in the memory layout that runs fastest."""

from typing import Any, TypeVar

import torch
from torch import Tensor, nn
from torch.nn import functional

from robustpath.runtime.compute import Compute

ModuleT = TypeVar("ModuleT", bound=nn.Module)


def placed(module: ModuleT, compute: Compute) -> ModuleT:
    module.to(compute.device)
    for layer in module.modules():
        if isinstance(layer, nn.Conv2d):
            layer.to(memory_format=torch.channels_last)
            if compute.bfloat16 and layer.stride == (2, 2) and layer.padding == (layer.kernel_size[0] // 2,) * 2:
                layer.register_forward_pre_hook(_widen_single_position)
    return module


def _widen_single_position(conv: Any, inputs: tuple[Tensor, ...]) -> Tensor | None:
    """oneDNN's bfloat16 weight gradient is garbage for a strided convolution on a 1 x 1 map.

    The zeros added here lie where the padding would, so the output is the same.
    """
    is_affected = conv.weight.requires_grad and conv.kernel_size[0] > 1 and inputs[0].shape[-2:] == (1, 1)
    return functional.pad(inputs[0], (0, 1, 0, 1)) if is_affected else None


def frozen(module: ModuleT, compute: Compute) -> ModuleT:
    return placed(module, compute).eval().requires_grad_(False)
