"""Long work that survives being killed: where it runs, its seed, and where it keeps its progress."""

import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from tqdm import tqdm

from robustpath.runtime.compute import Compute
from robustpath.runtime.files import replacing
from robustpath.runtime.seeds import derive_seed, seed_globals

Arrays = dict[str, np.ndarray]


def spans_of(tiles: int, size: int) -> list[slice]:
    return [slice(start, min(start + size, tiles)) for start in range(0, tiles, size)]


@dataclass(frozen=True)
class Chunks:
    """Finished chunks on disk, read one at a time."""

    spans: list[slice]
    files: list[Path]

    def each(self, key: str) -> Iterator[np.ndarray]:
        for file in self.files:
            with np.load(file) as arrays:
                yield arrays[key]

    def joined(self, key: str, axis: int = 0) -> np.ndarray:
        return np.concatenate(list(self.each(key)), axis)

    def reader(self, key: str) -> Callable[[slice], np.ndarray]:
        """Reads rows of an array that may be too large to join."""

        def read(span: slice) -> np.ndarray:
            size = self.spans[0].stop
            wanted = slice(span.start // size, (span.stop - 1) // size + 1)
            offset = wanted.start * size
            return Chunks(self.spans[wanted], self.files[wanted]).joined(key)[span.start - offset : span.stop - offset]

        return read

    def save(self, key: str, path: Path) -> None:
        """Joins an array into one .npy file without holding it in memory."""
        with replacing(path) as partial, partial.open("wb") as stream:
            for number, array in enumerate(self.each(key)):
                if number == 0:
                    header = np.lib.format.header_data_from_array_1_0(np.ascontiguousarray(array))
                    header["shape"] = (self.spans[-1].stop, *array.shape[1:])
                    np.lib.format.write_array_header_1_0(stream, header)
                stream.write(array.tobytes())


@dataclass(frozen=True)
class Job:
    """`progress` must be a folder that belongs to exactly these parameters, inputs and code."""

    compute: Compute
    seed: int
    progress: Path
    checkpoint_seconds: float = 60

    def bar(self, title: str, total: int, done: int = 0, unit: str = "step") -> Any:
        interval = 0.5 if sys.stderr.isatty() else 30  # a log file keeps every refresh
        hidden = not self.compute.is_main
        return tqdm(desc=title, total=total, initial=done, unit=unit, mininterval=interval, disable=hidden)

    def in_chunks(self, title: str, tiles: int, size: int, work: Callable[[slice], Arrays]) -> Chunks:
        """Shares the unfinished chunks among the processes. Each has its own seed, whoever runs it and whenever."""
        spans = spans_of(tiles, size)
        files = [self.progress / title / f"{span.start}.npz" for span in spans]
        own = list(zip(spans, files, strict=True))[self.compute.rank :: self.compute.processes]
        pending = [(span, file) for span, file in own if not file.exists()]
        with self.bar(title, len(own), len(own) - len(pending), "chunk") as bar:
            for span, file in pending:
                seed_globals(derive_seed(self.seed, title, span.start))
                arrays: dict[str, Any] = work(span)
                with replacing(file) as partial:
                    np.savez(partial, **arrays)
                bar.update()
        self.compute.wait_for_all()
        return Chunks(spans, files)
