"""Frozen copies of a model that give input gradients quickly. Scores never come from these."""

import copy
from typing import Any, TypeVar

import torch
from torch import Tensor, nn
from torch.nn.utils.fusion import fuse_conv_bn_weights

from robustpath.runtime.compute import Compute

ModuleT = TypeVar("ModuleT", bound=nn.Module)


def placed(module: ModuleT, compute: Compute) -> ModuleT:
    module.to(compute.device)
    for layer in module.modules():
        if isinstance(layer, nn.Conv2d):
            layer.to(memory_format=torch.channels_last)  # type: ignore[call-overload]
    return module


def frozen(module: ModuleT, compute: Compute) -> ModuleT:
    return placed(module, compute).eval().requires_grad_(False)


def lowered(module: ModuleT, compute: Compute) -> ModuleT:
    """A frozen copy whose large weights are already in the precision that autocast would convert them to."""
    if not compute.bfloat16:
        return frozen(module, compute)
    module = frozen(copy.deepcopy(module), compute)
    for layer in module.modules():
        if isinstance(layer, nn.Conv2d | nn.Linear):
            layer.bfloat16()
    return module


class FastClassifier(nn.Module):
    """A classifier with folded batch norm, under autocast. It takes and returns float32."""

    def __init__(self, classifier: nn.Module, size: int, compute: Compute) -> None:
        super().__init__()
        self.compute = compute
        probe = torch.rand(2, 3, size, size, generator=torch.Generator().manual_seed(0)).to(compute.device)
        self.classifier: Any = lowered(_folded(frozen(copy.deepcopy(classifier), compute), probe), compute)
        self.eval()

    def forward(self, tiles: Tensor) -> Tensor:
        with self.compute.autocast():
            # The round trip through a flat shape makes the gradient contiguous, as AutoAttack needs.
            return self.classifier(tiles.flatten(1).view(tiles.shape)).float()

    def features(self, tiles: Tensor) -> Tensor:
        with self.compute.autocast():
            return self.classifier.features(tiles).float()


@torch.no_grad()
def _folded(model: nn.Module, probe: Tensor) -> nn.Module:
    """Folds each batch norm into the convolution that feeds it, unless that changes the output."""
    folded = copy.deepcopy(model)
    for conv, name in _conv_norm_pairs(folded, probe):
        norm: Any = folded.get_submodule(name)
        conv.weight, conv.bias = fuse_conv_bn_weights(
            conv.weight, conv.bias, norm.running_mean, norm.running_var, norm.eps, norm.weight, norm.bias
        )
        folded.set_submodule(name, nn.Identity())
    # A convolution whose output is also used before the norm cannot be folded.
    expected = model(probe)
    return folded if (folded(probe) - expected).abs().max() <= 1e-4 * expected.abs().max() else model


def _conv_norm_pairs(model: nn.Module, probe: Tensor) -> list[tuple[nn.Conv2d, str]]:
    """Found by watching a forward pass, which also works for models that cannot be traced."""
    outputs: dict[int, tuple[nn.Conv2d, Tensor]] = {}
    pairs: dict[str, nn.Conv2d] = {}
    norms = {layer: name for name, layer in model.named_modules() if type(layer) is nn.BatchNorm2d}

    def watch(layer: Any, inputs: tuple[Tensor, ...], output: Tensor) -> None:
        if type(layer) is nn.Conv2d:
            outputs[id(output)] = (layer, output)  # held, so that its id is not used again
        elif layer in norms and layer.track_running_stats and id(inputs[0]) in outputs:
            pairs[norms[layer]] = outputs[id(inputs[0])][0]

    with nn.modules.module.register_module_forward_hook(watch):
        model(probe)
    return [(conv, name) for name, conv in pairs.items()]
