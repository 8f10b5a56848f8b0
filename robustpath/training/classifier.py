"""The trainer that every architecture shares."""

import copy
import math
from typing import Any

import numpy as np
import pandas as pd
import torch
from timm.data import Mixup
from timm.optim import param_groups_weight_decay
from timm.utils import ModelEmaV3
from torch import Tensor
from torch.nn import functional

from robustpath.classifiers.model import TileClassifier, create
from robustpath.config.classifier import Classifier
from robustpath.data.batches import labelled_batch
from robustpath.data.tileset import TileSet
from robustpath.imaging.deconvolution import STAIN_CORNERS, restain
from robustpath.runtime.job import Job, spans_of
from robustpath.runtime.placing import placed
from robustpath.runtime.seeds import derive_seed, seed_globals
from robustpath.training.attack import perturb, worsen_stain
from robustpath.training.augment import augment
from robustpath.training.loop import Objective, Schedule, train

ROBUST_VALIDATION_TILES, ROBUST_VALIDATION_STEPS = 128, 10


def untrained_classifier(entry: Classifier, classes: list[str], size: int, pretrained: bool) -> TileClassifier:
    shape: dict[str, Any] = entry.model_dump(include={"input_size", "mean", "std"}) | entry.options
    return create(str(entry.arch), len(classes), size, classes=classes, pretrained=pretrained, **shape)


def train_classifier(job: Job, entry: Classifier, store: TileSet) -> tuple[TileClassifier, pd.DataFrame]:
    """The best epoch's classifier by validation, and a row of figures for every epoch."""
    seed_globals(derive_seed(job.seed, "weights"))
    model = placed(untrained_classifier(entry, store.about.classes, store.about.size, entry.pretrained), job.compute)
    rows = store.rows("train")
    epoch = math.ceil(len(rows) / entry.batch_size)
    warmup = min(round(entry.warmup_epochs * epoch), entry.epochs * epoch // 2)
    schedule = Schedule(
        entry.epochs * epoch, entry.batch_size, warmup, entry.schedule == "cosine", epoch, clip=entry.clip
    )
    undecayed: set[str] = getattr(model.net, "no_weight_decay", set)()
    groups = param_groups_weight_decay(model.net, entry.weight_decay, undecayed)
    optimizer = {"adamw": torch.optim.AdamW, "adam": torch.optim.Adam}[entry.optimizer](groups, entry.lr, fused=True)
    objective = _Classification(job, entry, store, model, epoch)
    train(job, str(entry.arch), objective, optimizer, schedule, rows)
    history = pd.DataFrame(objective.history).drop(columns="step")
    history.insert(0, "epoch", history.index + 1)
    return objective.best.eval(), history


def _merit(figures: dict[str, float]) -> tuple[float, float]:
    accuracies = (figures.get(name, 0) for name in ("val_accuracy", "val_robust_accuracy", "val_stain_accuracy"))
    return sum(accuracies), -figures["val_loss"]


class _Classification(Objective):
    def __init__(self, job: Job, entry: Classifier, store: TileSet, model: TileClassifier, epoch_steps: int) -> None:
        super().__init__()
        self.compute, self.entry, self.store, self.epoch_steps = job.compute, entry, store, epoch_steps
        self.model = model
        self.best = copy.deepcopy(model).requires_grad_(False)
        # Without the warm-up, a decay of 0.9999 never leaves the initial weights in a short run.
        self.average = ModelEmaV3(model, entry.ema, use_warmup=True).requires_grad_(False) if entry.ema else None
        self.mix = None
        if entry.mixup or entry.cutmix:
            classes = len(model.classes)
            self.mix = Mixup(entry.mixup, entry.cutmix, prob=entry.mix_chance, label_smoothing=0, num_classes=classes)
        self.validation = store.split("val").shuffled(job.seed)

    def changing_state(self) -> dict[str, Tensor]:
        return self.state_dict()

    def forward(self, rows: np.ndarray, step: int) -> Tensor:
        tiles, labels = labelled_batch(self.store, rows, self.compute.device)
        tiles = augment(tiles, self.entry.augment)
        if self.mix and len(tiles) > 1:
            even = len(tiles) // 2 * 2  # timm mixes in pairs
            tiles, labels = self.mix(tiles[:even], labels[:even])
        with self.compute.autocast():
            if (stain := self.entry.worst_stain) and (count := math.ceil(stain.share * len(tiles))):
                worst = worsen_stain(self.model.eval(), tiles[:count], labels[:count], stain.strength, stain.steps)
                tiles = torch.cat([worst, tiles[count:]])
            if attack := self.entry.adversarial:
                ramp = min(1.0, (step + 1) / max(attack.ramp_epochs * self.epoch_steps, 1))
                tiles = perturb(self.model.eval(), tiles, labels, attack.eps * ramp, attack.steps)
            logits = self.model.train()(tiles)
        return functional.cross_entropy(logits.float(), labels, label_smoothing=self.entry.label_smoothing)

    def after_step(self, step: int) -> None:
        if self.average:
            self.average.update(self.model, step + 1)

    @torch.no_grad()
    def validate(self) -> dict[str, float]:
        model = (self.average.module if self.average else self.model).eval()
        logits, labels = self._predict(model, self.validation, eps=0)
        figures = {
            "val_loss": functional.cross_entropy(logits, labels).item(),
            "val_accuracy": (logits.argmax(1) == labels).float().mean().item(),
        }
        if attack := self.entry.adversarial:
            logits, labels = self._predict(model, self.validation.first(ROBUST_VALIDATION_TILES), attack.eps)
            figures["val_robust_accuracy"] = (logits.argmax(1) == labels).float().mean().item()
        if stain := self.entry.worst_stain:
            figures["val_stain_accuracy"] = self._accuracy_at_worst_corner(model, stain.strength)
        if not self.history or _merit(figures) > max(map(_merit, self.history)):
            self.best.load_state_dict(model.state_dict())
        return figures

    def should_stop(self) -> bool:
        patience, merits = self.entry.patience, list(map(_merit, self.history))
        return 0 < patience < len(merits) and max(merits[-patience:]) <= max(merits[:-patience])

    def _accuracy_at_worst_corner(self, model: TileClassifier, strength: float) -> float:
        validation, standing = self.validation.first(ROBUST_VALIDATION_TILES), 0
        for span in spans_of(len(validation), self.entry.batch_size):
            tiles, labels = labelled_batch(validation, span, self.compute.device)
            for corner in STAIN_CORNERS.to(tiles.device):
                if len(tiles):
                    with self.compute.autocast():
                        right = model(restain(tiles, strength * corner[None])).argmax(1) == labels
                    tiles, labels = tiles[right], labels[right]
            standing += len(tiles)
        return standing / len(validation)

    def _predict(self, model: TileClassifier, validation: TileSet, eps: float) -> tuple[Tensor, Tensor]:
        logits = []
        for span in spans_of(len(validation), self.entry.batch_size):
            tiles, labels = labelled_batch(validation, span, self.compute.device)
            with self.compute.autocast():
                logits.append(model(perturb(model, tiles, labels, eps, ROBUST_VALIDATION_STEPS) if eps else tiles))
        return torch.cat(logits).float().cpu(), torch.tensor(validation.labels)
