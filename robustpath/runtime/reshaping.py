"""The same convolutions in forms that a CPU runs faster. Its kernels waste most of their work on 2 x 2 maps."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

SMALL_MAP = 4  # positions


def faster_form(conv: nn.Conv2d, inputs: Tensor, output: Tensor) -> nn.Module:
    """Chosen by the maps that the convolution was seen to read and write."""
    if conv.groups > 1 or conv.padding_mode != "zeros" or conv.dilation != (1, 1) or isinstance(conv.padding, str):
        return conv
    if conv.kernel_size == (1, 1) and conv.padding == (0, 0) and output[0, 0].numel() <= SMALL_MAP:
        return _Pointwise(conv)
    if inputs[0, 0].numel() <= SMALL_MAP:
        return _Dense(conv, inputs.shape[1:], output.shape[1:])
    if (conv.in_channels, conv.kernel_size, conv.stride, conv.padding) == (3, (7, 7), (2, 2), (3, 3)):
        return _Stem(conv)
    return conv


def _holding(layer: Any, weight: Tensor, bias: Tensor | None) -> Any:
    layer.weight = nn.Parameter(weight.contiguous(), requires_grad=False)
    layer.bias = None if bias is None else nn.Parameter(bias.contiguous(), requires_grad=False)
    return layer


class _Pointwise(nn.Module):
    def __init__(self, conv: nn.Conv2d) -> None:
        super().__init__()
        self.stride = conv.stride
        self.linear = _holding(nn.Linear(1, 1, device="meta"), conv.weight.flatten(1), conv.bias)

    def forward(self, maps: Tensor) -> Tensor:
        positions = maps[..., :: self.stride[0], :: self.stride[1]].permute(0, 2, 3, 1).contiguous()
        return self.linear(positions).permute(0, 3, 1, 2)


class _Dense(nn.Module):
    """One matrix from all input positions to all output positions, without the taps that fall on padding."""

    def __init__(self, conv: Any, inputs: torch.Size, output: torch.Size) -> None:
        super().__init__()
        self.shape = (*output[1:], output[0])
        # Which tap links which pair of positions, found by unfolding a one-hot map for each input position.
        one_hot = torch.eye(inputs[1:].numel()).view(-1, 1, *inputs[1:])
        links = functional.unfold(one_hot, conv.kernel_size, padding=conv.padding, stride=conv.stride)
        matrix = torch.einsum("oct,itp->poic", conv.weight.flatten(2), links).reshape(output.numel(), inputs.numel())
        bias = None if conv.bias is None else conv.bias.repeat(output[1:].numel())
        self.linear = _holding(nn.Linear(1, 1, device="meta"), matrix, bias)

    def forward(self, maps: Tensor) -> Tensor:
        return self.linear(maps.permute(0, 2, 3, 1).flatten(1)).view(-1, *self.shape).permute(0, 3, 1, 2)


class _Stem(nn.Module):
    """ResNet's first layer on 2 x 2 cells: its input gradient then fills 12 vector lanes instead of 3."""

    def __init__(self, conv: nn.Conv2d) -> None:
        super().__init__()
        weight = functional.pixel_unshuffle(functional.pad(conv.weight, (0, 1, 0, 1)), 2)
        self.conv = _holding(nn.Conv2d(12, conv.out_channels, 4, device="meta"), weight, conv.bias)

    def forward(self, tiles: Tensor) -> Tensor:
        height, width = tiles.shape[-2:]
        return self.conv(functional.pixel_unshuffle(functional.pad(tiles, (3, 3 + width % 2, 3, 3 + height % 2)), 2))
