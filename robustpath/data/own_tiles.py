"""What the `folder` and `manifest` sources share: checks on a user's labels, groups and splits."""

import re
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from robustpath.data.collection import Collection, Credit, Entry
from robustpath.data.images import MAX_SOURCE_SIDE, read_each
from robustpath.data.leaks import straddling
from robustpath.errors import UserError, few

MAX_TILES, MAX_CLASSES = 1_000_000, 256
SPLIT_NAMES = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("val", "valid", "validation", "dev"), "val"),
    **dict.fromkeys(("test", "testing"), "test"),
}


def plain(text: str) -> str:
    """One spelling for text that looks the same: macOS stores accents apart from their letters."""
    return unicodedata.normalize("NFC", text).strip()


def check_count(root: Path, count: int) -> None:
    if count > MAX_TILES:
        raise UserError(f"{root} has more than the limit of {MAX_TILES:,} tiles; list a sample of them in a manifest")


def group_in_name(path: Path, group_pattern: str | None) -> str:
    if not group_pattern:
        return ""
    match = re.search(plain(group_pattern), plain(path.name))
    if not (match and match[1]):
        raise UserError(f"data.group_pattern finds no group in the name of {path}; correct either")
    return match[1]


@dataclass(frozen=True)
class OwnTiles:
    root: Path
    files: dict[Entry, Path]
    notes: list[str]

    def __post_init__(self) -> None:
        entries = list(self.files)
        self._check_spelling("class", (entry.label for entry in entries))
        self._check_spelling("group", (entry.group for entry in entries))
        if not entries:
            raise UserError(f"{self.root} has no tiles; check the path")
        if len(self.classes) > MAX_CLASSES:
            raise UserError(
                f"{self.root} has {len(self.classes):,} classes ({few(self.classes)}), "
                f"and the limit is {MAX_CLASSES}; check that these are the labels"
            )
        if leaks := straddling(entries, [entry.group for entry in entries], "split"):
            raise UserError(
                f"{self.root}: {len(leaks):,} of the patients or slides lie in more than one split: {few(leaks)}; "
                "move each to one split"
            )

    def checked_for_a_store(self) -> Self:
        if len(self.classes) < 2:
            raise UserError(f"{self.root} has only the class {self.classes[0]}; add a second, or correct data.root")
        if all(entry.split == "val" for entry in self.files):
            raise UserError(f"{self.root} has only val tiles; call them test, or add train tiles")
        return self

    @property
    def classes(self) -> list[str]:
        return sorted({entry.label for entry in self.files})

    def collection(self) -> Collection:
        entries = sorted(self.files)
        pixels = enumerate(read_each([self.files[entry] for entry in entries], MAX_SOURCE_SIDE))
        credit = Credit(f"Your own tiles ({self.root.resolve().name})", "Not stated", "")
        return Collection(credit, self.classes, entries, pixels, on_leak="refuse", notes=self.notes)

    def _check_spelling(self, kind: str, names: Iterable[str]) -> None:
        """Tumour and tumour would be two classes; patients 007 and 7 could land on two sides."""
        first_like: dict[str, str] = {}
        for name in sorted(set(names)):
            words = " ".join(unicodedata.normalize("NFKC", name).casefold().split()).rstrip(".")
            likeness = re.sub(r"^0*(\d+)([.,]0)?$", r"\1", words)
            if (first := first_like.setdefault(likeness, name)) != name:
                raise UserError(
                    f"{self.root} has the {kind} {first!r} and the {kind} {name!r}; "
                    "spell them alike if they are one, or rename one if they are two"
                )
