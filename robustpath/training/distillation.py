"""Latent consistency distillation on attacked tiles (OSCP), with SAWR's wavelet and semantic losses."""

import copy

import numpy as np
import pandas as pd
import torch
from torch import Tensor
from torch.nn import functional

from robustpath.classifiers.model import TileClassifier
from robustpath.config.purifier import Distill
from robustpath.data.tileset import TileSet
from robustpath.defences.diffusion.edges import EdgeGuide
from robustpath.defences.diffusion.lora import add_adapter
from robustpath.defences.diffusion.model import Diffusion
from robustpath.defences.diffusion.one_step import OneStepPurifier, PixelNoisePurifier
from robustpath.losses.sawr import MultiLevelWaveletLoss, SAWRLoss
from robustpath.losses.semantic import semantic_loss
from robustpath.runtime.job import Job
from robustpath.runtime.placing import frozen, placed
from robustpath.runtime.seeds import derive_seed, seed_globals
from robustpath.runtime.speed import FastClassifier
from robustpath.training.attack import perturb
from robustpath.training.objective import Restoration


def distill(
    job: Job, config: Distill, teacher: Diffusion, classifier: TileClassifier, store: TileSet
) -> tuple[OneStepPurifier, pd.DataFrame]:
    seed_globals(derive_seed(job.seed, "weights"))
    if config.pixel_noise and teacher.codec.is_compact:  # its encoder has never seen noise
        config = config.model_copy(update={"train_autoencoder": True})
    objective = Distillation(job, config, store, teacher, classifier)
    history, purifier = objective.fit("distill"), objective.purifier()
    if config.edges:  # OSCP trains without it
        purifier.guide = EdgeGuide(config.edges, config.edges.controlnet)
    return purifier.eval(), history


class Distillation(Restoration):
    def __init__(
        self, job: Job, config: Distill, store: TileSet, teacher: Diffusion, classifier: TileClassifier
    ) -> None:
        super().__init__(job, config, store)
        self.config = config
        self.teacher = frozen(teacher, job.compute)
        self.student = placed(_student_of(teacher, config), job.compute)
        self.classifier = FastClassifier(classifier, store.about.size, job.compute)
        self.wavelet_loss = MultiLevelWaveletLoss(**config.wavelet.model_dump(exclude={"haematoxylin", "eosin"}))
        self.sawr_loss = SAWRLoss(**config.wavelet.model_dump())

    def forward(self, rows: np.ndarray, step: int) -> Tensor:
        with self.compute.autocast():
            terms = self.terms(*self.batch(rows))
        return torch.stack([getattr(self.config, name) * term for name, term in terms.items()]).sum()

    def terms(self, tiles: Tensor, labels: Tensor) -> dict[str, Tensor]:
        """The losses that have a weight, by the name of that weight."""
        config, codec = self.config, self.student.codec
        latents, purifier = self.teacher.codec.encode(tiles), self.purifier()
        if isinstance(purifier, PixelNoisePurifier):
            estimate, terms = purifier.latents_of(purifier.noised(tiles, torch.default_generator)), dict[str, Tensor]()
        else:
            estimate, terms = self._from_noisy_latents(tiles, latents, labels)
        terms = {"guide": functional.mse_loss(estimate, latents)} | terms
        if config.has_pixel_loss:
            purified = codec.decode(estimate, tiles.shape[-2:])
            if config.train_autoencoder:  # the stain loss is blind to a third of colour space
                terms["reconstruction"] = functional.l1_loss(purified, tiles)
            if config.mdwt:
                terms["mdwt"] = self.wavelet_loss(purified, tiles)
            if config.sawr:
                terms["sawr"] = self.sawr_loss(purified, tiles)
            if config.semantic:
                terms["semantic"] = semantic_loss(self.classifier.features(purified), self.classifier.features(tiles))
        return terms

    def restore(self, tiles: Tensor, generator: torch.Generator) -> Tensor:
        return self.purifier()(tiles, generator)

    def purifier(self) -> OneStepPurifier:
        if self.config.pixel_noise:
            return PixelNoisePurifier(self.student, self.config.timestep, self.config.pixel_noise)
        return OneStepPurifier(self.student, self.config.timestep)

    def _from_noisy_latents(self, tiles: Tensor, latents: Tensor, labels: Tensor) -> tuple[Tensor, dict[str, Tensor]]:
        """The student's estimate of the clean latents, and the distillation loss if it has a weight."""
        config = self.config
        grid = torch.arange(config.min_timestep, config.max_timestep + 1, config.skip, device=tiles.device)
        timesteps = grid[torch.randint(len(grid), (len(tiles),))]
        # GAND: the perturbation diffuses as part of the noise.
        noise = torch.randn_like(latents) + self._perturbation(tiles, latents, labels, timesteps)
        noisy = self.student.add_noise(latents, noise, timesteps)
        estimate = self.student.consistency(noisy, timesteps)
        if not config.consistency:
            return estimate, {}
        earlier = (timesteps - config.skip).clamp(min=0)
        with torch.no_grad():
            target = self.student.consistency(self.teacher.ddim_step(noisy, timesteps, earlier), earlier)
        return estimate, {"consistency": functional.mse_loss(estimate, target)}

    def _perturbation(self, tiles: Tensor, latents: Tensor, labels: Tensor, timesteps: Tensor) -> Tensor:
        attack, codec = self.config.attack, self.student.codec
        settings = (labels, attack.eps, attack.steps, attack.step)
        if attack.space == "latent":

            def logits_of(changed: Tensor) -> Tensor:
                return self.classifier(codec.decode(changed, tiles.shape[-2:]).clamp(0, 1))

            return perturb(logits_of, latents, *settings, pixels=False) - latents
        # Scaled so that the student's input is the one it will meet in use: an attacked tile, encoded and noised.
        signal, spread = self.student.mixture(timesteps)
        return (codec.encode(perturb(self.classifier, tiles, *settings)) - latents) * signal / spread


def _student_of(teacher: Diffusion, config: Distill) -> Diffusion:
    """A copy of the teacher that shares the weights which stay frozen."""
    shared = [*teacher.unet.parameters()] if config.lora else []
    shared += [] if config.train_autoencoder else teacher.codec.parameters()
    student = copy.deepcopy(teacher, {id(weight): weight for weight in shared})
    if config.lora:
        add_adapter(student.unet, config.lora)
    else:
        student.unet.requires_grad_(True)
    if config.train_autoencoder:
        student.codec.vae.requires_grad_(True)
    return student
