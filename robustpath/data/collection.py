"""What a source hands to `fetch`."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

import numpy as np

SPLITS = ("train", "val", "test")
MIXED_INTO_FOLDS = "Tiles that were given for training are tested too, in their own fold."
INFLATES = "which inflates accuracy"  # a note with these words opens the report


class Entry(NamedTuple):
    """A row of the index. An empty group is unknown; an empty split is for `fetch` to choose."""

    id: str
    label: str
    group: str = ""
    split: str = ""


@dataclass(frozen=True)
class Credit:
    title: str
    licence: str
    citation: str
    synthetic: bool = False


@dataclass(frozen=True)
class Collection:
    credit: Credit
    classes: list[str]
    entries: list[Entry]
    pixels: Iterable[tuple[int, np.ndarray]]
    """Each entry's position and its uint8 RGB image at any size, once, in the order that is quickest to read."""
    on_leak: Literal["refuse", "note"] = "note"
    """A user can mend their own split. A published one has to stay as it is."""
    notes: list[str] = field(default_factory=list)


def partial_copy_notes(found: int, published: int) -> list[str]:
    if found == published:
        return []
    return [f"This copy has {found:,} images and the published set has {published:,}, so results do not compare."]
