"""The standard set of changes, beside the same passes through the model alone."""

import time
from collections.abc import Iterator

import torch

from benchmarks.common import Setting
from benchmarks.references import metered
from robustpath import evaluate, load_classifier
from robustpath.data.store import TileStore
from robustpath.pipeline.paths import TILES

BATCH, TIMED_BATCHES = 64, 16


def _seconds_a_tile(setting: Setting, backward: bool) -> float:
    """In float32, as scores are."""
    model = load_classifier(setting.classifier).to(setting.compute.device, memory_format=torch.channels_last)
    model.requires_grad_(False)
    tiles = setting.tiles(BATCH)[0].requires_grad_(backward)
    ends = []
    for _ in range(TIMED_BATCHES + 1):  # the first warms up
        total = model(tiles).sum()
        (torch.autograd.grad(total, tiles)[0] if backward else total).cpu()
        ends.append(time.perf_counter())
    return (ends[-1] - ends[0]) / TIMED_BATCHES / BATCH


def standard_set(setting: Setting) -> Iterator[str]:
    tiles, model = TileStore(setting.workspace / TILES).split("test"), load_classifier(setting.classifier)
    began = time.perf_counter()
    with metered(model) as cost:
        evaluate(model, tiles)
    whole = time.perf_counter() - began
    forward, both = (_seconds_a_tile(setting, backward) for backward in (False, True))
    alone = (cost.forward - cost.backward) * forward + cost.backward * both
    name = f"The standard set against its passes alone, {setting.classifier.name}, {len(tiles)} tiles"
    passes = f"{cost.forward:,} forward and {cost.backward:,} backward"
    yield f"| {name} | {alone:.3g} s | {whole:.3g} s | {whole / alone:.2f}x the time | {passes} |"
