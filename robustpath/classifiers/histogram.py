"""The baseline: a random forest on colour histograms, held as tensors so that it is saved without a pickle."""

from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from torch import Tensor, nn

from robustpath.data.tileset import TileSet
from robustpath.errors import UserError
from robustpath.imaging.batches import to_batch

if TYPE_CHECKING:
    from sklearn.ensemble import RandomForestClassifier

BINS, TREES, MOST_LEAVES, MOST_TILES = 32, 200, 1024, 20_000
PIXELS_AT_ONCE = 2**20
SMALLEST_PROBABILITY = 1e-12


def colour_histograms(tiles: Tensor) -> Tensor:
    """The share of pixels in each of `BINS` ranges of red, then green, then blue."""
    bins = ((tiles.float() * 255).round().clamp(0, 255).long() * BINS // 256).flatten(2)
    counts = bins.new_zeros(len(tiles), 3, BINS).scatter_add(2, bins, torch.ones_like(bins))
    return counts.flatten(1) / bins.shape[2]


class HistogramForest(nn.Module):
    """The nodes of all trees in one table. A leaf is its own child. It has no gradient, so it cannot be attacked."""

    roots: Tensor
    branches: Tensor
    feature: Tensor
    threshold: Tensor
    shares: Tensor

    def __init__(self, num_classes: int) -> None:
        super().__init__()
        self.register_buffer("roots", torch.zeros(1, dtype=torch.long))
        self.register_buffer("branches", torch.zeros(1, 2, dtype=torch.long))
        self.register_buffer("feature", torch.zeros(1, dtype=torch.long))
        self.register_buffer("threshold", torch.zeros(1))
        self.register_buffer("shares", torch.full((1, num_classes), 1 / num_classes))
        self.register_load_state_dict_pre_hook(_make_room)

    def forward_features(self, tiles: Tensor) -> Tensor:
        return colour_histograms(tiles)

    def forward_head(self, features: Tensor, pre_logits: bool = False) -> Tensor:
        if pre_logits:
            return features
        nodes = self.roots.expand(len(features), -1)
        for _ in range(MOST_LEAVES):  # no tree is deeper
            go_right = features.gather(1, self.feature[nodes]) > self.threshold[nodes]
            nodes, before = self.branches[nodes, go_right.long()], nodes
            if torch.equal(nodes, before):
                break
        return self.shares[nodes].mean(dim=1).clamp(min=SMALLEST_PROBABILITY).log()

    def forward(self, tiles: Tensor) -> Tensor:
        return self.forward_head(self.forward_features(tiles))


def _make_room(forest: HistogramForest, state: dict[str, Tensor], prefix: str, *_: Any) -> None:
    """How many nodes there are is known only from the weights."""
    for name, buffer in list(forest.named_buffers()):
        if prefix + name in state:
            setattr(forest, name, buffer.new_empty(len(state[prefix + name]), *buffer.shape[1:]))


def build(arch: str, num_classes: int, size: int, **options: Any) -> HistogramForest:
    if options:
        raise UserError(f"{arch} takes no options; remove '{next(iter(options))}'")
    return HistogramForest(num_classes)


def fit(store: TileSet, seed: int) -> HistogramForest:
    from sklearn.ensemble import RandomForestClassifier  # here, so that loading a forest does not wait for it

    rows = np.sort(store.split("train").shuffled(seed).index.index[:MOST_TILES])
    step = max(1, PIXELS_AT_ONCE // store.about.size**2)
    chunks = (store.tiles[rows[start : start + step]] for start in range(0, len(rows), step))
    features = torch.cat([colour_histograms(to_batch(chunk)) for chunk in chunks]).numpy()
    forest = RandomForestClassifier(TREES, max_leaf_nodes=MOST_LEAVES, random_state=seed % 2**32)
    return from_sklearn(forest.fit(features, store.labels[rows]), len(store.about.classes))


def from_sklearn(forest: "RandomForestClassifier", num_classes: int) -> HistogramForest:
    trees = [estimator.tree_ for estimator in forest.estimators_]
    sizes = [tree.node_count for tree in trees]
    roots = np.cumsum([0, *sizes[:-1]])
    children = np.concatenate([np.stack([tree.children_left, tree.children_right], axis=1) for tree in trees])
    branches = np.where(children < 0, np.arange(len(children))[:, None], children + np.repeat(roots, sizes)[:, None])
    exact = np.concatenate([tree.threshold for tree in trees])
    nearest = exact.astype(np.float32)
    shares = np.zeros((len(children), num_classes), np.float32)
    shares[:, forest.classes_] = np.concatenate([tree.value[:, 0] for tree in trees])
    tables = {
        "roots": roots,
        "branches": branches,
        "feature": np.concatenate([tree.feature for tree in trees]).clip(min=0),
        # Rounded down, so that every float32 feature falls on the same side as it does of the float64 threshold.
        "threshold": np.where(nearest > exact, np.nextafter(nearest, np.float32("-inf")), nearest),
        "shares": shares,
    }
    module = HistogramForest(num_classes)
    module.load_state_dict({name: torch.from_numpy(table) for name, table in tables.items()})
    return module.eval()
