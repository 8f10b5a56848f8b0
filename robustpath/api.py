"""`evaluate` and `load_evaluation`: the evaluation of one model from Python."""

import os
import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import fields
from pathlib import Path
from typing import Any

import pandas as pd
import torch
from pydantic import ValidationError
from torch import nn

from robustpath.analysis.certificates import certified_table, radius_table
from robustpath.analysis.summary import Analysis, results_table
from robustpath.attacks.base import Attack
from robustpath.attacks.named import attack_named
from robustpath.classifiers.imported.adopting import Channels, adopt
from robustpath.classifiers.model import TileClassifier
from robustpath.config.base import checked_name
from robustpath.config.certify import Smoothing
from robustpath.data.arrays import held_tiles
from robustpath.data.opening import open_tiles
from robustpath.data.tileset import TileSet
from robustpath.defences.adopting import GivenDefence, adopt_defence
from robustpath.errors import UserError
from robustpath.evaluation.assessment import NamedAttack, assess, leaving_no_trace
from robustpath.evaluation.finding import Finding
from robustpath.evaluation.records import Evaluation
from robustpath.evaluation.storage import read_evaluation, save_evaluation
from robustpath.imaging.batches import to_batch
from robustpath.perturbations import STANDARD_SET, Perturbation
from robustpath.perturbations.lab import LabChange
from robustpath.report.build import write_report
from robustpath.report.console import opening
from robustpath.runtime.compute import compute_on

AnyPath = str | os.PathLike[str]
GivenAttack = str | Attack[Any]


class Result(Evaluation):
    """An evaluation, with what can be made of it. Printing it gives the figures that matter."""

    @classmethod
    def of(cls, evaluation: Evaluation) -> "Result":
        return cls(**{each.name: getattr(evaluation, each.name) for each in fields(evaluation)})

    def summary(self) -> pd.DataFrame:
        """The accuracy of every condition, with the columns of `results.csv`."""
        return results_table(self)

    def certified(self) -> pd.DataFrame:
        """The certified and attacked accuracy at each budget, with the columns of `tables/certified.csv`."""
        return certified_table(Analysis(self).proofs)

    def radii(self) -> pd.DataFrame:
        """Each tile's prediction or abstention, its certified L2 radius, and the L-inf budget that follows."""
        return radius_table(self)

    def report(self, folder: AnyPath, *, title: str = "Robustness report", gallery_tiles: int = 6) -> Path:
        """Writes the report into `folder`, and returns its page. `gallery_tiles=0` keeps all tissue out."""
        write_report(self, Path(folder), title=title, gallery_tiles=gallery_tiles)
        return Path(folder) / "index.html"

    def save(self, folder: AnyPath, *, tissue: bool = True) -> None:
        """Writes what `load_evaluation` reads. With `tissue`, that includes the pixels of the first few tiles."""
        save_evaluation(self, Path(folder), tissue)

    def __repr__(self) -> str:
        return opening(self)


def load_evaluation(folder: AnyPath) -> Result:
    """The evaluation that `Result.save`, `robustpath audit` or `dvc repro` wrote into `folder`."""
    return Result.of(read_evaluation(Path(folder)))


