"""Timing a few steps of real work, and the memory of its tensors."""

import time
import weakref
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from statistics import median
from typing import Any, NamedTuple, Self

import torch
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from robustpath.runtime.compute import Compute
from robustpath.runtime.job import Job

WARM_UP, MOST_STEPS, ENOUGH_SECONDS = 2, 12, 1.0


class TensorMemory(TorchDispatchMode):
    """The most bytes that the tensors made inside it hold at one time. It works on any device, and on fake tensors."""

    def __init__(self) -> None:
        super().__init__()
        self.held, self.peak, self._seen = 0, 0, weakref.WeakSet[torch.UntypedStorage]()

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **(kwargs or {}))
        for tensor in tree_leaves(result):
            if isinstance(tensor, Tensor):
                self.count(tensor)
        return result

    def count(self, tensor: Tensor) -> None:
        if (storage := tensor.untyped_storage()) not in self._seen:
            self._seen.add(storage)
            self._change(size := storage.nbytes())
            weakref.finalize(storage, self._change, -size)

    def _change(self, size: int) -> None:
        self.held += size
        self.peak = max(self.peak, self.held)


class _Enough(Exception):
    pass


@dataclass
class _Watch:
    """In the place of a progress bar, which a training loop tells of each step."""

    most: int
    total: int = 0
    times: list[float] = field(default_factory=list)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        pass

    def set_postfix(self, *figures: object, **options: object) -> None:
        pass

    def update(self, count: int = 1) -> None:
        self.times.append(time.perf_counter())
        timed = self.times[WARM_UP - 1 :]
        if len(self.times) >= self.most or (len(timed) > 1 and timed[-1] - timed[0] > ENOUGH_SECONDS):
            raise _Enough


@dataclass(frozen=True)
class _Watched(Job):
    watch: Any = None

    def bar(self, title: str, total: int, done: int = 0, unit: str = "step") -> Any:
        self.watch.total, self.watch.times = total, []
        return self.watch


class Cost(NamedTuple):
    seconds: float
    memory: float
    """Of tensors, in bytes."""


def training_cost(train: Callable[[Job], object], compute: Compute) -> Cost:
    """Of all its steps, from the first few."""
    watch, memory, began = _Watch(WARM_UP + MOST_STEPS), TensorMemory(), time.perf_counter()
    with suppress(_Enough):
        train(_Watched(compute, 0, watch=watch))
    steps = [after - before for before, after in zip(watch.times, watch.times[1:], strict=False)]
    seconds = time.perf_counter() - began + median(steps[WARM_UP - 1 :] or [0]) * (watch.total - len(watch.times))
    with suppress(_Enough), memory:
        train(_Watched(compute, 0, watch=_Watch(2)))  # the second step holds the optimiser's moments too
    return Cost(seconds, memory.peak)


def cost_of(work: Callable[[], Tensor]) -> Cost:
    """Of one call, once it is warm. Copying its result to the CPU waits for a GPU to finish."""
    work()
    with TensorMemory() as memory:
        work()
    seconds: list[float] = []
    while len(seconds) < 3 and sum(seconds) < ENOUGH_SECONDS:
        began = time.perf_counter()
        work().cpu()
        seconds.append(time.perf_counter() - began)
    return Cost(median(seconds), memory.peak)
