"""How far a change moves a foundation model's embedding of a tile."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from robustpath.attacks.target import Target
from robustpath.classifiers.encoders import Probed
from robustpath.imaging.batches import to_batch

# A chunk's clean tiles are compared with dozens of versions, and go through each encoder once.
_LATEST: WeakKeyDictionary[torch.nn.Module, tuple[np.ndarray, Tensor]] = WeakKeyDictionary()


def has_encoder(target: Target) -> bool:
    return isinstance(getattr(target.classifier, "net", None), Probed)


@contextmanager
def watching_embeddings(target: Target) -> Iterator[list[Tensor]]:
    """Those of every pass inside the block. There are none for a classifier without an encoder."""
    classifier: Any = target.classifier
    seen: list[Tensor] = []
    if not has_encoder(target):
        yield seen
        return
    with classifier.net.head.register_forward_pre_hook(lambda _, inputs: seen.append(inputs[0])):
        yield seen


def drift_from(clean: np.ndarray, changed: np.ndarray, draws: list[Tensor], target: Target) -> np.ndarray:
    """One minus the cosine to the embedding of the clean tile without a defence, as a mean over the draws."""
    if not target.is_defended and np.array_equal(clean, changed):
        return np.zeros(len(clean), np.float32)
    latest = _LATEST.get(target.classifier)
    if latest is None or not np.array_equal(latest[0], clean):
        with watching_embeddings(target) as seen:
            target.classifier(to_batch(clean, target.compute.device))
        latest = _LATEST[target.classifier] = (clean, seen[0])
    return (1 - functional.cosine_similarity(torch.stack(draws), latest[1], -1)).mean(0).clamp(min=0).cpu().numpy()
