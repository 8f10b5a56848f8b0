"""Randomised smoothing's model: noise on the pixels, a denoiser or none, a classifier, and a vote."""

from functools import reduce

import numpy as np
import torch
from torch import Tensor, nn

from robustpath.config.certify import VOTES
from robustpath.defences.base import Defence
from robustpath.errors import UserError
from robustpath.runtime.memory import Shrinking
from robustpath.runtime.seeds import Randomness

NOISE_ELSEWHERE = "its noise is not on the pixels, so nothing can be proved of it; use a purifier with `pixel_noise`"


class UnderNoise(Defence):
    """One noisy copy, as the classifier gets it. Every model resizes and normalises inside itself, so after this."""

    is_random = True
    gives_image = False
    pixel_noise: float

    def __init__(self, sigma: float, denoiser: Defence | None) -> None:
        super().__init__()
        if denoiser and denoiser.has_noise_elsewhere:
            raise UserError(NOISE_ELSEWHERE)
        self.pixel_noise, self.denoiser = sigma, denoiser

    def change(self, tiles: Tensor, generator: Randomness) -> Tensor:
        return self.denoise(self.noised(tiles, generator))

    def denoise(self, noisy: Tensor) -> Tensor:
        return self.denoiser.denoise(noisy) if self.denoiser else noisy


class Smoothed(nn.Module):
    """The model that a certificate is for. Calling it on tiles in [0, 1] gives each class's share of the votes.

    Args:
        classifier: From tiles in [0, 1] to logits, in eval mode.
        sigma: The deviation of the noise, as it was certified.
        denoiser: The defence that it was certified behind, if any.
        votes: Noisy copies of each tile.
        batch_size: Copies in one pass.
    """

    def __init__(
        self,
        classifier: nn.Module,
        sigma: float,
        denoiser: Defence | None = None,
        votes: int = VOTES,
        batch_size: int = 64,
    ) -> None:
        super().__init__()
        self.classifier, self.noise = classifier, UnderNoise(sigma, denoiser)
        self.votes, self._batches = votes, Shrinking(batch_size)

    def forward(self, tiles: Tensor) -> Tensor:
        generator = torch.Generator(tiles.device)
        generator.seed()  # the guarantee needs noise that an attacker cannot know
        counts = np.stack([self.counts(tile, self.votes, generator) for tile in tiles])
        return torch.from_numpy(counts / self.votes).to(tiles)

    @torch.no_grad()
    def counts(self, tile: Tensor, draws: int, generator: torch.Generator) -> np.ndarray:
        """The votes for each class. It holds one batch of copies at a time."""

        def votes_of(span: slice) -> Tensor:
            noisy = tile.new_empty(span.stop - span.start, *tile.shape)
            for copy in noisy:  # one by one, so that the batch size does not change the noise
                copy.normal_(0, self.noise.pixel_noise, generator=generator)
            logits = self.classifier(self.noise.denoise(noisy.add_(tile)))
            if not logits.isfinite().all():
                raise UserError("the model gives outputs that are not finite under noise, which leaves [0, 1]")
            return logits.argmax(1).bincount(minlength=logits.shape[1])

        return reduce(torch.add, self._batches.over(slice(0, draws), votes_of)).cpu().numpy()
