"""Splits that keep each group, and all copies of a tile, on one side."""

from collections import Counter, defaultdict
from collections.abc import Sequence

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from robustpath.config.data import Data
from robustpath.data.collection import INFLATES, SPLITS, Collection, Entry
from robustpath.data.leaks import straddling
from robustpath.errors import UserError, few

# What it costs to leave a class out of a split. Any of these outweighs uneven shares.
_COST_OF_LACKING = {"train": 1e4, "test": 1e3, "val": 1e2}
_PLACEMENTS, _MAX_TRIES = 10_000, 64  # few groups get many tries, many groups need only one


def settle_splits(
    collection: Collection, hashes: Sequence[bytes], config: Data, seed: int
) -> tuple[list[Entry], list[str]]:
    """The entries with their final splits, and what a reader of the results should know about them."""
    entries, notes = collection.entries, check_copies_across_splits(collection, hashes, config)
    given = {entry.split for entry in entries}
    missing = [split for split in SPLITS if split not in given]
    if missing and given & {"", "train"}:
        entries, made_notes = _make_missing(entries, hashes, missing, config, seed)
        notes += made_notes
    return entries, [*notes, *label_notes(entries, hashes, collection.classes)]


def check_copies_across_splits(collection: Collection, hashes: Sequence[bytes], config: Data) -> list[str]:
    """Refuses a user's split that has a tile on two sides. A published one gets a note, which is returned."""
    entries = collection.entries
    if found := straddling(entries, hashes, "split"):
        cause = f"{len(found):,} of the tiles occur in more than one split: {few(found)}"
        if collection.on_leak == "refuse":
            raise UserError(f"{config.root}: {cause}; keep one copy of each")
        return [f"In the published split, {cause}."]
    return []


def inseparable_units(groups: Sequence[str], hashes: Sequence[bytes]) -> np.ndarray:
    """A number for each tile, shared by those that a chain of groups and identical pixels links."""
    first_with: dict[str | bytes, int] = {}
    links = [
        (row, first_with.setdefault(key, row))
        for row, keys in enumerate(zip(groups, hashes, strict=True))
        for key in keys
        if key
    ]
    graph = coo_array((np.ones(len(links)), tuple(np.transpose(links))), shape=(len(groups), len(groups)))
    return connected_components(graph, directed=False)[1]


def choose_splits(labels: Sequence[str], units: np.ndarray, shares: dict[str, float], seed: int) -> list[str]:
    """A split for each tile. Whole units are dealt out so that every class comes close to the shares."""
    classes, codes = np.unique(labels, return_inverse=True)
    counts = np.zeros((units.max() + 1, len(classes)), np.float32)
    np.add.at(counts, (units, codes), 1)
    sizes, parts = counts.sum(axis=1), counts / counts.sum(axis=0)
    targets = np.array(list(shares.values()))
    lacking_costs = np.array([_COST_OF_LACKING.get(split, _COST_OF_LACKING["test"]) for split in shares])
    random = np.random.default_rng(seed)
    tries = [
        _deal(parts, np.argsort(-sizes * random.lognormal(size=len(sizes))), targets, lacking_costs)
        for _ in range(np.clip(_PLACEMENTS // len(sizes), 1, _MAX_TRIES))
    ]
    _, sides = min(tries, key=lambda attempt: attempt[0])
    names = list(shares)
    return [names[side] for side in sides[units]]


def _deal(
    parts: np.ndarray, order: np.ndarray, targets: np.ndarray, lacking_costs: np.ndarray
) -> tuple[float, np.ndarray]:
    """Each unit in turn goes where it adds least to the chi-squared distance from the target shares."""
    held = np.zeros((len(targets), parts.shape[1]))
    holders_left = np.count_nonzero(parts, axis=0)
    sides = np.empty(len(parts), int)
    for placed, unit in enumerate(order):
        part, lacking = parts[unit], held == 0
        cost = (2 * held + part) @ part / targets
        if lacking.any():
            last_chance = (part > 0) & (holders_left <= lacking.sum(axis=0))
            cost -= lacking_costs * (lacking & last_chance).sum(axis=1)
            empty = lacking.all(axis=1)
            if len(order) - placed <= empty.sum():
                cost[~empty] = np.inf
        sides[unit] = side = cost.argmin()
        held[side] += part
        holders_left -= part > 0
    distance = ((held - targets[:, None]) ** 2 / targets[:, None]).sum()
    return distance + lacking_costs @ (held == 0).sum(axis=1), sides


def _make_missing(
    entries: list[Entry], hashes: Sequence[bytes], missing: list[str], config: Data, seed: int
) -> tuple[list[Entry], list[str]]:
    """Divides the training tiles, or all tiles where no split is given."""
    asked = {"val": config.val_share, "test": config.test_share}
    shares = {split: asked[split] for split in missing if split in asked}
    shares = {"train": 1 - sum(shares.values()), **shares}
    rows = [row for row, entry in enumerate(entries) if entry.split in ("", "train")]
    pool, pool_hashes = [entries[row] for row in rows], [hashes[row] for row in rows]
    units = inseparable_units([entry.group for entry in pool], pool_hashes)
    bridges = straddling(pool, pool_hashes, "group")
    if (found := units.max() + 1) < len(shares):
        joined = f" (identical tiles join groups: {few(bridges)})" if bridges else ""
        raise UserError(
            f"{config.root}: {', '.join(shares)} need {len(shares)} separate groups or tiles, "
            f"and there are {found}{joined}; add tiles of more patients or slides"
        )
    chosen = dict(zip(rows, choose_splits([entry.label for entry in pool], units, shares, seed), strict=True))
    made = ", ".join(f"{count:,} {split}" for split, count in Counter(chosen.values()).most_common())
    pool_name = "tiles" if "train" in missing else "given training tiles"
    if any(entry.group for entry in pool):
        notes = [f"The {pool_name} were split by patient or slide: {made}."]
    else:
        notes = [
            f"The {pool_name} were split one by one ({made}), as no patient or slide is known. "
            f"Tiles of one patient may lie on both sides{f', {INFLATES}' * ('test' in missing)}."
        ]
    if bridges:
        notes.append(f"Groups that share identical tiles were kept on one side: {few(bridges)}.")
    return [entry._replace(split=chosen.get(row, entry.split)) for row, entry in enumerate(entries)], notes


def label_notes(entries: list[Entry], hashes: Sequence[bytes], classes: list[str]) -> list[str]:
    """Names identical tiles with different labels, and the classes that a split lacks."""
    conflicts = straddling(entries, hashes, "label")
    notes = [f"Identical tiles have different labels: {few(conflicts)}."] if conflicts else []
    return notes + _coverage_notes(entries, classes)


def _coverage_notes(entries: list[Entry], classes: list[str]) -> list[str]:
    present = defaultdict(set)
    for entry in entries:
        present[entry.split].add(entry.label)
    lacking = {split: [name for name in classes if name not in present[split]] for split in SPLITS if split in present}
    return [f"The {split} split has no tile of {', '.join(names)}." for split, names in lacking.items() if names]
