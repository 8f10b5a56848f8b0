"""What the trainers of the autoencoder, the teacher and the purifiers share."""

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from robustpath.config.classifier import Augment
from robustpath.config.purifier import Optimisation
from robustpath.data.batches import labelled_batch
from robustpath.data.tileset import TileSet
from robustpath.defences.diffusion.model import Diffusion
from robustpath.imaging.batches import to_batch
from robustpath.runtime.job import Job
from robustpath.runtime.memory import Shrinking
from robustpath.runtime.seeds import seeded_generator
from robustpath.training.augment import augment, random_crops
from robustpath.training.loop import Objective, Schedule, train

VALIDATION_TILES = 64
AUGMENT = Augment(flips=True, stain=0.15)


class Restoration(Objective):
    """A model that learns to return clean tiles. Its loss can fall while it diverges, so it reports PSNR."""

    def __init__(self, job: Job, config: Optimisation, store: TileSet) -> None:
        super().__init__()
        self.job, self.compute, self.optimisation, self.store = job, job.compute, config, store

    def restore(self, tiles: Tensor, generator: torch.Generator) -> Tensor:
        raise NotImplementedError

    def save_memory(self) -> None:
        for part in self.modules():
            if isinstance(part, Diffusion):
                part.checkpoint_gradients()

    def weight_groups(self) -> list[dict[str, object]]:
        return [{"params": [weight for weight in self.parameters() if weight.requires_grad]}]

    def fit(self, title: str) -> pd.DataFrame:
        config = self.optimisation
        if config.gradient_checkpointing:
            self.save_memory()
        optimizer = torch.optim.AdamW(self.weight_groups(), config.lr, betas=(0.9, 0.99), weight_decay=0.01, fused=True)
        train(self.job, title, self, optimizer, Schedule.of(config), self.store.rows("train"))
        return pd.DataFrame(self.history)

    def batch(self, rows: np.ndarray, crop: int | None = None) -> tuple[Tensor, Tensor]:
        """Augmented tiles, and their labels."""
        tiles, labels = labelled_batch(self.store, rows, self.compute.device)
        return augment(random_crops(tiles, crop), AUGMENT), labels

    @torch.no_grad()
    def validate(self) -> dict[str, float]:
        validation = self.store.split("val").shuffled(self.job.seed).first(VALIDATION_TILES)
        generator = seeded_generator(self.job.seed, "validation")

        def error_of(span: slice) -> Tensor:
            tiles = to_batch(validation.tiles[span], self.compute.device)
            with self.compute.autocast():
                return (self.restore(tiles, generator).clamp(0, 1) - tiles).square().mean((1, 2, 3))

        errors = [*Shrinking(self.optimisation.batch_size).over(slice(0, len(validation)), error_of)]
        return {"val_psnr": (-10 * torch.cat(errors).clamp(min=1e-10).log10()).mean().item()}