def evaluate(
    model: nn.Module,
    tiles: Any,
    labels: Any = None,
    *,
    perturbations: Perturbation | Sequence[Perturbation] = STANDARD_SET,
    classes: Sequence[str] | None = None,
    groups: Any = None,
    positive: str | int | Sequence[str | int] = (),
    threshold: float | None = None,
    mean: Channels = None,
    std: Channels = None,
    defence: GivenDefence | Mapping[str, GivenDefence] | None = None,
    attack: GivenAttack | Sequence[GivenAttack] | None = None,
    certify: float | Smoothing | None = None,
    size: int | None = None,
    path_pattern: str | None = None,
    cache: AnyPath | None = None,
    seed: int = 0,
    device: str | torch.device | None = None,
    batch_size: int | None = None,
    announce: Callable[[str], None] = lambda line: print(line, file=sys.stderr),
) -> Result:
    """Scores a model on every tile, clean and under each perturbation. It writes nothing but `cache`.

    Args:
        model: Takes RGB tiles in [0, 1]. A copy is evaluated, so yours is left as it is.
        tiles: A float (N, 3, H, W) tensor in [0, 1] or a uint8 (N, H, W, 3) array; or, without `labels`, a Dataset of
            (tile, label) pairs, a folder of class folders, or a manifest.
        labels: Each tile's class, as a name or as a position among the model's outputs.
        perturbations: The changes allowed, such as `Linf(4 / 255)`, `Stain(0.2)` or `Corruption("jpeg")`. By default
            the standard set: that L-inf budget, and every change of stain and scanner.
        classes: The names of the model's outputs, in order. By default, the tiles' names in sorted order.
        groups: Each tile's patient or slide; for a folder, a regular expression that reads it from the file's name.
        positive: The classes that count as a finding, for sensitivity, specificity and AUROC.
        threshold: A tile is flagged when the positive classes' probability reaches it. By default, when the likeliest
            class is positive.
        mean: With `std`, the normalisation that the model expects. By default there is none.
        std: See `mean`.
        defence: A purifier's folder, `jpeg`, `blur`, `noise`, a fitted normaliser or a function of tiles; or several,
            by name.
        attack: A method's name or an `Attack`, or several. Each runs on the perturbations that it can search, and the
            others get their strongest.
        certify: The deviation of the noise, or a `Smoothing`, to prove each L-inf and L2 budget by smoothing.
        size: For a folder or a manifest, the side that tiles are resized to. By default their commonest.
        path_pattern: Where the file of a manifest's id lies, such as `train/{}.tif`.
        cache: A folder for finished work, so that the same call continues after a kill.
        seed: Seeds the attacks and all noise.
        device: By default CUDA, then MPS, then the CPU.
        batch_size: Tiles in one pass through the model. Lower it if memory runs out.
        announce: Gets the first figures as soon as they are known.

    Returns:
        The per-tile records, with `summary()`, `predictions`, `report(folder)` and `save(folder)`.
    """
    methods = [each if isinstance(each, Attack) else attack_named(str(each)) for each in _listed(attack)]
    perturbations = _listed(perturbations)
    attacks, compute = _named_attacks(perturbations, methods), compute_on(device)
    if batch_size is not None and batch_size < 1:
        raise UserError(f"batch_size: give 1 or more, not {batch_size}")
    smoothing = certify if certify is None or isinstance(certify, Smoothing) else _smoothing_of(certify)
    with leaving_no_trace():
        outputs = model.classes if classes is None and isinstance(model, TileClassifier) else classes
        names = [str(name) for name in _listed(outputs)]
        if isinstance(tiles, str | os.PathLike):
            if labels is not None or not isinstance(groups, str | None):
                raise UserError("labels, groups: a folder or a manifest brings its own; leave them out")
            tiles = open_tiles(Path(tiles).expanduser(), size=size, path_pattern=path_pattern, group_pattern=groups)
        elif size or path_pattern:
            raise UserError("size, path_pattern: they apply to a folder or a manifest; leave them out")
        elif not isinstance(tiles, TileSet):
            tiles = held_tiles(tiles, labels, groups, names)
        sample = to_batch(tiles.tiles[:2])
        classifier = _adopted(model, tiles, names, sample, mean, std)
        order = names or classifier.classes
        findings = [order[at] if isinstance(at, int) and 0 <= at < len(order) else str(at) for at in _listed(positive)]
        finding = Finding.among(classifier.classes, findings, threshold)
        given = defence if isinstance(defence, Mapping) else {} if defence is None else {_name_of(defence): defence}
        evaluation = assess(
            classifier,
            tiles.with_classes(classifier.classes, is_assumed=not names and tiles.about.classes[0] != "0"),
            attacks,
            {checked_name(name): adopt_defence(each, sample.to(compute.device)) for name, each in given.items()},
            compute,
            finding=finding,
            lab_changes=[each for each in perturbations if isinstance(each, LabChange)],
            lab_attacks=[each for each in methods if issubclass(each.searches, LabChange)],
            smoothing=smoothing,
            seed=seed,
            batch_size=batch_size,
            cache=None if cache is None else Path(cache),
            announce=announce,
        )
    return Result.of(evaluation)


def _smoothing_of(sigma: float) -> Smoothing:
    try:
        return Smoothing(sigma=sigma)
    except ValidationError:
        raise UserError(f"certify: give the deviation of the noise, such as 0.5, not {sigma!r}") from None


def _adopted(
    model: nn.Module, tiles: TileSet, names: list[str], sample: torch.Tensor, mean: Channels, std: Channels
) -> TileClassifier:
    found = tiles.about.classes
    if not names and found == [str(number) for number in range(len(found))]:  # the model may have further classes
        return adopt(model, None, sample, mean=mean, std=std, at_least=len(found))
    ordered = tiles.classes_among(names)
    classifier = adopt(model, names or found, sample, mean=mean, std=std)
    classifier.put_in_order(ordered)
    return classifier


def _named_attacks(perturbations: list[Any], given: list[Attack[Any]]) -> list[NamedAttack]:
    """Of the adversarial perturbations."""
    found: list[NamedAttack] = []
    for perturbation in perturbations:
        if not isinstance(perturbation, Perturbation):
            raise UserError(f"perturbations: give objects such as Linf(4 / 255), not {perturbation!r}")
        if isinstance(perturbation, LabChange):
            continue
        fitting = [attack for attack in given if isinstance(perturbation, attack.searches)]
        for attack in fitting or map(attack_named, perturbation.default_attacks):
            if any((each.attack, each.perturbation) == (attack, perturbation) for each in found):
                continue  # 0.031 and 8 / 255 are one budget
            name = attack.label + "-unrounded" * (not perturbation.rounded)
            if taken := sum(
                each.perturbation == perturbation and each.name.partition(".")[0] == name for each in found
            ):
                name += f".{taken + 1}"
            found.append(NamedAttack(name, attack, perturbation))
    for attack in given:
        if perturbations and not any(isinstance(each, attack.searches) for each in perturbations):
            raise UserError(f"attack: {attack.label} can search none of these perturbations; leave it out")
    return found


def _name_of(defence: GivenDefence) -> str:
    name = Path(defence).name if isinstance(defence, str | os.PathLike) else type(defence).__name__.lower()
    try:
        return checked_name(name.replace("function", "defence"))
    except UserError:
        return "defence"


def _listed(value: Any) -> list[Any]:
    if value is None or isinstance(value, str) or not hasattr(value, "__iter__"):
        return [] if value is None else [value]
    return value.tolist() if hasattr(value, "tolist") else list(value)
