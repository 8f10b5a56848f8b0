"""The one-step purifier: encode, add noise, call the U-Net once, decode."""

from torch import Tensor

from robustpath.defences.base import Defence, noise_like
from robustpath.defences.diffusion.edges import EdgeGuide
from robustpath.defences.diffusion.model import Diffusion, at
from robustpath.runtime.seeds import Randomness


class OneStepPurifier(Defence):
    is_random = True

    def __init__(self, diffusion: Diffusion, timestep: int, guide: EdgeGuide | None = None) -> None:
        super().__init__()
        self.diffusion, self.timestep, self.guide = diffusion, timestep, guide

    def draws(self, tiles: Tensor, count: int, generator: Randomness = None) -> Tensor:
        return self.unclamped(tiles, count, generator).clamp(0, 1)

    def unclamped(self, tiles: Tensor, count: int, generator: Randomness) -> Tensor:
        diffusion = self.diffusion
        latents = diffusion.codec.encode(tiles).repeat(count, 1, 1, 1)  # the draws share one encoding
        timesteps = at(self.timestep, latents)
        noisy = diffusion.add_noise(latents, noise_like(latents, generator), timesteps)
        guidance = {}
        if self.guide:
            edges = self.guide.edges(diffusion.codec.working_copy(tiles)).repeat(count, 1, 1, 1)
            guidance = self.guide(edges, noisy, timesteps, **diffusion.prompts(len(noisy)))
        return diffusion.codec.decode(diffusion.consistency(noisy, timesteps, **guidance), tiles.shape[-2:])
