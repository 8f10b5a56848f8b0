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

from robustpath.classifiers.model import TileClassifier, create
from robustpath.config.classifier import Classifier
from robustpath.data.batches import labelled_batch
from robustpath.data.tileset import TileSet
from robustpath.runtime.job import Job
from robustpath.runtime.placing import placed
from robustpath.runtime.seeds import derive_seed, seed_globals
from robustpath.training.augment import augment
from robustpath.training.criteria import Criterion, Learner, cross_entropy
from robustpath.training.loop import Objective, Schedule, train
from robustpath.training.validation import validation_figures
from robustpath.training.windows import for_windows, mirrored_to


def untrained_classifier(entry: Classifier, classes: list[str], size: int, pretrained: bool) -> TileClassifier:
    shape: dict[str, Any] = entry.model_dump(include={"input_size", "mean", "std"}) | entry.options
    return create(str(entry.arch), len(classes), size, classes=classes, pretrained=pretrained, **shape)


def train_classifier(
    job: Job,
    entry: Classifier,
    store: TileSet,
    model: TileClassifier | None = None,
    criterion: Criterion | None = None,
) -> tuple[TileClassifier, pd.DataFrame]:
    """The classifier of the epoch that the entry keeps, and a row of figures for every epoch.

    `model` is a start in place of the entry's architecture, and `criterion` a loss in place of its cross-entropy.
    """
    seed_globals(derive_seed(job.seed, "weights"))
    model = model or untrained_classifier(entry, store.about.classes, store.about.size, entry.pretrained)
    model, rows = placed(model, job.compute), store.rows("train")
    epoch = math.ceil(len(rows) / entry.batch_size)
    warmup = min(round(entry.warmup_epochs * epoch), entry.epochs * epoch // 2)
    schedule = Schedule(
        entry.epochs * epoch, entry.batch_size, warmup, entry.schedule == "cosine", epoch, clip=entry.clip
    )
    undecayed: set[str] = getattr(model.net, "no_weight_decay", set)()
    groups = param_groups_weight_decay(model.net, entry.weight_decay, undecayed)
    optimizer = {"adamw": torch.optim.AdamW, "adam": torch.optim.Adam}[entry.optimizer](groups, entry.lr, fused=True)
    objective = _Classification(job, entry, store, model, epoch, criterion or cross_entropy(entry))
    rows = with_equal_classes(rows, store.labels[rows]) if entry.balance else rows
    train(job, entry.arch or "fine-tuning", objective, optimizer, schedule, rows)
    history = pd.DataFrame(objective.history).drop(columns="step")
    history.insert(0, "epoch", history.index + 1)
    return objective.best.eval(), history


def with_equal_classes(rows: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Each class's rows, repeated until they are as many as those of the commonest class."""
    classes, counts = np.unique(labels, return_counts=True)
    return np.concatenate([np.resize(rows[labels == label], counts.max()) for label in classes])


def train_what_counts(model: TileClassifier, tiles: Tensor) -> None:
    """All weights that reach the prediction, frozen or not. Others, such as a second head, stay as they are."""
    weights = [weight.requires_grad_() for weight in model.parameters() if weight.is_floating_point()]
    gradients = torch.autograd.grad(model(tiles)[:, 0].sum(), weights, allow_unused=True)
    for weight, gradient in zip(weights, gradients, strict=True):
        weight.requires_grad_(gradient is not None)


def _merit(figures: dict[str, float]) -> tuple[float, float]:
    accuracies = (figures.get(name, 0) for name in ("val_accuracy", "val_robust_accuracy", "val_stain_accuracy"))
    return sum(accuracies), -figures["val_loss"]


class _Classification(Objective):
    def __init__(
        self, job: Job, entry: Classifier, store: TileSet, model: TileClassifier, epoch_steps: int, criterion: Criterion
    ) -> None:
        super().__init__()
        self.compute, self.entry, self.store, self.epoch_steps = job.compute, entry, store, epoch_steps
        self.model, self.criterion = model, criterion
        self.best = copy.deepcopy(model).requires_grad_(False)
        # Without the warm-up, a decay of 0.9999 never leaves the initial weights in a short run.
        self.average = ModelEmaV3(model, entry.ema, use_warmup=True).requires_grad_(False) if entry.ema else None
        self.mix = None
        if entry.mixup or entry.cutmix:
            classes = len(model.classes)
            self.mix = Mixup(entry.mixup, entry.cutmix, prob=entry.mix_chance, label_smoothing=0, num_classes=classes)
        self.validation = store.split("val").shuffled(job.seed)
        self.learner = Learner(for_windows(model, entry.augment.window), only_norms_train=not entry.arch)

    def changing_state(self) -> dict[str, Tensor]:
        return self.state_dict()

    def forward(self, rows: np.ndarray, step: int) -> Tensor:
        tiles, labels = labelled_batch(self.store, rows, self.compute.device)
        tiles = augment(tiles, self.entry.augment)
        tiles = mirrored_to(tiles, self.learner.model.blueprint.size)
        if self.mix and len(tiles) > 1:
            even = len(tiles) // 2 * 2  # timm mixes in pairs
            tiles, labels = self.mix(tiles[:even], labels[:even])
        with self.compute.autocast():
            return self.criterion(self.learner, tiles, labels, (step + 1) / self.epoch_steps)

    def after_step(self, step: int) -> None:
        if self.average:
            self.average.update(self.model, step + 1)

    def validate(self) -> dict[str, float]:
        """Attacks cost as much as an epoch, so where they choose nothing they run only at the end."""
        model, entry = (self.average.module if self.average else self.model).eval(), self.entry
        is_attacked = entry.keep == "best" or len(self.history) + 1 == entry.epochs
        figures = validation_figures(model, entry, self.validation, self.compute, is_attacked)
        if entry.keep == "last" or not self.history or _merit(figures) > max(map(_merit, self.history)):
            self.best.load_state_dict(model.state_dict())
        return figures

    def should_stop(self) -> bool:
        patience, merits = self.entry.patience, list(map(_merit, self.history))
        return 0 < patience < len(merits) and max(merits[-patience:]) <= max(merits[:-patience])
