"""Links through which DVC sees files that are at no fixed path.

dvc.yaml cannot list an optional dependency, or the tiles of a manifest, so it lists these links. DVC fails
on a broken link, so each is renewed by a stage that runs before the one which depends on it. That stage
also lists their targets in an output that DVC does not cache: after a `dvc checkout` the list no longer
matches dvc.lock, and the stage runs again.
"""

import os
import shutil
from collections.abc import Iterable
from pathlib import Path

from robustpath.errors import UserError
from robustpath.pipeline.paths import GENERATED, WATCH

NOT_EMPTY = "DVC warns about an empty dependency.\n"


def watch_path(name: str, target: Path | None) -> list[Path]:
    """A file, or a folder with whatever comes to lie in it. Returns the targets, as `watch_files` does."""
    link = WATCH / name
    link.parent.mkdir(parents=True, exist_ok=True)
    link.unlink(missing_ok=True)
    if target is None:
        link.write_text(NOT_EMPTY)
        return []
    _link(link, target)
    return [target]


def watch_files(name: str, files: Iterable[Path]) -> list[Path]:
    """The links repeat the files' paths, so that DVC's message about a missing one names it."""
    folder, targets = WATCH / name, sorted(set(files))
    shutil.rmtree(folder, ignore_errors=True)  # removes the links, never what they point to
    folder.mkdir(parents=True)
    (folder / "about.txt").write_text(NOT_EMPTY)
    for file in targets:
        link = folder.joinpath("_", *("up" if part == ".." else part.strip(os.sep) or "root" for part in file.parts))
        link.parent.mkdir(parents=True, exist_ok=True)
        _link(link, file)
    return targets


def list_targets(listing: Path, targets: list[Path]) -> None:
    listing.write_bytes(b"\n".join([b"DVC watches:", *map(os.fsencode, targets)]))


def refuse_generated(paths: Iterable[Path]) -> None:
    """DVC deletes a stage's outputs before it runs the stage."""
    generated = {folder.resolve() for folder in GENERATED}
    for path in paths:
        for place in {path.resolve(), path.parent.resolve() / path.name}:
            if not generated.isdisjoint([place, *place.parents]):
                raise UserError(f"{path} lies in a folder that `dvc repro` deletes and writes anew; copy it elsewhere")


def _link(link: Path, target: Path) -> None:
    """A path that the user gave from the workspace stays relative to it, so the workspace can be moved or copied."""
    link.symlink_to(Path(os.path.relpath(Path.cwd(), link.parent.resolve())) / target)
