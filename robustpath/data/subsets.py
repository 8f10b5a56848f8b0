"""Seeded subsets that keep the classes' proportions and nest."""

import numpy as np

from robustpath.data.store import Split, TileStore


def stratified_order(labels: np.ndarray, seed: int) -> np.ndarray:
    """A permutation whose every prefix holds each class in close to its overall share."""
    random = np.random.default_rng(seed)
    position = np.empty(len(labels))
    for label in np.unique(labels):
        members = random.permutation(np.flatnonzero(labels == label))
        position[members] = (np.arange(len(members)) + 0.5) / len(members)
    return np.lexsort((random.random(len(labels)), position))


def subset(store: TileStore, split: Split, seed: int, tiles: int | None = None) -> np.ndarray:
    """Rows of the store. None takes the whole split."""
    rows = store.rows(split)
    return rows[stratified_order(store.labels[rows], seed)][:tiles]
