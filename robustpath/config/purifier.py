"""The sections that build a purifier: `backbone`, `autoencoder`, `teacher`, `distill` and `purifiers`."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from robustpath.config.base import (
    Count,
    KeyedError,
    Number,
    PositiveCount,
    PositiveNumber,
    Section,
    TileSize,
    Timestep,
    UserPath,
)


class Backbone(Section):
    kind: Literal["compact", "stable-diffusion"] = "compact"
    """`compact` is small and trained here from scratch; `stable-diffusion` is the paper's."""
    model: UserPath = "stable-diffusion-v1-5/stable-diffusion-v1-5"
    """`stable-diffusion`: a hub id or a local folder."""
    prompt: str = ""
    """`stable-diffusion`: the prompt, which is embedded once."""
    vae: UserPath | None = None
    """A pretrained VAE (hub id or folder) in place of the backbone's own, such as `stabilityai/sd-vae-ft-mse`."""
    resolution: TileSize | None = None
    """Resize tiles to this before encoding, and back after decoding."""


class Optimisation(Section):
    """What the diffusion trainers share."""

    steps: PositiveCount = 600
    """Optimiser steps."""
    batch_size: PositiveCount = 32
    """Tiles in one forward pass, over all processes."""
    accumulate: PositiveCount = 1
    """Batches whose gradients make one step."""
    lr: PositiveNumber = 3e-3
    """Peak learning rate."""
    warmup_steps: Count = 20
    """Steps of linear warm-up."""
    schedule: Literal["cosine", "constant"] = "cosine"
    """`cosine` or `constant` after the warm-up."""
    gradient_checkpointing: bool = False
    """Recompute activations, to save memory."""


class Autoencoder(Optimisation):
    crop: TileSize | None = 32
    """Train on random crops of this size; empty, or with `backbone.resolution`, on whole tiles."""
    width: PositiveCount = 32
    """Channels inside the encoder and decoder."""
    blocks: PositiveCount = 1
    """Residual blocks in each of them."""
    latent_channels: PositiveCount = 4
    """Channels of the latent."""
    downscale: Literal[1, 2, 4] = 2
    """Pixels along the side of one latent cell: 1, 2 or 4. It sets the ceiling on fidelity."""
    latent_noise: Number = 0.2
    """Noise added to the unit-variance latent in training, so that the decoder tolerates an imperfect one."""


class Lora(Section):
    rank: PositiveCount = 64
    """Rank of the adapter."""
    alpha: PositiveCount = 64
    """The adapter is scaled by alpha / rank."""


class Teacher(Optimisation):
    crop: TileSize | None = 32
    """Train on random crops of this size; empty, or with `backbone.resolution`, on whole tiles."""
    widths: Annotated[tuple[Annotated[int, Field(gt=0, multiple_of=8)], ...], Field(min_length=1)] = (16, 32)
    """`compact`: channels at each level of the U-Net, multiples of 8."""
    max_timestep: Timestep = 999
    """Highest timestep trained on. A small U-Net does better on the range that purification uses."""
    lora: Lora | None = None
    """`stable-diffusion`: fine-tune through an adapter, merged on saving. Empty means all weights."""


class TrainingAttack(Section):
    space: Literal["pixel", "latent"] = "pixel"
    """Perturb the `pixel`s, or the `latent` through the decoder as the paper does."""
    eps: PositiveNumber = 4 / 255
    """L-inf budget in that space."""
    steps: Count = 2
    """PGD steps; 0 trains on clean tiles."""
    step: PositiveNumber = 3 / 255
    """Size of each."""

    @model_validator(mode="after")
    def _pixels_run_to_one(self) -> Self:
        for key in ("eps", "step"):
            if self.space == "pixel" and (value := getattr(self, key)) >= 1:
                raise KeyedError(key, f"pixels run from 0 to 1, so write {value:g}/255 for {value:g} grey levels")
        return self


class Wavelet(Section):
    levels: Annotated[PositiveCount, Field(le=4)] = 2
    """Haar levels, J."""
    detail: Number = 2.0
    """Weight of the detail bands at every level."""
    approximation: Number = 1.0
    """Weight of the deepest approximation band."""
    haematoxylin: Number = 2.0
    """Weight of the haematoxylin term in SAWR."""
    eosin: Number = 1.0
    """Weight of the eosin term in SAWR."""


class Edges(Section):
    controlnet: UserPath = "lllyasviel/sd-controlnet-canny"
    """A Canny ControlNet: a hub id or a folder."""
    scale: Number = 0.8
    """Its conditioning scale."""
    low: Number = 100
    """Canny's lower threshold, on OpenCV's scale."""
    high: Number = 200
    """Canny's upper threshold."""


class Distill(Optimisation):
    timestep: Timestep = 119
    """The noise level at which the purifier works."""
    min_timestep: Timestep = 19
    """Lowest timestep trained on."""
    max_timestep: Timestep = 499
    """Highest timestep trained on."""
    skip: PositiveCount = 20
    """Timesteps that the teacher's one DDIM step covers, k; also the spacing of those trained on."""
    consistency: Number = 1.0
    """Weight of the distillation loss."""
    guide: Number = 0.001
    """Weight of the distance to the clean latent."""
    mdwt: Number = 0.0
    """Weight of the wavelet loss on RGB."""
    sawr: Number = 0.01
    """Weight of the stain-aware wavelet loss."""
    semantic: Number = 0.01
    """Weight of the distance between the classifier's features on the purified and the clean tile."""
    wavelet: Wavelet = Wavelet()
    """Inside the two wavelet losses."""
    attack: TrainingAttack = TrainingAttack()
    """The attack that perturbs the training tiles."""
    train_autoencoder: bool = False
    """`compact`: train the purifier's copy of the autoencoder too. The paper keeps it frozen."""
    reconstruction: PositiveNumber = 1.0
    """With `train_autoencoder`: weight of the L1 distance to the clean tile, which holds the decoder to its colours."""
    lora: Lora | None = None
    """Train an adapter on the teacher. Empty means all weights."""
    edges: Edges | None = None
    """`stable-diffusion`: condition purification on the input's edges."""

    pixel_noise: PositiveNumber | None = None
    """Add noise of this deviation to the pixels, and none to the latent, so that the purifier can be
    [certified](certificates.md). It then learns to undo that noise, at `timestep` alone and without `attack` and
    `consistency`. A compact autoencoder is trained too."""

    @property
    def has_pixel_loss(self) -> bool:
        return any((self.mdwt, self.sawr, self.semantic, self.train_autoencoder))

    @model_validator(mode="after")
    def _trains_where_it_works(self) -> Self:
        if not self.min_timestep <= self.timestep <= self.max_timestep:
            raise KeyedError("timestep", f"keep it within {self.min_timestep} to {self.max_timestep}, or widen those")
        if self.train_autoencoder and self.attack.space == "latent":
            raise KeyedError("train_autoencoder", "the encoder never meets a latent attack; write attack.space: pixel")
        if self.pixel_noise and self.edges:
            raise KeyedError("edges", "under `pixel_noise` a tile shows no edges; remove one of the two")
        if not any((self.consistency and not self.pixel_noise, self.guide, self.has_pixel_loss)):
            raise KeyedError("consistency", "every loss has weight 0; raise one")
        return self


class Purifier(Distill):
    classifier: str
    """The classifier that the training attack and the semantic loss use."""
