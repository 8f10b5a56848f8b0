"""What a classifier in training minimises."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional

from robustpath.classifiers.model import TileClassifier
from robustpath.config.classifier import AdversarialTraining, Classifier, NoiseTraining
from robustpath.training.attack import attack_smoothed, perturb, worsen_stain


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
    return attack.eps * _ramp(epochs_done, attack.ramp_epochs)


def _ramp(epochs_done: float, ramp_epochs: float) -> float:
    return min(1, epochs_done / ramp_epochs) if ramp_epochs else 1


def cross_entropy(entry: Classifier) -> Criterion:
    """On the tiles as the entry's training attacks leave them."""

    def loss(learner: Learner, tiles: Tensor, labels: Tensor, epochs_done: float) -> Tensor:
        if (stain := entry.worst_stain) and (count := math.ceil(stain.share * len(tiles))):
            worst = worsen_stain(learner.as_used(), tiles[:count], labels[:count], stain.strength, stain.steps)
            tiles = torch.cat([worst, tiles[count:]])
        if entry.noise:
            return _under_noise(entry.noise, entry.label_smoothing, learner, tiles, labels, epochs_done)
        if attack := entry.adversarial:
            tiles = perturb(learner.as_used(), tiles, labels, grown_budget(attack, epochs_done), attack.steps)
        model, weights = learner.learning(), {}
        if attack and attack.awp and epochs_done > attack.ramp_epochs:
            weights = _moved_uphill(model, tiles, labels, attack.awp)
        logits = torch.func.functional_call(model, weights, tiles) if weights else model(tiles)
        return functional.cross_entropy(logits.float(), labels, label_smoothing=entry.label_smoothing)

    return loss


def _under_noise(
    config: NoiseTraining, smoothing: float, learner: Learner, tiles: Tensor, labels: Tensor, epochs_done: float
) -> Tensor:
    """Cohen et al.'s (2019), with the attack of Salman et al. (2019) and the consistency of Jeong and Shin (2020)."""
    noise = config.sigma * torch.randn(config.draws, *tiles.shape, device=tiles.device)
    if attack := config.smoothadv:
        radius = attack.radius * _ramp(epochs_done, attack.ramp_epochs)
        tiles = attack_smoothed(learner.as_used(), tiles, labels, noise, radius, attack.steps)
    logits = learner.learning()((tiles + noise).flatten(0, 1)).float()
    loss = functional.cross_entropy(logits, torch.cat([labels] * config.draws), label_smoothing=smoothing)
    each = logits.log_softmax(1).unflatten(0, (config.draws, -1))
    mean = each.logsumexp(0) - math.log(config.draws)
    return loss + config.consistency * (mean.exp() * (mean - each)).sum(-1).mean()


def _moved_uphill(model: nn.Module, tiles: Tensor, labels: Tensor, share: float) -> dict[str, Tensor]:
    """Adversarial weight perturbation (Wu et al., 2020), in one step. Gradients still reach the true weights."""
    weights = {name: weight for name, weight in model.named_parameters() if weight.ndim > 1 and weight.requires_grad}
    loss = functional.cross_entropy(model(tiles).float(), labels)
    slopes = torch.autograd.grad(loss, list(weights.values()), materialize_grads=True)
    return {
        name: weight + slope * (share * weight.detach().norm() / (slope.norm() + 1e-12))
        for (name, weight), slope in zip(weights.items(), slopes, strict=True)
    }
