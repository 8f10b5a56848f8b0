"""The peak memory of each kind of stage of `sawr-paper`, with Stable Diffusion v1.5's exact architecture.

On a GPU it is torch's own figure. Without one, the same code runs on fake tensors, which have sizes and no values.
"""

import argparse
import copy
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any
from unittest import mock

import torch
from torch._subclasses.fake_tensor import FakeTensor, FakeTensorMode
from torch.nn import functional

from benchmarks.common import preset
from benchmarks.stable_diffusion import random_v15
from robustpath.attacks.base import NOISE_DRAWS
from robustpath.classifiers.model import create
from robustpath.defences.diffusion.one_step import OneStepPurifier
from robustpath.doctor.meters import TensorMemory
from robustpath.doctor.stand_ins import synthetic_tiles
from robustpath.runtime.compute import Compute, compute_on
from robustpath.runtime.job import Job
from robustpath.runtime.placing import frozen, placed
from robustpath.runtime.speed import FastClassifier, lowered
from robustpath.training.distillation import Distillation
from robustpath.training.loop import Objective, try_step
from robustpath.training.teacher import Denoising

PARAMS = preset("sawr-paper")
SIZE = PARAMS.data.size
STORE = synthetic_tiles(SIZE, {"train": 64})
Work = Callable[[Compute, int], None]


def _step(objective: Objective, compute: Compute, tiles: int) -> None:
    try_step(placed(objective, compute), STORE.rows("train")[:tiles], 0, compute)


def _teacher(compute: Compute, tiles: int) -> None:
    model = random_v15()
    model.codec.requires_grad_(False)
    _step(Denoising(Job(compute, 0), PARAMS.teacher, STORE, model), compute, tiles)


def _distillation(compute: Compute, tiles: int) -> None:
    entry = PARAMS.purifiers["sawr"]
    entry = entry.model_copy(update={"attack": entry.attack.model_copy(update={"steps": 2})})  # more hold no more
    _step(Distillation(Job(compute, 0), entry, STORE, random_v15(), create("resnet50", 9, SIZE)), compute, tiles)


def _purifying(compute: Compute, tiles: int) -> None:
    purifier, classifier = (
        frozen(OneStepPurifier(random_v15(), 199), compute),
        frozen(create("resnet50", 9, SIZE), compute),
    )
    with torch.no_grad():
        classifier(purifier(torch.rand(tiles, 3, SIZE, SIZE, device=compute.device), torch.default_generator))


def _attacking(compute: Compute, tiles: int) -> None:
    """As a `Target` does, it holds the exact models beside their fast copies."""
    purifier, classifier = (
        frozen(OneStepPurifier(random_v15(), 199), compute),
        frozen(create("resnet50", 9, SIZE), compute),
    )
    fast, batch = FastClassifier(classifier, SIZE, compute), torch.rand(tiles, 3, SIZE, SIZE, device=compute.device)
    with compute.autocast():
        shown = lowered(purifier, compute).draws(batch.requires_grad_(), NOISE_DRAWS, torch.default_generator)
    torch.autograd.grad(fast(shown).sum(), batch)


@contextmanager
def _as_on_a_gpu() -> Iterator[None]:
    """Fake tensors under the CPU's autocast, with the norms in float32 as CUDA's autocast has them."""

    def in_float32(norm: Any) -> Any:
        return lambda maps, *rest: norm(maps.float(), *rest)

    def copied(tensor: Any, _: object) -> Any:
        clone = tensor.detach().clone()
        return torch.nn.Parameter(clone, tensor.requires_grad) if isinstance(tensor, torch.nn.Parameter) else clone

    with ExitStack() as stack:
        for name in ("group_norm", "layer_norm"):
            stack.enter_context(mock.patch.object(functional, name, in_float32(getattr(functional, name))))
        stack.enter_context(mock.patch("robustpath.runtime.speed._streamlined", lambda model, _: copy.deepcopy(model)))
        # Fake tensors can be neither swapped nor copied as modules do it.
        stack.enter_context(mock.patch("torch.utils.swap_tensors", lambda old, new: setattr(old, "data", new.data)))
        stack.enter_context(mock.patch.object(FakeTensor, "__deepcopy__", copied))
        stack.enter_context(FakeTensorMode(allow_non_fake_inputs=True))
        yield


def _gigabytes(work: Work, tiles: int) -> float:
    if torch.cuda.is_available():
        torch.cuda.reset_peak_memory_stats()
        work(compute_on("cuda"), tiles)
        return torch.cuda.max_memory_allocated() / 1e9
    with _as_on_a_gpu(), TensorMemory() as memory:
        work(Compute(torch.device("cpu"), bfloat16=True), tiles)
    return memory.peak / 1e9


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--limit", type=float, default=19, help="GB for tensors: tiles are halved until they fit")
    limit, chunk = parser.parse_args().limit, PARAMS.evaluation.chunk
    print("On a GPU" if torch.cuda.is_available() else "On fake tensors")
    print("\n| Stage | Tiles at once | Peak |\n|---|---|---|")
    for name, work, tiles in (
        ("teacher", _teacher, PARAMS.teacher.batch_size),
        ("distill", _distillation, PARAMS.purifiers["sawr"].batch_size),
        ("purify", _purifying, chunk),
        (f"adaptive, {NOISE_DRAWS} draws", _attacking, chunk // NOISE_DRAWS),
    ):
        while tiles:
            print(f"| {name} | {tiles} | {(peak := _gigabytes(work, tiles)):.1f} GB |", flush=True)
            tiles = tiles // 2 * (peak > limit)


if __name__ == "__main__":
    main()
