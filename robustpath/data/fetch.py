"""From any source to the tile store.

A source is a module in `SOURCES` with `load`, and `files_read` if it has a root.
"""

from importlib import import_module
from pathlib import Path
from types import ModuleType

from robustpath.config.data import Data
from robustpath.config.tables import SOURCES
from robustpath.errors import UserError


def fetch(config: Data, seed: int, out: Path) -> None:
    """Writes the store that `TileStore` reads into the folder `out`."""
    from robustpath.data.writing import write_store  # here, so that `files_read` does not wait for pandas

    write_store(_source(config).load(config, seed), config, seed, out)


def files_read(config: Data) -> list[Path]:
    """The user's files that `fetch` would read. Raises for every mistake that shows without decoding pixels."""
    return _source(config).files_read(config) if config.root else []


def _source(config: Data) -> ModuleType:
    if config.root and not Path(config.root).exists():
        raise UserError(f"data.root: {Path(config.root).absolute()} does not exist; correct the path")
    return import_module(SOURCES[config.source])
