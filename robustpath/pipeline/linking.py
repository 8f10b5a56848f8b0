"""Holding the tile store's pixels once, though DVC's cache and each further fold or seed have a copy.

DVC's own hard links would apply to every output, and an edit to a linked report would then change the cache too.
"""

import filecmp
import os
import tempfile
from contextlib import suppress
from pathlib import Path

from robustpath.pipeline.paths import TILES

PIXELS, CACHE = TILES / "tiles.npy", Path(".dvc/cache/files")
READ_ONLY = 0o444


def link_own_tiles() -> None:
    if PIXELS.exists() and PIXELS.stat().st_nlink == 1:
        _link_copies(list(CACHE.glob("*/*/*")))


def link_tiles_of(run: Path) -> None:
    _link_copies([run / PIXELS, *(run / CACHE).glob("*/*/*")])


def can_link() -> bool:
    with tempfile.TemporaryDirectory(dir=".") as folder, suppress(OSError):
        Path(folder, "file").touch()
        os.link(Path(folder, "file"), Path(folder, "link"))
        return True
    return False


def cache_takes_room() -> bool:
    """Whether DVC keeps a true copy of each output on this disk, and not a link or a clone, or a cache elsewhere."""
    from dvc.config import Config
    from dvc_objects.fs import localfs
    from dvc_objects.fs.generic import test_links

    settings = Config(".dvc")["cache"]
    with tempfile.TemporaryDirectory(dir=".") as folder:
        kind, *_ = test_links(
            [*(settings.get("type") or ["reflink"]), "copy"], localfs, folder, localfs, f"{folder}/file"
        )
    elsewhere = Path(settings.get("dir") or ".")
    return kind == "copy" and (not elsewhere.exists() or elsewhere.stat().st_dev == Path().stat().st_dev)


def _link_copies(files: list[Path]) -> None:
    """Only a file with the same bytes is replaced, and the shared one becomes read-only."""
    link, size = TILES.with_name(".tiles-link"), PIXELS.stat().st_size
    for file in files:
        with suppress(OSError):  # a file system without hard links, or a cache on another one
            if file.stat().st_size == size and file.stat().st_dev == PIXELS.stat().st_dev and not file.samefile(PIXELS):
                link.unlink(missing_ok=True)
                os.link(PIXELS, link)
                if filecmp.cmp(link, file, shallow=False):
                    link.chmod(READ_ONLY)
                    link.replace(file)
    link.unlink(missing_ok=True)
