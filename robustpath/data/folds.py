"""Folds by patient or slide: each is the test split in turn."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from robustpath.config.data import Data
from robustpath.data.collection import Entry
from robustpath.data.splits import choose_splits, inseparable_units
from robustpath.errors import UserError, few


def with_fold_as_test(entries: list[Entry], hashes: Sequence[bytes], config: Data, seed: int) -> list[Entry]:
    """All other tiles are marked for training, whatever split they came with."""
    groups = [entry.group for entry in entries]
    if not all(groups):
        raise UserError("data.folds: folds are by patient or slide, and some tiles name none; set data.group_pattern")
    units = inseparable_units(groups, hashes)
    if isinstance(config.folds, tuple):
        folds = _as_listed(config.folds, groups, units)
    elif (found := units.max() + 1) < max(config.fold_count, 3):
        raise UserError(f"data.folds: there are only {found} separate patients or slides; ask for fewer folds")
    else:
        shares = {str(fold): 1 / config.fold_count for fold in range(1, config.fold_count + 1)}
        folds = np.array(choose_splits([entry.label for entry in entries], units, shares, seed), int)
    is_test = folds == (config.fold or 1)
    return [entry._replace(split="test" if is_test[row] else "train") for row, entry in enumerate(entries)]


def _as_listed(listed: Sequence[Sequence[str | int]], groups: list[str], units: np.ndarray) -> np.ndarray:
    """0 for a group that is in no fold."""
    known, fold_of = sorted(set(groups)), dict[str, int]()
    for fold, names in enumerate(listed, 1):
        for name in names:
            # YAML reads the slide 09 as the number 9.
            meant = [each for each in known if each == name or (each.isdecimal() and int(each) == name)]
            if len(meant) != 1:
                raise UserError(f"data.folds: {name} is not one of the groups {few(known, 12)}; write it so, in quotes")
            if fold_of.setdefault(meant[0], fold) != fold:
                raise UserError(f"data.folds: {name} is in two folds; list it once")
    folds = np.array([fold_of.get(group, 0) for group in groups])
    if (is_torn := pd.Series(folds).groupby(units).transform("nunique") > 1).any():
        torn = sorted(set(np.array(groups)[is_torn]))
        raise UserError(f"data.folds: {few(torn)} share identical tiles; put them in one fold")
    return folds
