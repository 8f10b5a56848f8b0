"""DiffPure (Nie et al., 2022): many reverse steps of the teacher, as a baseline."""

from itertools import pairwise

import numpy as np
from torch import Tensor
from torch.utils.checkpoint import checkpoint

from robustpath.defences.base import Defence, noise_like
from robustpath.defences.diffusion.model import Diffusion, at
from robustpath.runtime.seeds import Randomness


class DiffPure(Defence):
    is_random = True

    def __init__(self, diffusion: Diffusion, timestep: int, steps: int | None = None) -> None:
        super().__init__()
        self.diffusion, self.timestep, self.steps = diffusion, timestep, steps or timestep + 1

    def change(self, tiles: Tensor, generator: Randomness) -> Tensor:
        diffusion = self.diffusion
        path = np.linspace(self.timestep, -1, self.steps + 1).round().astype(int)[:-1].tolist()
        latents = diffusion.codec.encode(tiles)
        noisy = diffusion.add_noise(latents, noise_like(latents, generator), at(self.timestep, latents))
        for now, earlier in pairwise(path):
            # Recomputed on the way back, so that an exact gradient through 100 steps fits in memory.
            noisy = checkpoint(self._step, noisy, noise_like(noisy, generator), now, earlier, use_reentrant=False)
        latents, _ = diffusion.estimate(noisy, at(path[-1], noisy))
        return diffusion.codec.decode(latents, tiles.shape[-2:]).clamp(0, 1)

    def _step(self, noisy: Tensor, fresh: Tensor, now: int, earlier: int) -> Tensor:
        """One draw from DDPM's posterior."""
        latents, noise = self.diffusion.estimate(noisy, at(now, noisy))
        alpha, before = self.diffusion.alphas[now], self.diffusion.alphas[earlier]
        variance = (1 - before) / (1 - alpha) * (1 - alpha / before)
        return before.sqrt() * latents + (1 - before - variance).sqrt() * noise + variance.sqrt() * fresh
