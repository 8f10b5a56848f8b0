"""The baselines that need no training."""

import math

import torch
from torch import Tensor
from torch.nn import functional

from robustpath.defences.base import Defence, straight_through
from robustpath.imaging.batches import to_batch, to_pixels
from robustpath.imaging.recoding import jpeg
from robustpath.runtime.seeds import Randomness


class Jpeg(Defence):
    def __init__(self, quality: int) -> None:
        super().__init__()
        self.quality = quality

    def change(self, tiles: Tensor, generator: Randomness) -> Tensor:
        return straight_through(tiles, to_batch(jpeg(to_pixels(tiles), self.quality), tiles.device))


class Blur(Defence):
    def __init__(self, radius: float) -> None:
        super().__init__()
        self.radius = radius

    def change(self, tiles: Tensor, generator: Randomness) -> Tensor:
        from torchvision.transforms.v2.functional import gaussian_blur

        reach = math.ceil(3 * self.radius)
        extended = functional.pad(
            tiles, (reach,) * 4, mode="replicate"
        )  # torchvision's own padding fails on tiny tiles
        with torch.autocast(tiles.device.type, enabled=False):
            return gaussian_blur(extended, [2 * reach + 1] * 2, [self.radius] * 2)[..., reach:-reach, reach:-reach]


class Noise(Defence):
    is_random = True

    def __init__(self, sigma: float) -> None:
        super().__init__()
        self.pixel_noise = sigma

    def change(self, tiles: Tensor, generator: Randomness) -> Tensor:
        return self.denoise(self.noised(tiles, generator))

    def denoise(self, noisy: Tensor) -> Tensor:
        return noisy.clamp(0, 1)
