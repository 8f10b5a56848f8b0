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

    def forward(self, tiles: Tensor, generator: Randomness = None) -> Tensor:
        """Without a generator the noise is fresh. A fixed seed would let an attacker know it."""
        return self.draws(tiles, 1, generator)

    def draws(self, tiles: Tensor, count: int, generator: Randomness = None) -> Tensor:
        """`count` outputs for each tile, one whole batch after another."""
        return self.change(tiles.repeat(count, 1, 1, 1), generator)

    def change(self, tiles: Tensor, generator: Randomness) -> Tensor:
        return tiles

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
