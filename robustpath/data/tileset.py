"""Labelled tiles, wherever their pixels lie. Nothing here imports torch."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Protocol

import numpy as np
import pandas as pd

from robustpath.errors import UserError, few

IN_MEMORY = "arrays"  # the source of tiles that have only their positions for names


class Pixels(Protocol):
    """Tiles that are read when asked for. A slice or an array of rows gives RGB of shape (rows, height, width, 3)."""

    def __len__(self) -> int: ...

    def __getitem__(self, rows: Any, /) -> np.ndarray: ...


@dataclass(frozen=True)
class About:
    """Where the tiles came from. `notes` are sentences for the report, such as a class that a split lacks."""

    source: str
    title: str
    licence: str
    citation: str
    synthetic: bool
    size: int
    classes: list[str]
    digest: str
    notes: list[str] = field(default_factory=list)


class TileSet:
    """`tiles` is uint8. `index` has a row for each: id, label, group and split, all as text; a group may be empty."""

    def __init__(self, tiles: Pixels, index: pd.DataFrame, about: About) -> None:
        self.tiles, self.index, self.about = tiles, index, about

    def __len__(self) -> int:
        return len(self.index)

    @cached_property
    def labels(self) -> np.ndarray:
        """Positions in `about.classes`."""
        return pd.Index(self.about.classes).get_indexer(self.index["label"]).astype(np.int64)

    def rows(self, split: str) -> np.ndarray:
        return np.flatnonzero(self.index["split"] == split)

    def select(self, rows: np.ndarray) -> "TileSet":
        """These rows, without copying their pixels. The index keeps each tile's original row number."""
        return TileSet(_Selection(self.tiles, rows), self.index.iloc[rows], self.about)

    def split(self, name: str) -> "TileSet":
        return self.select(self.rows(name))

    def shuffled(self, seed: int) -> "TileSet":
        """In an order whose every prefix keeps the classes' proportions, so that smaller samples nest."""
        return self.select(stratified_order(self.labels, seed))

    def first(self, count: int | None) -> "TileSet":
        """None takes all."""
        return self.select(np.arange(len(self))[:count])

    def classes_among(self, outputs: list[str]) -> list[str]:
        """The classes to evaluate on, for a model with these outputs. With none, the tiles' own in sorted order."""
        own = self.about.classes
        if not outputs and all(map(str.isdecimal, own)) and own != sorted(own, key=int):
            raise UserError("classes: the outputs could be in the order 1, 2, 10 or 1, 10, 2; list them in order")
        if len(set(outputs)) < len(outputs):
            raise UserError("classes: a name is listed twice; list one for each of the model's outputs")
        if outputs and (unknown := sorted(set(own) - set(outputs))):
            raise UserError(
                f"classes: the tiles have {few(unknown)}, but the model has {few(outputs, 12)}; "
                "set `classes` to the tiles' names, in the order of the model's outputs"
            )
        return own if outputs in (own, []) else sorted(outputs)

    def with_classes(self, classes: list[str], is_assumed: bool, notes: Sequence[str] = ()) -> "TileSet":
        """`is_assumed` says that nobody stated the order of the model's outputs."""
        assumed = [f"The model's outputs were taken to stand for {few(classes, 12)}, in that order."] * is_assumed
        about = replace(self.about, classes=classes, notes=[*self.about.notes, *assumed, *notes])
        return TileSet(self.tiles, self.index, about)


@dataclass(frozen=True)
class _Selection:
    whole: Pixels
    rows: np.ndarray

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, rows: Any) -> np.ndarray:
        return self.whole[self.rows[rows]]


def has_one_label(index: pd.DataFrame) -> pd.Series:
    """By group: whether it has several tiles and all of one class, so that the slide or patient has a diagnosis."""
    labels = index[index["group"] != ""].groupby("group")["label"]
    return (labels.nunique() == 1) & (labels.size() > 1)


def stratified_order(labels: np.ndarray, seed: int) -> np.ndarray:
    """A permutation whose every prefix holds each class in close to its overall share."""
    random = np.random.default_rng(seed)
    position = np.empty(len(labels))
    for label in np.unique(labels):
        members = random.permutation(np.flatnonzero(labels == label))
        position[members] = (np.arange(len(members)) + 0.5) / len(members)
    return np.lexsort((random.random(len(labels)), position))
