"""Finding a published archive on disk, and reporting a damaged one."""

import gzip
import tarfile
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from robustpath.errors import UserError


def archive_at(root: Path, name: str) -> Path | None:
    """`data.root` may name the archive, or a folder that holds it under its published name."""
    return next((path for path in (root, root / name) if path.is_file()), None)


@contextmanager
def reading(archive: Path) -> Iterator[None]:
    try:
        yield
    except (zipfile.BadZipFile, tarfile.TarError, gzip.BadGzipFile, zlib.error, EOFError) as error:
        cause = str(error).splitlines()[0].rstrip(":")
        raise UserError(f"{archive} is cut off or is not the expected archive ({cause}); replace it") from None
