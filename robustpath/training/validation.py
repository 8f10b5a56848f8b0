"""The figures by which an epoch is chosen, each on all validation tiles."""

from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.nn import functional

from robustpath.config.classifier import Classifier
from robustpath.data.batches import labelled_batch
from robustpath.data.tileset import TileSet
from robustpath.imaging.deconvolution import STAIN_CORNERS, restain
from robustpath.runtime.compute import Compute
from robustpath.runtime.memory import Shrinking
from robustpath.training.attack import perturb

PGD_STEPS = 10


@torch.no_grad()
def validation_figures(
    model: nn.Module, entry: Classifier, validation: TileSet, compute: Compute, is_attacked: bool
) -> dict[str, float]:
    """With `is_attacked`, also under the kinds of change that the entry trains against."""
    seen = _with_noise(model, entry.noise.sigma) if entry.noise else model

    def sums_of(span: slice) -> dict[str, float]:
        tiles, labels = labelled_batch(validation, span, compute.device)
        with compute.autocast():
            logits = seen(tiles).float()
            right = logits.argmax(1) == labels
            sums = {"val_loss": functional.cross_entropy(logits, labels, reduction="sum").item()}
            sums["val_accuracy"] = right.sum().item()
            if is_attacked and entry.adversarial:
                sums["val_robust_accuracy"] = _left_by_pgd(model, tiles[right], labels[right], entry.adversarial.eps)
            if is_attacked and entry.worst_stain:
                strength = entry.worst_stain.strength
                sums["val_stain_accuracy"] = _left_by_corners(seen, tiles[right], labels[right], strength)
        return sums

    parts = [*Shrinking(entry.batch_size).over(slice(0, len(validation)), sums_of)]
    return {name: sum(part[name] for part in parts) / len(validation) for name in parts[0]}


def _with_noise(model: nn.Module, sigma: float) -> Callable[[Tensor], Tensor]:
    return lambda tiles: model(tiles + sigma * torch.randn_like(tiles))


def _left_by_pgd(model: nn.Module, tiles: Tensor, labels: Tensor, eps: float) -> int:
    return int((model(perturb(model, tiles, labels, eps, PGD_STEPS)).argmax(1) == labels).sum()) if len(tiles) else 0


def _left_by_corners(model: Callable[[Tensor], Tensor], tiles: Tensor, labels: Tensor, strength: float) -> int:
    for corner in STAIN_CORNERS.to(tiles.device):
        if len(tiles):
            right = model(restain(tiles, strength * corner[None])).argmax(1) == labels
            tiles, labels = tiles[right], labels[right]
    return len(tiles)
