"""What every defence offers."""

import numpy as np
import torch
from torch import Tensor, nn

from robustpath.runtime.seeds import Randomness, TileGenerators


class Defence(nn.Module):
    """By itself, the defence that does nothing."""

    is_random = False
    takes_generator = True
    """False where its noise comes from the global generators."""
    gives_image = True
    """Whether its output is an image, which is stored in 8 bits before the classifier sees it."""
    pixel_noise: float | None = None
    """The deviation of its noise, where that is Gaussian, on the pixels, and followed only by `denoise`."""

    @property
    def has_noise_elsewhere(self) -> bool:
        return self.is_random and not self.pixel_noise

    def forward(self, tiles: Tensor, generator: Randomness = None) -> Tensor:
        """Without a generator the noise is fresh. A fixed seed would let an attacker know it."""
        return self.draws(tiles, 1, generator)

    def draws(self, tiles: Tensor, count: int, generator: Randomness = None) -> Tensor:
        """`count` outputs for each tile, one whole batch after another."""
        return self.change(tiles.repeat(count, 1, 1, 1), generator)

    def change(self, tiles: Tensor, generator: Randomness) -> Tensor:
        return tiles

    def noised(self, tiles: Tensor, generator: Randomness) -> Tensor:
        return tiles + (self.pixel_noise or 0) * noise_like(tiles, generator)

    def denoise(self, noisy: Tensor) -> Tensor:
        """What it makes of tiles that have Gaussian noise already, and so lie outside [0, 1]. It adds none."""
        return self.change(noisy.clamp(0, 1), None)

    def for_image(self, pixels: np.ndarray) -> "Defence":
        """The defence for every window of one large image, which it may first look at as a whole."""
        return self


def noise_like(maps: Tensor, generator: Randomness) -> Tensor:
    if isinstance(generator, TileGenerators):
        return generator.sample(torch.randn, maps)
    if generator is None:
        # Not the global generator: attack libraries reseed that one.
        generator = torch.Generator()
        generator.seed()
    return torch.randn(maps.shape, generator=generator, device=generator.device).to(maps.device)


def straight_through(tiles: Tensor, changed: Tensor) -> Tensor:
    """The value of `changed`, with the gradient of the identity."""
    return changed.detach() + (tiles - tiles.detach())
