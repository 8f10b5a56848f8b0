"""The whole of `params.yaml`, and the rules that span its sections."""

from typing import Annotated, Any, Self

from pydantic import PlainValidator, model_validator

from robustpath.config.attack import ADAPTIVE_PREFIX, BARE_PREFIX, AdaptiveEntry, AttackEntry
from robustpath.config.base import NONE, Count, KeyedError, Name, Section
from robustpath.config.budgets import Budget
from robustpath.config.certify import CertifyEntry
from robustpath.config.classifier import Classifier
from robustpath.config.data import Data
from robustpath.config.defence import DefenceEntry, Hardened
from robustpath.config.lab import Lab
from robustpath.config.overlay import merged
from robustpath.config.purifier import Autoencoder, Backbone, Distill, Purifier, Teacher
from robustpath.config.run import EvaluationSettings, Report, Runtime

MOST_SEEDS = 100


def _seeds(value: Any) -> Any:
    if isinstance(value, list | tuple) and all(type(seed) is int and seed >= 0 for seed in value):
        return tuple(value)
    if type(value) is int and 1 <= value <= MOST_SEEDS:
        return value
    raise ValueError(f"write how many, from 1 to {MOST_SEEDS}, or a list such as [0, 1, 2]")


class Params(Section):
    seed: Count
    """Seeds the phantom, the splits, training, the attacked subsets and all noise."""
    seeds: Annotated[int | tuple[int, ...], PlainValidator(_seeds)] = 1
    """How many [seeds](recipes.md#folds-and-seeds) to run with, from `seed` up; or a list of further ones."""
    data: Data
    classifiers: dict[Name, Classifier]
    backbone: Backbone
    autoencoder: Autoencoder
    teacher: Teacher
    distill: Distill
    purifiers: dict[Name, Purifier]
    defences: dict[Name, DefenceEntry]
    hardened: dict[Name, Hardened]
    attacks: dict[Name, AttackEntry]
    adaptive: dict[Name, AdaptiveEntry]
    certify: dict[Name, CertifyEntry] = {}
    lab: Lab = Lab()
    evaluation: EvaluationSettings
    report: Report = Report()
    runtime: Runtime = Runtime()

    @property
    def data_seed(self) -> int:
        return self.seed if self.data.seed is None else self.data.seed

    @property
    def runs(self) -> dict[int, list[int | None]]:
        """For each seed its folds. The first fold of the first seed runs in the workspace itself."""
        further = self.seeds if isinstance(self.seeds, tuple) else range(self.seed, self.seed + self.seeds)
        folds = [self.data.fold] if self.data.fold or not self.data.folds else [*range(1, self.data.fold_count + 1)]
        return {seed: list(folds) for seed in (self.seed, *further)}

    @property
    def repeats(self) -> list[tuple[int, int | None]]:
        return [(seed, fold) for seed, folds in self.runs.items() for fold in folds][1:]

    @property
    def defence_names(self) -> list[str]:
        return [*self.purifiers, *self.hardened, *self.defences]

    @property
    def needs_teacher(self) -> bool:
        return bool(self.purifiers) or any(defence.needs_teacher for defence in self.defences.values())

    @property
    def attackable(self) -> list[str]:
        """A histogram is a clean-accuracy baseline: it has no gradient, so attacks would flatter it."""
        return [name for name, entry in self.classifiers.items() if entry.arch != "histogram"]

    def original_of(self, classifier: str) -> Classifier | None:
        """The user's own model that this one is a hardened copy of."""
        return self.classifiers.get(self.classifiers[classifier].start_from or "")

    def attacks_on(self, classifier: str) -> list[str]:
        return [name for name, entry in self.attacks.items() if classifier in (entry.classifiers or self.attackable)]

    def triage_budgets(self, classifier: str) -> list[Budget]:
        """Those at which the bare classifier gets a headline, unless an entry runs Triage there on all tiles."""
        listed = (self.attacks[name] for name in self.attacks_on(classifier))
        entries = [
            *(entry for entry in listed if not entry.targeted),
            *(pair for pair in self.adaptive.values() if (pair.classifier, pair.defence) == (classifier, NONE)),
        ]
        wanted = {budget for entry in entries for budget in entry.budgets if budget[1]}
        covered = {budget for entry in entries if entry.is_triage_of_all_tiles for budget in entry.budgets}
        return sorted(wanted - covered) if self.evaluation.triage else []

    def is_joint(self, defence: str) -> bool:
        return defence in self.hardened and self.hardened[defence].joint

    def kind_of(self, defence: str) -> str:
        """The kind of a defence, as its folder will name it."""
        purifier = self.purifiers.get(self.hardened[defence].purifier if defence in self.hardened else defence)
        if purifier:
            return "pixel-noise" if purifier.pixel_noise else "one-step"
        return self.defences[defence].kind if defence in self.defences else NONE

    def classifiers_behind(self, defence: str) -> list[str]:
        return [self.hardened[defence].classifier] if self.is_joint(defence) else self.attackable

    def attacks_behind(self, defence: str) -> dict[str, list[str]]:
        """By classifier. A joint defence has its own weights, so tiles made to fool the originals would flatter it."""
        return {
            name: [] if self.is_joint(defence) else self.attacks_on(name) for name in self.classifiers_behind(defence)
        }

    def lab_classifiers(self, defence: str = NONE) -> list[str]:
        """Those that are scored under changes of stain and scanner behind this defence."""
        lab = self.lab
        if not lab.changes or defence not in (lab.defences or [defence]):
            return []
        return [name for name in self.classifiers_behind(defence) if name in (lab.classifiers or [name])]

    @model_validator(mode="before")
    @classmethod
    def _purifiers_inherit_distill(cls, raw: Any) -> Any:
        if not (isinstance(raw, dict) and all(isinstance(raw.get(key), dict) for key in ("distill", "purifiers"))):
            return raw
        purifiers = {
            name: merged(raw["distill"], entry) if isinstance(entry, dict) else entry
            for name, entry in raw["purifiers"].items()
        }
        return {**raw, "purifiers": purifiers}

    @model_validator(mode="after")
    def _names_are_distinct(self) -> Self:
        if not self.classifiers:
            raise KeyedError("classifiers", "list at least one classifier")
        # Names become folders, which some file systems compare without case.
        for sections in (
            ["classifiers"],
            ["purifiers", "defences", "hardened"],
            ["attacks"],
            ["adaptive"],
            ["certify"],
        ):
            seen: dict[str, str] = {}
            for section in sections:
                for name in getattr(self, section):
                    if name.lower() in seen:
                        raise KeyedError(f"{section}.{name}", f"{seen[name.lower()]} has this name too; rename one")
                    seen[name.lower()] = f"{section}.{name}"
        for taken in (prefix + name for name in self.adaptive for prefix in (ADAPTIVE_PREFIX, BARE_PREFIX)):
            if taken in self.attacks:
                raise KeyedError(f"attacks.{taken}", "the tables give this name to an `adaptive` entry; rename one")
        pairs = [f"{classifier}-{attack}" for classifier in self.classifiers for attack in self.attacks]
        for pair in pairs:
            if pairs.count(pair) > 1:
                raise KeyedError("attacks", f"two stages would be called attack@{pair}; take the '-' out of a name")
        return self

    @model_validator(mode="after")
    def _references_exist(self) -> Self:
        for section in ("purifiers", "hardened", "adaptive", "certify"):
            for name, entry in getattr(self, section).items():
                _require(f"{section}.{name}.classifier", entry.classifier, self.attackable)
        for name, attack in self.attacks.items():
            for classifier in attack.classifiers or ():
                _require(f"attacks.{name}.classifiers", classifier, self.attackable)
        own = [name for name, entry in self.classifiers.items() if entry.is_imported]
        for name, entry in self.classifiers.items():
            if entry.start_from:
                _require(f"classifiers.{name}.start_from", entry.start_from, own)
        for classifier in self.lab.classifiers or ():
            _require("lab.classifiers", classifier, self.attackable)
        for defence in self.lab.defences or ():
            _require("lab.defences", defence, [*self.defence_names, NONE])
        for name, hardened in self.hardened.items():
            _require(f"hardened.{name}.purifier", hardened.purifier, list(self.purifiers))
        for section in ("adaptive", "certify"):
            for name, pair in getattr(self, section).items():
                _require(f"{section}.{name}.defence", pair.defence, [*self.defence_names, NONE])
                _require(f"{section}.{name}.classifier", pair.classifier, self.classifiers_behind(pair.defence))
        return self

    @model_validator(mode="after")
    def _folds_are_tested(self) -> Self:
        if self.data.folds and not self.data.fold and self.evaluation.split != "test":
            raise KeyedError("evaluation.split", "folds pool their test tiles; write test, or choose one `data.fold`")
        return self

    @model_validator(mode="after")
    def _fits_backbone(self) -> Self:
        compact = self.backbone.kind == "compact"
        if compact and self.teacher.lora:
            raise KeyedError("teacher.lora", "a compact teacher trains from scratch; remove this key")
        highest = {}
        for name, entry in self.purifiers.items():
            key = "timestep" if entry.pixel_noise else "max_timestep"
            highest[f"purifiers.{name}.{key}"] = getattr(entry, key)
        for name, defence in self.defences.items():
            if defence.kind in ("teacher", "diffpure"):
                highest[f"defences.{name}.timestep"] = defence.timestep
        for key, timestep in highest.items():
            if compact and timestep > self.teacher.max_timestep:
                raise KeyedError(key, f"the teacher trains up to {self.teacher.max_timestep}; lower this or raise that")
        for name, purifier in self.purifiers.items():
            if compact and purifier.edges:
                raise KeyedError(f"purifiers.{name}.edges", "a ControlNet needs backbone.kind: stable-diffusion")
            if purifier.train_autoencoder and (self.backbone.vae or not compact):
                raise KeyedError(f"purifiers.{name}.train_autoencoder", "a pretrained VAE stays frozen; write false")
        return self


def _require(key: str, name: str, choices: list[str]) -> None:
    if name not in choices:
        raise KeyedError(key, f"'{name}' cannot be used here; choose from: {', '.join(choices) or 'nothing is listed'}")
