"""Randomised smoothing's model: noise on the pixels, a denoiser or none, a classifier, and a vote."""

from collections.abc import Callable
from functools import reduce

import numpy as np
import torch
from torch import Tensor, nn

from robustpath.config.certify import VOTES
from robustpath.defences.adopting import FunctionDefence
from robustpath.defences.base import Defence
from robustpath.errors import UserError
from robustpath.runtime.memory import Shrinking
from robustpath.runtime.seeds import Randomness, seeded_generator

NOISE_ELSEWHERE = "its noise is not on the pixels, so nothing can be proved of it; use a purifier with `pixel_noise`"
TRIED_COPIES, BATCH_TOLERANCE = 3, 5e-3


class UnderNoise(Defence):
    """One noisy copy, as the classifier gets it. Every model resizes and normalises inside itself, so after this."""

    is_random = True
    gives_image = False
    pixel_noise: float

    def __init__(self, sigma: float, denoiser: Callable[[Tensor], Tensor] | None) -> None:
        super().__init__()
        if not (denoiser is None or isinstance(denoiser, Defence)):
            denoiser = FunctionDefence(denoiser)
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
        classifier: From tiles in [0, 1] to a logit for each class, in eval mode.
        sigma: The deviation of the noise, as it was certified.
        denoiser: The defence or function that it was certified behind, if any. A purifier adds no more noise here.
        votes: Noisy copies of each tile.
        batch_size: Copies in one pass.
    """

    def __init__(
        self,
        classifier: nn.Module,
        sigma: float,
        denoiser: Callable[[Tensor], Tensor] | None = None,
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
            logits = self._logits(noisy.add_(tile))
            return logits.argmax(1).bincount(minlength=logits.shape[1])

        return reduce(torch.add, self._batches.over(slice(0, draws), votes_of)).cpu().numpy()

    @torch.no_grad()
    def tried_on(self, tiles: Tensor) -> Tensor:
        """The logits under one fixed noise. Raises unless each copy is judged alone, as the proof assumes."""
        noisy = self.noise.noised(
            torch.cat([tiles[:1], tiles[-1:]]).repeat_interleave(TRIED_COPIES, 0), seeded_generator()
        )
        together, in_pairs = self._logits(noisy), torch.cat([self._logits(pair) for pair in noisy.split(2)])
        if (together - in_pairs).abs().max() > BATCH_TOLERANCE * together.abs().max():
            raise UserError(
                "the answer for a tile depends on its batch, so nothing can be proved; put the model and the denoiser "
                "in eval mode, with stored statistics for batch norm"
            )
        return together

    def _logits(self, noisy: Tensor) -> Tensor:
        logits = self.classifier(self.noise.denoise(noisy))
        if logits.ndim != 2 or logits.shape[1] < 2:
            raise UserError("a smoothed classifier needs a logit for each class; turn one logit z into [-z / 2, z / 2]")
        if not logits.isfinite().all():
            raise UserError("noisy tiles leave [0, 1], and give outputs that are not finite; clamp your model's input")
        return logits
