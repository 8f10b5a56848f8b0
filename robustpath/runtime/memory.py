"""Going on with less at a time when a GPU runs out of memory."""

import gc
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import TypeVar

import torch

T = TypeVar("T")


@dataclass
class Shrinking:
    """`size` is halved whenever memory runs out, and stays so for later work."""

    size: int

    def over(self, span: slice, work: Callable[[slice], T]) -> Iterator[T]:
        start = span.start
        while start < span.stop:
            stop = min(start + self.size, span.stop)
            try:
                result = work(slice(start, stop))
            except torch.OutOfMemoryError:
                if stop - start == 1:
                    raise
                self.size = (stop - start) // 2
            else:
                yield result
                start = stop
                continue
            gc.collect()  # here, where the error no longer holds the tensors of the failed try


def fits(work: Callable[[], object]) -> bool:
    try:
        work()
    except torch.OutOfMemoryError:
        pass
    else:
        return True
    gc.collect()
    return False
