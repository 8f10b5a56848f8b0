"""The folders in which stages keep unfinished work."""

import shutil
from pathlib import Path

from robustpath.pipeline.paths import LOCK, PROGRESS

_FINISHED = "finished"


def progress_folder(stage: str, key: str) -> Path:
    """Removes what the stage did under any other key."""
    folder = PROGRESS / stage / key
    for stale in set(folder.parent.glob("*/")) - {folder}:
        shutil.rmtree(stale, ignore_errors=True)
    (folder.parent / _FINISHED).unlink(missing_ok=True)
    return folder


def mark_finished(stage: str) -> None:
    """The work stays for now: if DVC is killed or fills the disk as it stores the outputs, it reruns the stage."""
    if (PROGRESS / stage).exists():
        (PROGRESS / stage / _FINISHED).touch()


def discard_progress(stage: str) -> None:
    shutil.rmtree(PROGRESS / stage, ignore_errors=True)


def clear_finished() -> None:
    """Of the stages that DVC has recorded since. The others will run again, so they count as unfinished."""
    for mark in PROGRESS.glob(f"*/{_FINISHED}"):
        if LOCK.exists() and LOCK.stat().st_mtime >= mark.stat().st_mtime:
            discard_progress(mark.parent.name)
        mark.unlink(missing_ok=True)
