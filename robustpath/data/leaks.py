"""Finding what lies on two sides."""

from collections.abc import Hashable, Sequence
from typing import Literal

from robustpath.data.collection import Entry


def straddling(
    entries: Sequence[Entry], keys: Sequence[Hashable], side: Literal["split", "group", "label"]
) -> list[str]:
    """For each key whose entries differ in the column `side`, two of them that show it. Empty keys match nothing."""
    first_with: dict[Hashable, Entry] = {}
    found: dict[Hashable, str] = {}
    for entry, key in zip(entries, keys, strict=True):
        first = first_with.setdefault(key, entry)
        if key and getattr(first, side) != getattr(entry, side):
            found.setdefault(key, f"{first.id} ({getattr(first, side)}) with {entry.id} ({getattr(entry, side)})")
    return list(found.values())
