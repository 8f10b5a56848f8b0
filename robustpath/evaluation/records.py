"""What an evaluation holds: per-tile records that describe themselves. Nothing here imports torch."""

from dataclasses import asdict, dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from robustpath.config.base import NONE
from robustpath.data.tileset import About, Pixels
from robustpath.evaluation.decisions import decide, positive_probability

CONDITION = ["classifier", "defence", "attack", "threat", "norm", "eps"]
LEAST_EXAMPLES, EXAMPLE_TILES, EXAMPLE_PIXELS = 8, 256, 2**21


def example_count(tile_shape: tuple[int, ...]) -> int:
    """How many of the first tiles are kept as pixels, for the gallery and the spectra."""
    return min(EXAMPLE_TILES, max(LEAST_EXAMPLES, EXAMPLE_PIXELS // (tile_shape[0] * tile_shape[1])))


@dataclass(frozen=True)
class Condition:
    """What was scored, and what was done to the tiles. `threat` is `none`, `classifier` or `adaptive`."""

    classifier: str
    defence: str = NONE
    attack: str = NONE
    threat: str = NONE
    norm: str = NONE
    eps: float = 0.0


@dataclass(frozen=True)
class Check:
    """One sanity check. `passed` is None if it was not run; `detail` is a sentence with the figures."""

    name: str
    subject: str
    passed: bool | None
    detail: str


@dataclass(frozen=True)
class AttackFacts:
    """An attack as it really ran."""

    budget: str
    """The perturbation's own name for itself, such as `L-inf 4/255`. Attacks share a headline only if these agree."""
    aimed_at: list[str]
    """The classifier and the defence that the attacker saw."""
    settings: dict[str, Any]
    rounded: bool = True
    strong: bool = False
    sets_headline: bool = False
    """Whether a headline covers all of its tiles, even where other attacks ran on fewer."""
    stops_early: bool = False
    """Whether it leaves a tile as soon as it is fooled. Such tiles give right accuracies, but no AUROC and no drift."""
    shared: bool = False
    """Whether every defence of the classifier is scored on these same tiles, as in the SAWR paper."""
    control_for: str = ""
    """The adaptive attack that this one repeats on the bare classifier."""
    at_finding: bool = False
    """Whether it aimed to turn a positive tile negative and a negative one positive, and not at any wrong class."""
    lab_change: str = ""
    """For a change of stain or scanner, its title without the strength."""
    example: int | None = None
    """Under a lab change, the one tile whose versions `Trial.changed` holds."""


@dataclass(frozen=True, eq=False)
class Failures:
    """The pixels of a few tiles that were wrong on the first draw and, under a change, right before it."""

    rows: np.ndarray
    clean: np.ndarray
    changed: np.ndarray | None = None
    purified: np.ndarray | None = None


@dataclass(frozen=True, eq=False)
class Trial:
    """The records of one condition. Row i of each array is tile i of the evaluation, so a shorter one is a prefix."""

    condition: Condition
    probabilities: np.ndarray
    """(draws, tiles, classes)."""
    attack: AttackFacts | None = None
    parameters: int = 0
    """Of the classifier that was scored."""
    measures: dict[str, np.ndarray] = field(default_factory=dict)
    """Under attack: `unchanged`, the attack's own, and for a targeted one `target`. For a foundation model,
    `embedding_drift`. On clean tiles: the `threshold` of a finding, if there is one; and from a classifier that can be
    inspected, `band_weights`, and `selected` for the first few."""
    fidelity: dict[str, np.ndarray] = field(default_factory=dict)
    """Each metric of what the classifier saw against the clean tile."""
    changed: Pixels | None = None
    """The attack's tiles: all, or the first few. They are float32 grey levels where the attack is unrounded."""
    purified: Pixels | None = None
    """The defence's first draw. Where several classifiers saw it, only the first trial has it, and its fidelity."""
    checks: list[Check] = field(default_factory=list)
    failures: Failures | None = None

    def __len__(self) -> int:
        return self.probabilities.shape[1]

    @property
    def is_white_box(self) -> bool:
        """Whether the attacker saw everything that the tile then went through."""
        return bool(self.attack and self.attack.aimed_at == [self.condition.classifier, self.condition.defence])

    @cached_property
    def votes(self) -> np.ndarray:
        """(tiles, classes): the draws that named each class."""
        return (self.probabilities.argmax(-1)[..., None] == np.arange(self.probabilities.shape[-1])).sum(0, np.int32)

    @property
    def predictions(self) -> np.ndarray:
        """The mean probability only breaks ties, so neither the label nor the class order decides one."""
        return (self.votes + self.probabilities.mean(0) / 2).argmax(-1)

    def share_naming(self, classes: np.ndarray) -> np.ndarray:
        """For each tile that has an entry in `classes`, the share of draws that named it."""
        count = min(len(self), len(classes))
        return self.votes[np.arange(count), classes[:count]] / len(self.probabilities)


@dataclass(frozen=True)
class CertifiedBudget:
    title: str
    norm: str
    eps: float
    rounded: bool
    radius: float
    """Of the smallest L2 ball that holds it."""
    in_reach: bool
    """Whether the noise and the draws could certify it, were every vote right."""


@dataclass(frozen=True, eq=False)
class Certificates:
    """Of one smoothed model. As in a trial, row i of each array is tile i of the evaluation."""

    name: str
    classifier: str
    defence: str
    settings: dict[str, Any]
    diagonal: float
    """The L2 length of a change of 1 in every value of a tile."""
    budgets: list[CertifiedBudget]
    votes: np.ndarray
    """The class with the most votes."""
    radii: np.ndarray
    """The L2 radius within which that class stays, or NaN where the model abstains."""
    draws: np.ndarray
    attacked: np.ndarray
    """(the first few tiles, budgets): the class with the most votes after Triage."""
    checks: list[Check]

    ARRAYS = ("votes", "radii", "draws", "attacked")


@dataclass(frozen=True)
class ClassifierFacts:
    arch: str = ""
    """Empty for a model that the user built."""
    input_size: int | None = None
    attackable: bool = True
    adversarial: bool = False
    history: list[dict[str, float]] = field(default_factory=list)
    """A row for each epoch, if it was trained here."""
    hardened_from: str = ""
    """The classifier that this one was before it was hardened."""


@dataclass(frozen=True)
class DefenceFacts:
    joint: bool = False
    """Whether it comes with a retrained copy of the classifier."""
    distillation: dict[str, Any] | None = None
    """For a purifier distilled here: its entry under `purifiers`, and under `backbone` that section."""


@dataclass(frozen=True, eq=False)
class Evaluation:
    """Statistics and the report read this and nothing else."""

    about: About
    tiles: pd.DataFrame
    """id, group, label and perhaps fold, in the order of evaluation. Its index is each tile's row as it was given."""
    clean: Pixels | None
    """The tiles' pixels: all, or the first few."""
    trials: list[Trial]
    classifiers: dict[str, ClassifierFacts]
    defences: dict[str, DefenceFacts] = field(default_factory=dict)
    seed: int = 0
    split: str = "test"
    positive: list[str] = field(default_factory=list)
    """The classes that count as a finding, such as tumour."""
    census: dict[str, dict[str, Any]] = field(default_factory=dict)
    """For each split of the whole data set: `groups`, their number, and `tiles`, a count for each class in order."""
    timings: dict[str, dict[str, Any]] = field(default_factory=dict)
    """For each stage its seconds and, where known, device, precision, processes, versions and resumed."""
    lab_trials: list[Trial] = field(default_factory=list)
    """Under changes of stain and scanner. They stand apart from `trials`, so that none can enter a headline."""
    other_seeds: list["Evaluation"] = field(default_factory=list)
    """The same study, trained and attacked again. They show the spread, and enter no other figure."""
    certificates: list[Certificates] = field(default_factory=list)

    @cached_property
    def labels(self) -> np.ndarray:
        return pd.Index(self.about.classes).get_indexer(self.tiles["label"])

    @cached_property
    def is_positive(self) -> np.ndarray:
        """For each class."""
        return np.isin(self.about.classes, self.positive)

    @property
    def all_trials(self) -> list[Trial]:
        return [*self.trials, *self.lab_trials]

    @property
    def predictions(self) -> pd.DataFrame:
        """A row for each tile and condition. Within a condition, tiles are in the order in which they were given."""
        return pd.concat(map(self.rows_of, self.all_trials), ignore_index=True)

    def thresholds(self, classifier: str, defence: str) -> np.ndarray | None:
        """For each tile, since each fold may have its own."""
        clean = Condition(classifier, defence)
        return next((trial.measures.get("threshold") for trial in self.trials if trial.condition == clean), None)

    def decisions(self, trial: Trial) -> np.ndarray:
        """(draws, tiles): the class that a lab would act on, which a threshold may make other than the likeliest."""
        thresholds = self.thresholds(trial.condition.classifier, trial.condition.defence)
        return decide(trial.probabilities, self.is_positive, None if thresholds is None else thresholds[: len(trial)])

    def rows_of(self, trial: Trial) -> pd.DataFrame:
        names, rows, labels = np.array(self.about.classes, object), np.arange(len(trial)), self.labels[: len(trial)]
        targets = trial.measures.get("target")
        first_draw, tiles = trial.probabilities[0], self.tiles.iloc[: len(trial)]
        table = tiles[["id", "group", "label"]].assign(
            **asdict(trial.condition),
            target="" if targets is None else names[targets],
            prediction=names[trial.predictions],
            draws=len(trial.probabilities),
            correct_draws=trial.votes[rows, labels],
            target_draws=0 if targets is None else trial.votes[rows, targets],
            unchanged=trial.measures.get("unchanged", False),
            rounded=trial.attack is None or trial.attack.rounded,
            label_probability=trial.probabilities.mean(0)[rows, labels].astype(float).round(6),
            smallest_flip=trial.measures.get("smallest_flip", np.nan) if trial.is_white_box else np.nan,
            positive_probability=positive_probability(first_draw, self.is_positive) if self.positive else np.nan,
            positive_draws=self.is_positive[self.decisions(trial)].sum(0),
            embedding_drift=np.round(trial.measures.get("embedding_drift", np.nan), 6),
            fold=tiles.get("fold", 0),
        )
        return table.sort_index()


def census_of(index: pd.DataFrame, classes: list[str]) -> dict[str, dict[str, Any]]:
    return {
        str(split): {
            "groups": part["group"][part["group"] != ""].nunique(),
            "tiles": part["label"].value_counts().reindex(classes, fill_value=0).tolist(),
        }
        for split, part in index.groupby("split")
    }
