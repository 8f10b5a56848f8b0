"""The `data` section."""

import re
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, PlainValidator, model_validator

from robustpath.config.base import Count, KeyedError, PositiveCount, Section, Share, TileSize, UserPath, as_list, one_of
from robustpath.config.tables import SOURCES

PATHMNIST_SIZES = (28, 64, 128, 224)
MOST_FOLDS = 100


def _folds(value: Any) -> Any:
    if isinstance(value, list | tuple):
        value = tuple(tuple(as_list(fold)) for fold in value)
        is_sound = len(value) > 1 and all(fold and all(type(name) in (str, int) for name in fold) for fold in value)
    else:
        is_sound = value is None or (type(value) is int and 2 <= value <= MOST_FOLDS)
    if not is_sound:
        raise ValueError(f"write a number from 2 to {MOST_FOLDS}, or each fold's groups, such as [[a, b], [c, d]]")
    return value


class Data(Section):
    source: Annotated[str, one_of(SOURCES), BeforeValidator(lambda name: str(name).lower())] = "phantom"
    """Where the tiles come from. `phantom` is synthetic."""
    root: UserPath | None = None
    """Your folder or manifest, or a copy of a public data set on disk. Empty means download."""
    size: TileSize = 32
    """Side of the stored tiles in pixels, 16 to 1024. PathMNIST comes in 28, 64, 128 and 224."""
    path_pattern: str | None = None
    """`manifest`: where the file of an id lies, such as `train/{}.tif`. Empty means that the manifest lists paths."""
    group_pattern: str | None = None
    """`folder`, `manifest`: a regular expression whose first group reads the patient or slide from a file name."""
    val_share: Share = 0.15
    """Share of the tiles for validation, where robustpath makes the split."""
    test_share: Share = 0.15
    """Share of the tiles for testing, where robustpath makes the split."""
    folds: Annotated[int | tuple[tuple[str | int, ...], ...] | None, PlainValidator(_folds)] = None
    """[Folds](recipes.md#folds-and-seeds) by patient or slide, in place of any given split: their number, or a list of
    the groups in each."""
    fold: PositiveCount | None = None
    """Run this one of the `folds` alone, counted from 1. Empty runs all, and pools them."""
    seed: Count | None = None
    """Seeds the phantom, the split and the folds. Empty means the top-level `seed`."""
    task: Literal["binary", "subtype"] = "binary"
    """`breakhis`: benign against malignant, or the eight subtypes."""
    magnification: Literal[40, 100, 200, 400, "all"] = "all"
    """`breakhis`: 40, 100, 200, 400 or `all`."""
    slides: Count = 40
    """`phantom`: slides to render, each with its own staining; at least 3."""
    tiles_per_slide: PositiveCount = 72
    """`phantom`: tiles on each slide, spread evenly over the nine classes; at least 9."""

    @property
    def fold_count(self) -> int:
        return len(self.folds) if isinstance(self.folds, tuple) else self.folds or 0

    @model_validator(mode="after")
    def _fits_source(self) -> Self:
        if (self.fold or 0) > self.fold_count:
            raise KeyedError("fold", f"`folds` gives {self.fold_count}; choose among them, or remove this key")
        if self.source in ("folder", "manifest") and not self.root:
            raise KeyedError("root", f"set it to the path of your {self.source}")
        if self.source == "phantom" and self.root:
            raise KeyedError("root", "the phantom reads no files; change data.source, or leave data.root empty")
        if self.source == "phantom" and self.slides < 3:
            raise KeyedError("slides", "three splits need at least 3 slides")
        if self.source == "phantom" and self.tiles_per_slide < 9:
            raise KeyedError("tiles_per_slide", "nine classes need at least 9 tiles on a slide")
        if self.source == "pathmnist" and self.size not in PATHMNIST_SIZES:
            raise KeyedError("size", f"PathMNIST has no {self.size} px tiles; choose from {PATHMNIST_SIZES}")
        if not (self.val_share > 0 and self.test_share > 0 and self.val_share + self.test_share < 1):
            raise KeyedError("test_share", "val_share and test_share must be above 0 and add up to less than 1")
        return self

    @model_validator(mode="after")
    def _has_usable_patterns(self) -> Self:
        if self.path_pattern is not None:
            if self.source != "manifest":
                raise KeyedError("path_pattern", "it applies to a manifest only; remove it")
            if "{}" not in self.path_pattern:
                raise KeyedError("path_pattern", "write {} where the id goes, as in train/{}.tif")
        if self.group_pattern is not None:
            if self.source not in ("folder", "manifest"):
                raise KeyedError("group_pattern", "it applies to a folder or a manifest only; remove it")
            try:
                groups = re.compile(self.group_pattern).groups
            except re.error as error:
                raise KeyedError("group_pattern", f"not a regular expression ({error})") from None
            if not groups:
                raise KeyedError("group_pattern", "put round brackets around the part that names the patient or slide")
        return self
