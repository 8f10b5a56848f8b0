"""The folds of one study as one evaluation, in which each tile counts once."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from robustpath.data.tileset import Pixels
from robustpath.evaluation.records import (
    LEAST_EXAMPLES,
    Certificates,
    Check,
    Evaluation,
    Failures,
    Trial,
    example_count,
)


def pooled(folds: Sequence[Evaluation]) -> Evaluation:
    """Tiles are dealt from the folds in turn, so an attack on the first few of each covers a prefix of the whole."""
    if len(folds) == 1:
        return folds[0]
    deal, first = _Deal([len(fold.tiles) for fold in folds]), folds[0]
    tiles = pd.concat([fold.tiles.assign(fold=number) for number, fold in enumerate(folds, 1)]).iloc[deal.order]
    shared = [note for note in first.about.notes if all(note in fold.about.notes for fold in folds)]
    own = [f"Fold {n}: {note}" for n, fold in enumerate(folds, 1) for note in fold.about.notes if note not in shared]
    return replace(
        first,
        about=replace(first.about, notes=shared + own),
        tiles=tiles,
        clean=deal.pixels([fold.clean for fold in folds]),
        trials=[deal.trial(same) for same in zip(*(fold.trials for fold in folds), strict=True)],
        lab_trials=[deal.trial(same) for same in zip(*(fold.lab_trials for fold in folds), strict=True)],
        certificates=[deal.certificates(same) for same in zip(*(fold.certificates for fold in folds), strict=True)],
        census={},
    )


def _checks(parts: Sequence[Trial | Certificates]) -> list[Check]:
    return [
        replace(check, subject=f"{check.subject}, fold {number}")
        for number, part in enumerate(parts, 1)
        for check in part.checks
    ]


class _Deal:
    def __init__(self, sizes: list[int]) -> None:
        self.starts = np.cumsum([0, *sizes[:-1]])
        folds, places = np.repeat(np.arange(len(sizes)), sizes), np.concatenate([np.arange(size) for size in sizes])
        self.order = np.lexsort((folds, places))
        self.folds, self.places, self.position = folds[self.order], places[self.order], self.order.argsort()

    def rows(self, parts: Sequence[np.ndarray]) -> np.ndarray:
        """As far as every fold has them."""
        lengths = np.array([len(part) for part in parts])
        count = np.append(self.places < lengths[self.folds], False).argmin()
        return np.concatenate(parts)[(lengths.cumsum() - lengths)[self.folds[:count]] + self.places[:count]]

    def pixels(self, parts: Sequence[Pixels | None]) -> np.ndarray | None:
        if len(kept := [part for part in parts if part is not None]) < len(parts):
            return None
        most = max(example_count(kept[0][:1].shape[1:]), LEAST_EXAMPLES * len(kept))
        return self.rows([part[:most] for part in kept])[:most]

    def trial(self, parts: Sequence[Trial]) -> Trial:
        first, attack = parts[0], parts[0].attack

        def by_name(field: str) -> dict[str, np.ndarray]:
            return {name: self.rows([getattr(part, field)[name] for part in parts]) for name in getattr(first, field)}

        if attack and attack.example is not None:  # the first fold's example stands for all
            attack, changed = replace(attack, example=int(self.position[attack.example])), first.changed
        else:
            changed = self.pixels([part.changed for part in parts])
        return replace(
            first,
            probabilities=self.rows([part.probabilities.swapaxes(0, 1) for part in parts]).swapaxes(0, 1),
            attack=attack,
            measures=by_name("measures"),
            fidelity=by_name("fidelity"),
            changed=changed,
            purified=self.pixels([part.purified for part in parts]),
            checks=_checks(parts),
            failures=self._failures(parts),
        )

    def certificates(self, parts: Sequence[Certificates]) -> Certificates:
        arrays: dict[str, Any] = {
            name: self.rows([getattr(part, name) for part in parts]) for name in Certificates.ARRAYS
        }
        return replace(parts[0], **arrays, checks=_checks(parts))

    def _failures(self, parts: Sequence[Trial]) -> Failures | None:
        kept = [
            vars(part.failures) | {"rows": self.position[start + part.failures.rows]}
            for start, part in zip(self.starts, parts, strict=True)
            if part.failures
        ]
        if not kept:
            return None
        order = np.concatenate([np.arange(len(each["rows"])) for each in kept]).argsort(kind="stable")
        names = [name for name, values in kept[0].items() if values is not None]
        joined: dict[str, Any] = {name: np.concatenate([each[name] for each in kept])[order] for name in names}
        return Failures(**joined)
