"""The JSON that says what a defence's folder holds. A filter needs nothing more."""

from pathlib import Path
from typing import Any

from robustpath.runtime.files import read_description, write_description

FORMAT_VERSION = 1
DESCRIPTION_FILE = "purifier.json"
JOINT_CLASSIFIER = "classifier"  # the subfolder in which a jointly hardened purifier keeps its classifier


def describe(folder: Path, kind: str, settings: dict[str, Any], **more: Any) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    write_description(folder / DESCRIPTION_FILE, FORMAT_VERSION, {"kind": kind, "settings": settings, **more})


def description_of(folder: Path) -> dict[str, Any]:
    return read_description(folder / DESCRIPTION_FILE, FORMAT_VERSION)
