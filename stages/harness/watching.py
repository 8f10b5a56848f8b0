"""Links through which DVC sees files that are not at any fixed path.

dvc.yaml cannot list an optional dependency, or the tiles of a manifest. It lists these links instead.
"""

import shutil
from pathlib import Path

import robustpath
from stages.harness.paths import WATCH


def watch(root: Path | None, files: list[Path]) -> None:
    """DVC then notices a new release of the package, anything under the folder `root`, and each of `files`."""
    shutil.rmtree(WATCH, ignore_errors=True)  # removes the links, never what they point to
    (WATCH / "files").mkdir(parents=True)
    (WATCH / "package").symlink_to(Path(robustpath.__path__[0]).resolve())
    if root:
        (WATCH / "root").symlink_to(root.resolve())
    else:
        (WATCH / "root").mkdir()
    for number, file in enumerate(files):
        (WATCH / "files" / str(number)).symlink_to(file.absolute())
