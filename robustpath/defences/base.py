"""What every defence offers."""

import torch
from torch import Tensor, nn


class Defence(nn.Module):
    """By itself, the defence that does nothing."""

    is_random = False

    def forward(self, tiles: Tensor, generator: torch.Generator | None = None) -> Tensor:
        """Without a generator the noise is fresh. A fixed seed would let an attacker know it."""
        return self.draws(tiles, 1, generator)

    def draws(self, tiles: Tensor, count: int, generator: torch.Generator | None = None) -> Tensor:
        """`count` outputs for each tile, one whole batch after another."""
        return self.change(tiles.repeat(count, 1, 1, 1), generator)

    def change(self, tiles: Tensor, generator: torch.Generator | None) -> Tensor:
        return tiles


def noise_like(maps: Tensor, generator: torch.Generator | None) -> Tensor:
    if generator is None:
        # Not the global generator: attack libraries reseed that one.
        generator = torch.Generator()
        generator.seed()
    return torch.randn(maps.shape, generator=generator, device=generator.device).to(maps.device)


def straight_through(tiles: Tensor, changed: Tensor) -> Tensor:
    """The value of `changed`, with the gradient of the identity."""
    return changed.detach() + (tiles - tiles.detach())
