"""Training a purifier, alone or with its classifier, against an attack that goes through both."""

import numpy as np
import pandas as pd
import torch
from torch import Tensor
from torch.nn import functional

from robustpath.classifiers.model import TileClassifier
from robustpath.config.defence import Hardened
from robustpath.data.tileset import TileSet
from robustpath.defences.diffusion.lora import adapter_of
from robustpath.defences.diffusion.one_step import OneStepPurifier
from robustpath.runtime.job import Job
from robustpath.runtime.placing import placed
from robustpath.runtime.speed import FastClassifier
from robustpath.training.attack import perturb
from robustpath.training.objective import Restoration


def harden(
    job: Job, config: Hardened, purifier: OneStepPurifier, classifier: TileClassifier, store: TileSet
) -> pd.DataFrame:
    """Changes the purifier in place, and the classifier too if the entry is joint."""
    diffusion = purifier.requires_grad_(False).diffusion
    for name, weight in diffusion.unet.named_parameters():
        weight.requires_grad_("lora_" in name or not adapter_of(diffusion.unet))
    # The encoder sees the tile before any noise, so it is where an attack gets in. A pretrained VAE is left alone.
    diffusion.codec.requires_grad_(diffusion.codec.is_compact)
    if config.timestep is not None:
        purifier.timestep = config.timestep
    # Batch norm keeps its statistics: with those of each batch, the model trained is not the model attacked.
    return placed(_Hardening(job, config, store, purifier, classifier.eval()), job.compute).fit("harden")


class _Hardening(Restoration):
    def __init__(
        self, job: Job, config: Hardened, store: TileSet, purifier: OneStepPurifier, classifier: TileClassifier
    ) -> None:
        super().__init__(job, config, store)
        self.config, self.purifier = config, purifier
        size = store.about.size
        self.classifier = classifier.requires_grad_() if config.joint else FastClassifier(classifier, size, job.compute)

    def weight_groups(self) -> list[dict[str, object]]:
        groups: list[dict[str, object]] = [{"params": [w for w in self.purifier.parameters() if w.requires_grad]}]
        if self.config.joint:
            groups.append({"params": list(self.classifier.parameters()), "lr": self.config.classifier_lr})
        return groups

    def forward(self, rows: np.ndarray, step: int) -> Tensor:
        config, (tiles, labels) = self.config, self.batch(rows)
        with self.compute.autocast():
            inputs = perturb(self._logits, tiles, labels, config.eps, config.attack_steps)
            if config.clean:
                inputs, tiles, labels = torch.cat([inputs, tiles]), tiles.repeat(2, 1, 1, 1), labels.repeat(2)
            purified = self.purifier.unclamped(inputs, 1, torch.default_generator)
            logits = self.classifier(purified.clamp(0, 1))
        attacked, clean = functional.cross_entropy(logits.float(), labels, reduction="none").tensor_split([len(rows)])
        loss = attacked.mean() + config.fidelity * functional.l1_loss(purified, tiles)
        return loss + config.clean * clean.mean() if config.clean else loss

    def restore(self, tiles: Tensor, generator: torch.Generator) -> Tensor:
        return self.purifier(tiles, generator)

    def _logits(self, tiles: Tensor) -> Tensor:
        return self.classifier(self.purifier(tiles, torch.default_generator))
