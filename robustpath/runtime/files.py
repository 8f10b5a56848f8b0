"""Writing files so that a crash leaves the old one or the new one, and naming them by content."""

import hashlib
import json
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from robustpath.errors import UserError


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yields a temporary path, which takes the place of `path` only if the block finishes."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".partial-{os.getpid()}-{path.name}")
    try:
        yield partial
        with partial.open("rb+") as written:
            os.fsync(written.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def files_under(path: Path) -> list[Path]:
    return sorted(file for file in path.rglob("*") if file.is_file()) if path.is_dir() else [path]


def content_digest(files: Iterable[Path]) -> str:
    digest = hashlib.sha256()
    for file in files:
        with file.open("rb") as stream:
            digest.update(hashlib.file_digest(stream, "sha256").digest())
    return digest.hexdigest()


def write_description(path: Path, format_version: int, fields: dict[str, Any]) -> None:
    path.write_text(json.dumps({"format_version": format_version, **fields}, indent=1) + "\n")


def read_description(path: Path, format_version: int) -> dict[str, Any]:
    """The fields of a stored folder's JSON, unless a later release wrote it."""
    if not path.is_file():
        raise UserError(f"{path.parent} has no {path.name}; name a folder that robustpath saved")
    fields = json.loads(path.read_text())
    if (found := fields.pop("format_version")) > format_version:
        raise UserError(f"{path} has format {found}, and this release reads up to {format_version}; upgrade robustpath")
    return fields
