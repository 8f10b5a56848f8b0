"""Long work that survives being killed: where it runs, its seed, and where it keeps its progress."""

import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import quote

import numpy as np
from tqdm import tqdm

from robustpath.runtime.compute import Compute
from robustpath.runtime.files import replacing
from robustpath.runtime.memory import Shrinking
from robustpath.runtime.seeds import derive_seed, seed_globals

Arrays = dict[str, np.ndarray]


def spans_of(tiles: int, size: int) -> list[slice]:
    return [slice(start, min(start + size, tiles)) for start in range(0, tiles, size)]


@dataclass(frozen=True)
class Chunks:
    """Finished chunks, in memory or as files. An array has a row for each of the chunk's tiles, or for some."""

    size: int
    parts: list[Arrays | Path]

    def joined(self, prefix: str) -> Arrays:
        """The arrays whose names start so, by the rest of their names."""
        parts = [_read(part, prefix) for part in self.parts]
        names = dict.fromkeys(name for part in parts for name in part)
        return {name: np.concatenate([part[name] for part in parts if name in part]) for name in names}


@dataclass(frozen=True)
class ChunkRows:
    """The first `count` rows of an array that may be too large to join."""

    chunks: Chunks
    name: str
    count: int

    def __len__(self) -> int:
        return self.count

    def __getitem__(self, span: slice) -> np.ndarray:
        (start, stop, _), size = span.indices(self.count), self.chunks.size
        first = start // size
        held = Chunks(size, self.chunks.parts[first : max(first, (stop - 1) // size) + 1]).joined(self.name)[""]
        return held[start - first * size : stop - first * size]


def _read(part: Arrays | Path, prefix: str) -> Arrays:
    if isinstance(part, Path):
        with np.load(part) as stored:
            return _read(stored, prefix)
    return {name.removeprefix(prefix): part[name] for name in part if name.startswith(prefix)}


@dataclass(frozen=True)
class Job:
    """`progress` must be a folder that belongs to exactly these parameters, inputs and code. None writes nothing."""

    compute: Compute
    seed: int
    progress: Path | None = None
    checkpoint_seconds: float = 60
    is_quiet: bool = False

    def bar(self, title: str, total: int, done: int = 0, unit: str = "step") -> Any:
        interval = 0.5 if sys.stderr.isatty() else 30  # a log file keeps every refresh
        hidden = self.is_quiet or not self.compute.is_main
        return tqdm(desc=title, total=total, initial=done, unit=unit, mininterval=interval, disable=hidden)

    def in_chunks(self, title: str, tiles: int, size: int, work: Callable[[slice], Arrays]) -> Chunks:
        """Shares the unfinished chunks among the processes. Each has its own seed, whoever runs it and whenever."""
        spans, parts = spans_of(tiles, size), list[Arrays | Path]()
        shrinking = Shrinking(size)

        def seeded(part: slice) -> Arrays:
            seed_globals(derive_seed(self.seed, title, part.start))
            return work(part)

        own = spans[self.compute.rank :: self.compute.processes]
        with self.bar(title, sum(span.stop - span.start for span in own), unit="tile") as bar:
            for number, span in enumerate(spans):
                file = self.progress and self.progress / quote(title, safe=" ") / f"{span.start}-{span.stop}.npz"
                arrays: dict[str, Any] = {}
                if number % self.compute.processes == self.compute.rank:
                    if not (file and file.exists()):
                        arrays = Chunks(size, [*shrinking.over(span, seeded)]).joined("")
                    if file and arrays:
                        with replacing(file) as partial:
                            np.savez(partial, **arrays)
                    bar.update(span.stop - span.start)
                parts.append(file or arrays)
        self.compute.wait_for_all()
        return Chunks(size, parts)
