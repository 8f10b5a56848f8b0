from dataclasses import replace

import pytest
import torch
from torch import nn

from robustpath.classifiers import create
from robustpath.runtime.placing import placed
from robustpath.runtime.speed import FastClassifier


def with_statistics(model):
    for layer in model.modules():
        if isinstance(layer, nn.BatchNorm2d):
            for tensor in (layer.running_mean, layer.running_var, layer.weight, layer.bias):
                nn.init.uniform_(tensor, 0.3, 1)
    return model.eval()


def gradient(model, tiles):
    tiles = tiles.clone().requires_grad_()
    return torch.autograd.grad(model(tiles)[:, 0].sum(), tiles)[0]


@pytest.mark.parametrize("arch", ["resnet18", "dct_tiny", "wasa_tiny"])
@pytest.mark.parametrize("size", [32, 27])
def test_a_fast_copy_gives_the_same_logits_and_gradients(cpu, arch, size):
    model, tiles = with_statistics(create(arch, 3, size)), torch.rand(2, 3, size, size)
    before = {name: tensor.clone() for name, tensor in model.state_dict().items()}
    fast, expected = FastClassifier(model, size, cpu), gradient(model, tiles)
    torch.testing.assert_close(fast(tiles), model(tiles), atol=1e-3, rtol=1e-3)
    assert torch.cosine_similarity(gradient(fast, tiles).flatten(), expected.flatten(), 0, 0) > 0.999
    rough = gradient(FastClassifier(model, size, replace(cpu, bfloat16=True)), tiles)
    assert rough.is_contiguous() and torch.cosine_similarity(rough.flatten(), expected.flatten(), 0, 0) > 0.8
    torch.testing.assert_close(model.state_dict(), before, atol=0, rtol=0)


def test_batch_norm_is_folded_away(cpu):
    fast = FastClassifier(with_statistics(create("resnet18", 3, 32)), 32, cpu)
    assert not any(isinstance(layer, nn.BatchNorm2d) for layer in fast.modules())


def test_a_norm_is_kept_where_folding_would_change_the_result(cpu):
    class Shortcut(nn.Module):
        def __init__(self):
            super().__init__()
            self.conv, self.norm = nn.Conv2d(3, 4, 3), nn.BatchNorm2d(4)

        def forward(self, tiles):
            maps = self.conv(tiles)
            return (self.norm(maps) + maps).mean((2, 3))

    model, tiles = with_statistics(Shortcut()), torch.rand(2, 3, 8, 8)
    torch.testing.assert_close(FastClassifier(model, 8, cpu)(tiles), model(tiles))


@pytest.mark.parametrize("kernel", [1, 3, 7])
def test_bfloat16_weight_gradients_are_right_on_a_single_position(cpu, kernel):
    conv, maps, compute = nn.Conv2d(8, 8, kernel, 2, kernel // 2), torch.randn(24, 8, 1, 1), replace(cpu, bfloat16=True)
    (expected,) = torch.autograd.grad(conv(maps).square().sum(), conv.weight)
    with compute.autocast():
        (found,) = torch.autograd.grad(placed(conv, compute)(maps).float().square().sum(), conv.weight)
    assert (found - expected).norm() < 0.02 * expected.norm()
