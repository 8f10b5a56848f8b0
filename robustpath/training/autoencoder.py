"""Training the compact autoencoder."""

import numpy as np
import pandas as pd
import torch
from torch import Tensor
from torch.nn import functional

from robustpath.config.purifier import Autoencoder
from robustpath.data.tileset import TileSet
from robustpath.defences.diffusion.codec import Codec, compact_codec
from robustpath.runtime.job import Job
from robustpath.runtime.placing import placed
from robustpath.runtime.seeds import derive_seed, seed_globals
from robustpath.training.objective import Restoration

POWER_WEIGHT = 0.02  # of the term that holds the latents at the unit variance which the noise schedule assumes
CALIBRATION_TILES = 512


def train_autoencoder(
    job: Job, config: Autoencoder, resolution: int | None, store: TileSet
) -> tuple[Codec, pd.DataFrame]:
    seed_globals(derive_seed(job.seed, "weights"))
    objective = placed(_Reconstruction(job, config, store, compact_codec(config, resolution)), job.compute)
    history = objective.fit("autoencoder")
    objective.calibrate()
    return objective.codec.eval(), history


class _Reconstruction(Restoration):
    def __init__(self, job: Job, config: Autoencoder, store: TileSet, codec: Codec) -> None:
        super().__init__(job, config, store)
        self.config, self.codec, self.crop = config, codec, codec.usable_crop(config.crop)

    def forward(self, rows: np.ndarray, step: int) -> Tensor:
        tiles, _ = self.batch(rows, self.crop)
        with self.compute.autocast():
            latents = self.codec.encode(tiles)
            noisy = latents + self.config.latent_noise * torch.randn_like(latents)
            decoded = self.codec.decode(noisy, tiles.shape[-2:])
        return functional.l1_loss(decoded, tiles) + POWER_WEIGHT * latents.square().mean().log().square()

    def restore(self, tiles: Tensor, generator: torch.Generator) -> Tensor:
        return self.codec.decode(self.codec.encode(tiles), tiles.shape[-2:])

    @torch.no_grad()
    def calibrate(self) -> None:
        """Training leaves the variance near 1; the scaling factor takes it the rest of the way."""
        seed_globals(derive_seed(self.job.seed, "calibration"))
        rows = np.random.choice(self.store.rows("train"), (CALIBRATION_TILES // 16, 16))
        power = torch.stack([self.codec.encode(self.batch(part, self.crop)[0]).square().mean() for part in rows])
        self.codec.vae.register_to_config(scaling_factor=power.mean().rsqrt().item())
