"""Training the compact autoencoder."""

import numpy as np
import pandas as pd
import torch
from torch import Tensor, nn
from torch.nn import functional

from robustpath.config.purifier import Autoencoder
from robustpath.data.store import TileStore
from robustpath.purifier.codec import Codec, compact_codec
from robustpath.purifier.objective import Restoration
from robustpath.runtime.job import Job
from robustpath.runtime.seeds import derive_seed, seed_globals
from robustpath.runtime.speed import placed


def train_autoencoder(
    job: Job, config: Autoencoder, resolution: int | None, store: TileStore
) -> tuple[Codec, pd.DataFrame]:
    seed_globals(derive_seed(job.seed, "weights"))
    objective = placed(_Reconstruction(job, config, store, compact_codec(config, resolution)), job.compute)
    history = objective.fit("autoencoder")
    objective.fold_statistics()
    return objective.codec.eval(), history


class _Reconstruction(Restoration):
    """A batch norm holds each latent channel at unit variance, which the noise schedule assumes."""

    def __init__(self, job: Job, config: Autoencoder, store: TileStore, codec: Codec) -> None:
        super().__init__(job, config, store)
        self.config, self.codec = config, codec
        self.norm = nn.BatchNorm2d(config.latent_channels, affine=False, momentum=0.02, eps=1e-8)

    def forward(self, rows: np.ndarray, step: int) -> Tensor:
        tiles, _ = self.batch(rows, self.config.crop)
        with self.compute.autocast():
            latents = self.norm.train()(self.codec.encode(tiles))
            decoded = self.codec.decode(latents + self.config.latent_noise * torch.randn_like(latents), tiles.shape[-2:])
        return functional.l1_loss(decoded, tiles)

    def restore(self, tiles: Tensor, generator: torch.Generator) -> Tensor:
        return self.codec.decode(self.norm.eval()(self.codec.encode(tiles)), tiles.shape[-2:])

    def fold_statistics(self) -> None:
        """Moves the norm into the encoder's last layer, which leaves a plain diffusers model."""
        layers = self.codec.vae.encoder.layers
        layers[-1] = nn.utils.fuse_conv_bn_eval(layers[-1].eval(), self.norm.eval())
