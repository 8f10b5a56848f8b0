"""Images of any size through a defence, as batches of overlapping windows."""

from collections import defaultdict
from functools import partial
from itertools import product
from typing import NamedTuple

import numpy as np
import torch

from robustpath.defences.base import Defence
from robustpath.imaging.batches import to_batch, to_pixels
from robustpath.runtime.compute import exact_kernels
from robustpath.runtime.memory import Shrinking
from robustpath.runtime.seeds import TileGenerators, seeded_generator

BATCH_PIXELS_ON_CPU, BATCH_PIXELS, MOST_IN_A_BATCH = 2**17, 2**20, 256


class _Window(NamedTuple):
    name: str
    pixels: np.ndarray
    kept: tuple[slice, slice]
    result: np.ndarray
    """The part of the image's result that the kept part fills."""


class Windowed:
    """A window's edges serve only as context. `resolution` is the side that the defence resizes to, or 0."""

    def __init__(
        self, defence: Defence, window: int, device: torch.device, seed: int | None = None, resolution: int = 0
    ) -> None:
        self.defence, self.window, self.device, self.seed, self.resolution = defence, window, device, seed, resolution
        self._batches: dict[tuple[int, ...], Shrinking] = {}

    def __call__(self, images: dict[str, np.ndarray]) -> list[np.ndarray]:
        """Each image's noise is seeded by its name."""
        results, alike = [], defaultdict(list)
        for name, pixels in images.items():
            results.append(result := np.empty_like(pixels))
            defence = self.defence.for_image(pixels)
            for number, sides in enumerate(product(*(_cuts(length, self.window) for length in pixels.shape[:2]))):
                place, kept = zip(*sides, strict=True)
                window = _Window(f"{name}/{number}", pixels[place], kept, result[place][kept])
                alike[defence, window.pixels.shape].append(window)
        for (defence, shape), windows in alike.items():
            batches = self._batches.setdefault(shape, Shrinking(self._batch_size(shape)))
            list(batches.over(slice(0, len(windows)), partial(self._fill, defence, windows, batches)))
        return results

    def _batch_size(self, shape: tuple[int, ...]) -> int:
        if self.seed is not None and shape[0] != shape[1]:  # a crop seldom has company to fill a batch
            return 1
        room = BATCH_PIXELS_ON_CPU if self.device.type == "cpu" else BATCH_PIXELS
        return min(MOST_IN_A_BATCH, max(1, room // (self.resolution**2 or shape[0] * shape[1])))

    @torch.no_grad()
    def _fill(self, defence: Defence, windows: list[_Window], batches: Shrinking, span: slice) -> None:
        batch, generators = windows[span], None
        if self.seed is not None and defence is self.defence:
            # Kernels round differently for each size of batch, so a short one is filled up.
            batch += batch[:1] * (batches.size - len(batch))
            generators = TileGenerators([seeded_generator(self.seed, window.name) for window in batch])
        with exact_kernels():
            purified = to_pixels(defence(to_batch(np.stack([each.pixels for each in batch]), self.device), generators))
        for window, pixels in zip(windows[span], purified, strict=False):
            window.result[:] = pixels[window.kept]


def _cuts(length: int, window: int) -> list[tuple[slice, slice]]:
    """Each window along one side, and the part of it to keep."""
    margin = window // 16
    starts = [*range(0, length - window, window - 2 * margin), max(length - window, 0)]
    ends = [*(start + margin for start in starts[1:]), length]
    return [
        (slice(start, start + window), slice(margin if start else 0, end - start))
        for start, end in zip(starts, ends, strict=True)
    ]
