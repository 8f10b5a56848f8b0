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


class PixelNoisePurifier(OneStepPurifier):
    """Its noise comes first, on the pixels, and all that follows is fixed. So randomised smoothing can certify it."""

    pixel_noise: float

    def __init__(self, diffusion: Diffusion, timestep: int, pixel_noise: float) -> None:
        super().__init__(diffusion, timestep)
        self.pixel_noise = pixel_noise

    def unclamped(self, tiles: Tensor, count: int, generator: Randomness) -> Tensor:
        tiles = tiles.repeat(count, 1, 1, 1)
        return self.diffusion.codec.decode(self.latents_of(self.noised(tiles, generator)), tiles.shape[-2:])

    def denoise(self, noisy: Tensor) -> Tensor:
        return self.diffusion.codec.decode(self.latents_of(noisy), noisy.shape[-2:]).clamp(0, 1)

    def latents_of(self, noisy: Tensor) -> Tensor:
        """The clean tiles' latents, as one step estimates them."""
        # Scaled to about the range of a clean tile, which the encoder was first trained on.
        latents = self.diffusion.codec.encode(0.5 + (noisy - 0.5) / (1 + 4 * self.pixel_noise**2) ** 0.5)
        timesteps = at(self.timestep, latents)
        return self.diffusion.consistency(self.diffusion.mixture(timesteps)[0] * latents, timesteps)
