"""Seeds derived from names, so that no result depends on what ran before it."""

import hashlib
import random
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

RARE_NOISE_PASSES = 32


def derive_seed(*parts: object) -> int:
    return int.from_bytes(hashlib.sha256("/".join(map(str, parts)).encode()).digest()[:4]) >> 1


def seed_globals(seed: int) -> None:
    """For code that takes no generator: attack libraries, timm, torchvision and users' models."""
    random.seed(seed)
    np.random.seed(seed)
    torch.manual_seed(seed)


@contextmanager
def globals_restored() -> Iterator[None]:
    """Leaves the global generators as they were."""
    python, numpy = random.getstate(), np.random.get_state()
    try:
        with torch.random.fork_rng(range(torch.cuda.device_count())):
            yield
    finally:
        random.setstate(python)
        np.random.set_state(numpy)


@torch.no_grad()
def is_random(module: Callable[[Tensor], Tensor], tiles: Tensor) -> bool:
    """Whether passes differ. One that draws from a global generator gets many, as its noise may be rare."""

    def next_draws() -> tuple[float, ...]:
        return random.random(), np.random.random(), torch.rand(1).item(), torch.rand(1, device=tiles.device).item()

    with globals_restored():
        seed_globals(0)
        untouched = next_draws()
        seed_globals(0)
        first = module(tiles)
        passes = 1 if next_draws() == untouched else RARE_NOISE_PASSES
        return not all(torch.allclose(module(tiles), first, 1e-5, 1e-6, equal_nan=True) for _ in range(passes))


def seeded_generator(*parts: object) -> torch.Generator:
    return torch.Generator().manual_seed(derive_seed(*parts))


@dataclass(frozen=True)
class TileGenerators:
    """A generator for each tile of a batch, so that what a tile draws does not depend on the tiles beside it."""

    each: list[torch.Generator]

    @classmethod
    def of(cls, tiles: Tensor, *parts: object) -> "TileGenerators":
        """Seeded by the tiles' own pixels, which are the same whatever they are called and wherever they stand."""
        digests = [hashlib.sha256(tile.tobytes()).hexdigest() for tile in tiles.detach().cpu().numpy()]
        return cls([seeded_generator(*parts, digest) for digest in digests])

    def restarted(self) -> "TileGenerators":
        """Each goes back to its first draw."""
        return TileGenerators([each.manual_seed(each.initial_seed()) for each in self.each])

    def __getitem__(self, chosen: Tensor | slice) -> "TileGenerators":
        """For the tiles that a mask, positions or a slice choose. The generators are shared, not copied."""
        places = torch.arange(len(self.each))[chosen if isinstance(chosen, slice) else chosen.cpu()]
        return TileGenerators([self.each[place] for place in places.tolist()])

    def sample(self, draw: Callable[..., Tensor], like: Tensor) -> Tensor:
        """`torch.rand` or `torch.randn` in the shape of `like`, which holds one or more whole batches in turn."""
        rows = [draw(like.shape[1:], generator=self.each[row % len(self.each)]) for row in range(len(like))]
        return torch.stack(rows).to(like.device)


Randomness = torch.Generator | TileGenerators | None
