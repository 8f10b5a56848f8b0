"""What a classifier in training minimises."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional

from robustpath.classifiers.model import TileClassifier
from robustpath.config.classifier import AdversarialTraining, Classifier
from robustpath.training.attack import perturb, worsen_stain


@dataclass(frozen=True)
class Learner:
    """A model in its two modes. Attacks see it as it will be used, so they leave batch norm's statistics alone."""

    model: TileClassifier
    only_norms_train: bool = False
    """For a user's model, which may return other things in training mode."""

    def as_used(self) -> TileClassifier:
        return self.model.eval()

    def learning(self) -> TileClassifier:
        self.model.train(not self.only_norms_train)
        for layer in self.model.modules() if self.only_norms_train else ():
            if isinstance(layer, nn.BatchNorm2d):
                layer.train()
        return self.model


Criterion = Callable[[Learner, Tensor, Tensor, float], Tensor]
"""From the model, tiles, labels and the number of epochs done to a loss."""


def grown_budget(attack: AdversarialTraining, epochs_done: float) -> float:
    return attack.eps * (min(1, epochs_done / attack.ramp_epochs) if attack.ramp_epochs else 1)


def cross_entropy(entry: Classifier) -> Criterion:
    """On the tiles as the entry's training attacks leave them."""

    def loss(learner: Learner, tiles: Tensor, labels: Tensor, epochs_done: float) -> Tensor:
        if (stain := entry.worst_stain) and (count := math.ceil(stain.share * len(tiles))):
            worst = worsen_stain(learner.as_used(), tiles[:count], labels[:count], stain.strength, stain.steps)
            tiles = torch.cat([worst, tiles[count:]])
        if attack := entry.adversarial:
            tiles = perturb(learner.as_used(), tiles, labels, grown_budget(attack, epochs_done), attack.steps)
        model, weights = learner.learning(), {}
        if attack and attack.awp and epochs_done > attack.ramp_epochs:
            weights = _moved_uphill(model, tiles, labels, attack.awp)
        logits = torch.func.functional_call(model, weights, tiles) if weights else model(tiles)
        return functional.cross_entropy(logits.float(), labels, label_smoothing=entry.label_smoothing)

    return loss


def _moved_uphill(model: nn.Module, tiles: Tensor, labels: Tensor, share: float) -> dict[str, Tensor]:
    """Adversarial weight perturbation (Wu et al., 2020), in one step. Gradients still reach the true weights."""
    weights = {name: weight for name, weight in model.named_parameters() if weight.ndim > 1 and weight.requires_grad}
    loss = functional.cross_entropy(model(tiles).float(), labels)
    slopes = torch.autograd.grad(loss, list(weights.values()), materialize_grads=True)
    return {
        name: weight + slope * (share * weight.detach().norm() / (slope.norm() + 1e-12))
        for (name, weight), slope in zip(weights.items(), slopes, strict=True)
    }
