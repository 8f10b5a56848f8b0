"""Frozen copies of a model that give input gradients quickly. Scores never come from these."""

import copy
from contextlib import suppress
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.utils.fusion import fuse_conv_bn_weights

from robustpath.runtime.compute import Compute
from robustpath.runtime.placing import ModuleT, frozen
from robustpath.runtime.reshaping import faster_form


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
    """A classifier with folded batch norm, under autocast, for tiles of one size. It takes and returns float32."""

    def __init__(self, classifier: nn.Module, size: int | tuple[int, ...], compute: Compute) -> None:
        super().__init__()
        self.compute = compute
        shape = (size, size) if isinstance(size, int) else size
        probe = torch.rand(2, 3, *shape, generator=torch.Generator().manual_seed(0)).to(compute.device)
        self.classifier: Any = lowered(_streamlined(frozen(copy.deepcopy(classifier), compute), probe), compute)
        self.eval()

    def forward(self, tiles: Tensor) -> Tensor:
        with self.compute.autocast():
            # The round trip through a flat shape makes the gradient contiguous, as AutoAttack needs.
            return self.classifier(tiles.flatten(1).view(tiles.shape)).float()

    def features(self, tiles: Tensor) -> Tensor:
        with self.compute.autocast():
            return self.classifier.features(tiles).float()


@torch.no_grad()
def _streamlined(model: nn.Module, probe: Tensor) -> nn.Module:
    """A copy with each batch norm folded into the convolution that feeds it, unless that changes the output."""
    copied = copy.deepcopy(model)
    names = {layer: name for name, layer in copied.named_modules()}
    calls = _calls(copied, probe)
    producers = {id(output): conv for conv, (_, output) in calls.items() if type(conv) is nn.Conv2d}
    for norm, (inputs, _) in calls.items():
        is_plain = type(norm) is nn.BatchNorm2d and norm.track_running_stats
        if is_plain and (conv := producers.get(id(inputs))):
            conv.weight, conv.bias = fuse_conv_bn_weights(
                conv.weight, conv.bias, norm.running_mean, norm.running_var, norm.eps, norm.weight, norm.bias
            )
            copied.set_submodule(names[norm], nn.Identity())
    if probe.is_cpu:
        for conv in producers.values():
            copied.set_submodule(names[conv], faster_form(conv, *calls[conv]))
    # A user's model may use a convolution's output before the norm too, call a layer twice, or read its weights.
    expected = model(probe)
    with suppress(AttributeError, RuntimeError, TypeError):
        if (copied(probe) - expected).abs().max() <= 1e-4 * expected.abs().max():
            return copied
    return model


def _calls(model: nn.Module, probe: Tensor) -> dict[Any, tuple[Tensor, Tensor]]:
    """Each convolution's and norm's input and output. Watching a pass also works where tracing does not."""
    calls = {}

    def watch(layer: nn.Module, inputs: tuple[Tensor, ...], output: Tensor) -> None:
        if isinstance(layer, nn.Conv2d | nn.BatchNorm2d) and inputs:
            calls[layer] = (inputs[0], output)

    with nn.modules.module.register_module_forward_hook(watch):
        model(probe)
    return calls
