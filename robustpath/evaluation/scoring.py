"""Tiles through the stored models, in float32 and under noise that no attack has seen."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from robustpath.attacks.target import Target
from robustpath.errors import UserError
from robustpath.evaluation.drift import drift_from, watching_embeddings
from robustpath.imaging.batches import to_batch, to_pixels
from robustpath.runtime.job import spans_of
from robustpath.runtime.seeds import TileGenerators, derive_seed, seed_globals


class Scored(NamedTuple):
    probabilities: np.ndarray
    """(tiles, draws, classes)."""
    purified: np.ndarray | None
    """The defence's first draw."""
    drift: np.ndarray | None


def score(targets: Sequence[Target], clean: np.ndarray, changed: np.ndarray, draws: int, seed: int) -> list[Scored]:
    """Of `changed` on each target. Targets that share a defence share its draws."""
    # The global generators can be seeded for a tile only if it goes through alone.
    size = 1 if any(target.has_global_noise for target in targets) else targets[0].batch
    passes = [_one_pass(targets, clean[at], changed[at], draws, seed) for at in spans_of(len(clean), size)]
    return [Scored(*map(_joined, *parts)) for parts in zip(*passes, strict=True)]


def scoring_generators(clean: np.ndarray, seed: int) -> TileGenerators:
    return TileGenerators.of(to_batch(clean), seed, "scoring")


def _joined(*parts: Any) -> Any:
    return None if parts[0] is None else np.concatenate(parts)


@torch.no_grad()
def _one_pass(targets: Sequence[Target], clean: np.ndarray, changed: np.ndarray, draws: int, seed: int) -> list[Scored]:
    tiles, found, drawn = to_batch(changed, targets[0].compute.device), [], dict[str, list[Tensor]]()
    for target in targets:
        # Every condition meets the same noise, so that differences between them are not the noise's.
        generators = scoring_generators(clean[: len(clean) * target.is_random], seed)
        if target.has_global_noise:
            seed_globals(derive_seed(generators.each[0].initial_seed()))
        if target.defence_name not in drawn:
            count = draws if target.defence.is_random else 1
            drawn[target.defence_name] = [target.shown(tiles, generators) for _ in range(count)]
        shown = drawn[target.defence_name]
        with watching_embeddings(target) as embeddings:
            logits = torch.stack([target.classifier(shown[n % len(shown)]) for n in range(target.draws(draws))], 1)
        if not logits.isfinite().all():
            raise UserError(f"{target.name} gave outputs that are not finite; check that it did not diverge")
        purified = to_pixels(shown[0]) if target.is_defended else None
        drift = drift_from(clean, changed, embeddings, target) if embeddings else None
        found.append(Scored(logits.softmax(-1).cpu().numpy(), purified, drift))
    return found
