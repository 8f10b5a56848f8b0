"""The trained models that the benchmarks use, and a row of the table."""

import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import torch
from torch import Tensor

from robustpath.config.loading import parse_params, read_yaml
from robustpath.config.params import Params
from robustpath.config.presets import preset_text
from robustpath.data.batches import labelled_batch
from robustpath.data.store import TileStore
from robustpath.pipeline.paths import TILES
from robustpath.runtime.compute import Compute

COMMAND = [sys.executable, "-c", "from robustpath.cli import main; main()"]


@dataclass(frozen=True)
class Setting:
    workspace: Path
    compute: Compute
    classifier: Path
    robust: Path
    purifier: Path

    def tiles(self, count: int) -> tuple[Tensor, Tensor]:
        store = TileStore(self.workspace / TILES)
        return labelled_batch(store.split("val").shuffled(0), slice(count), self.compute.device)


def preset(name: str) -> Params:
    return parse_params(read_yaml(preset_text(name), name))


def row(name: str, peer: float, ours: float, note: str = "") -> str:
    return f"| {name} | {peer:.3g} s | {ours:.3g} s | {peer / ours:.1f}x | {note} |"


def seconds_of(work: Callable[[], object]) -> float:
    torch.manual_seed(0)
    began = time.perf_counter()
    work()
    return time.perf_counter() - began
