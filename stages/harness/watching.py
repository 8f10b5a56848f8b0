"""Links through which DVC sees files that are at no fixed path.

dvc.yaml cannot list an optional dependency, or the tiles of a manifest, so it lists these links. DVC fails
on a broken link, so each is renewed by a stage that runs before the one which depends on it.
"""

import shutil
from collections.abc import Iterable
from pathlib import Path

from stages.harness.paths import WATCH

NOT_EMPTY = "DVC warns about an empty dependency.\n"


def watch_path(name: str, target: Path | None) -> None:
    """A file, or a folder with whatever comes to lie in it."""
    link = WATCH / name
    link.parent.mkdir(parents=True, exist_ok=True)
    link.unlink(missing_ok=True)
    if target:
        link.symlink_to(target.absolute())
    else:
        link.write_text(NOT_EMPTY)


def watch_files(name: str, files: Iterable[Path]) -> None:
    """The links repeat the files' paths, so that DVC's message about a missing one names it."""
    folder = WATCH / name
    shutil.rmtree(folder, ignore_errors=True)  # removes the links, never what they point to
    folder.mkdir(parents=True)
    (folder / "about.txt").write_text(NOT_EMPTY)
    for file in {file.parent.resolve() / file.name for file in files}:
        link = folder / file.relative_to(file.anchor)
        link.parent.mkdir(parents=True, exist_ok=True)
        link.symlink_to(file)
