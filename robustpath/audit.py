"""`robustpath audit`: from a model and tiles on disk to a report. Its arguments are checked before torch loads."""

import argparse
import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

from pydantic import ValidationError

from robustpath.classifiers.own_files import DESCRIPTION_FILE, files_read, own_classes
from robustpath.config.attack import AttackEntry
from robustpath.config.base import NONE
from robustpath.config.certify import Smoothing
from robustpath.config.classifier import Classifier
from robustpath.config.defence import DefenceEntry
from robustpath.config.lab import Lab
from robustpath.config.loading import describe_mistake, read_yaml
from robustpath.config.tables import DEFENCES
from robustpath.errors import UserError, printable

EVALUATION, PROGRESS = "evaluation", "progress"
MARK = ".robustpath-audit"
WEIGHT_SUFFIXES = (".pt", ".pth", ".ckpt", ".safetensors", ".bin", ".tar", ".pkl", ".py")
# Keys of params.yaml and arguments of `evaluate`, as this command calls them.
_KEYS = "arch options checkpoint_key classes mean std input_size positive eps norm effort defence device batch_size"
OPTIONS = {key: f"--{key.replace('_', '-')}" for key in _KEYS.split()}
OPTIONS |= {"method": "--attack", "huggingface": "MODEL", "factory": "MODEL", "sigma": "--certify"}
OPTIONS |= {key: f"--{key}" for key in ("attack", "changes", "stain", "severities", "references", "threshold")}
OPTIONS |= {key: f"--{key}" for key in ("certify", "draws", "alpha")}


def run(arguments: argparse.Namespace) -> None:
    with _in_options():
        entry = AttackEntry(
            method=arguments.attack,
            norm=arguments.norm,
            eps=arguments.eps,
            rounded=not arguments.unrounded,
            effort=arguments.effort,
        )
        model, lab, smoothing = _model_settings(arguments), _lab_settings(arguments), _smoothing(arguments)
        files_read(Classifier(**model, classes=arguments.classes or ["unknown", "yet"]))
        _require_own_folder(arguments.out, arguments.tiles)
        result = _evaluate(arguments, model, entry, lab, smoothing)
    page = result.report(arguments.out, gallery_tiles=arguments.gallery_tiles)
    result.save(arguments.out / EVALUATION, tissue=arguments.gallery_tiles > 0)
    shutil.rmtree(arguments.out / PROGRESS, ignore_errors=True)
    print(f"\n{result}\n\nThe report is {page}")


def _evaluate(
    arguments: argparse.Namespace, model: dict[str, Any], entry: AttackEntry, lab: Lab, smoothing: Smoothing | None
) -> Any:
    from robustpath.api import evaluate
    from robustpath.attacks.named import attack_named
    from robustpath.classifiers.imported import import_classifier
    from robustpath.classifiers.storage import read_blueprint
    from robustpath.data.opening import open_tiles
    from robustpath.perturbations import lab_changes_of, perturbation_of
    from robustpath.runtime.seeds import derive_seed, seed_globals

    attack, size, folder = attack_named(**entry.settings), arguments.size, Path(arguments.model)
    if not size and (folder / DESCRIPTION_FILE).is_file():
        size = read_blueprint(folder).size
    perturbations, defence = [*map(perturbation_of, entry.budgets), *lab_changes_of(lab)], arguments.defence
    if arguments.fit_on:
        defence = resolve_name(DEFENCES[defence][0]).fit(arguments.fit_on)
    patterns = {"path_pattern": arguments.path_pattern, "group_pattern": arguments.group_pattern}
    tiles = open_tiles(arguments.tiles, size=size, **patterns)
    names = arguments.classes or own_classes(Classifier(**model, classes=tiles.about.classes)) or []
    ordered = tiles.classes_among(names)
    seed_globals(derive_seed(arguments.seed, "weights"))  # a factory may leave some weights as they were drawn
    classifier = import_classifier(Classifier(**model, classes=names or ordered), ordered, tiles.about.size)
    plan = classifier.blueprint
    mean, std = (" ".join(f"{value:.3g}" for value in values) for values in (plan.mean, plan.std))
    notes = [f"The model was given tiles of {plan.input_size} px, normalised with the mean {mean} and the std {std}."]
    tiles = tiles.with_classes(ordered, is_assumed=not names, notes=notes)
    print(*map(printable, tiles.about.notes), sep="\n", flush=True)
    arguments.out.mkdir(parents=True, exist_ok=True)
    (arguments.out / MARK).touch()
    return evaluate(
        classifier,
        tiles,
        perturbations=perturbations,
        defence=defence,
        attack=attack,
        certify=smoothing,
        cache=arguments.out / PROGRESS,
        announce=partial(print, flush=True),
        **{key: getattr(arguments, key) for key in ("positive", "threshold", "seed", "device", "batch_size")},
    )


def _model_settings(arguments: argparse.Namespace) -> dict[str, Any]:
    name, path = arguments.model, Path(arguments.model).expanduser()
    settings = {key: getattr(arguments, key) for key in ("arch", "input_size", "checkpoint_key")}
    settings["options"] = read_yaml(arguments.options, "--options")
    for key in ("mean", "std"):
        values = [value for text in getattr(arguments, key) or () for value in re.findall(r"[^\s,()\[\]]+", text)]
        if len(values) not in (0, 1, 3):
            raise UserError(f"{key}: give one number for each of red, green and blue, such as 0.485 0.456 0.406")
        settings[key] = (values * 3)[:3] or None
    if re.search(r"\.py:\w+$", name):
        return settings | {"factory": name, "checkpoint": arguments.weights}
    if arguments.weights or path.suffix == ".py":
        raise UserError("write MODEL as file.py:function, the function that builds the network for --weights")
    if path.is_file() and not arguments.arch:
        raise UserError(f"{path} holds only weights; name their architecture with --arch, such as --arch resnet18")
    is_checkpoint = path.is_file() or arguments.arch or (path / DESCRIPTION_FILE).exists()
    if is_checkpoint or (path.suffix in WEIGHT_SUFFIXES and not path.is_dir()):
        return settings | {"checkpoint": name}
    return settings | {"huggingface": name}


def _lab_settings(arguments: argparse.Namespace) -> Lab:
    name, source = arguments.defence, arguments.fit_on
    if bool(source) != (name in DEFENCES and DefenceEntry(kind=name).is_fitted) and (source or not Path(name).is_dir()):
        raise UserError("--defence macenko or reinhard and --fit-on, a folder of training images, go together")
    if source and source.resolve() == arguments.tiles.resolve():
        raise UserError("--fit-on: these are the tiles to score; name a folder of training images")
    given = {
        key: values for key in ("changes", "stain", "severities", "references") if (values := vars(arguments)[key])
    }
    return Lab(**given | {"changes": []} if arguments.changes == [NONE] else given)


def _smoothing(arguments: argparse.Namespace) -> Smoothing | None:
    given = {key: value for key in ("draws", "alpha") if (value := vars(arguments)[key]) is not None}
    given |= {"early_stopping": False} if arguments.no_early_stopping else {}
    if given and arguments.certify is None:
        raise UserError("--draws, --alpha and --no-early-stopping apply to certificates; add --certify")
    return None if arguments.certify is None else Smoothing(sigma=arguments.certify, **given)


def _require_own_folder(out: Path, tiles: Path) -> None:
    if tiles.is_dir() and out.resolve().is_relative_to(tiles.resolve()):
        raise UserError(f"--out: {out} lies among the tiles, where its pictures would be read as tiles; name another")
    if out.exists() and not (out.is_dir() and ((out / MARK).exists() or not any(out.iterdir()))):
        raise UserError(f"--out: {out} holds other files; name a new folder, or that of an earlier audit")


@contextmanager
def _in_options() -> Iterator[None]:
    """Words a mistake for someone who has no params.yaml."""
    try:
        yield
    except (UserError, ValidationError) as error:
        message = describe_mistake(error) if isinstance(error, ValidationError) else str(error)
        message = re.sub(r"^(\w+)(?=:)|`(\w+)`", lambda key: OPTIONS.get(key[1] or key[2], key[0]), message)
        message = message.replace("set `rounded` to false", "add --unrounded").replace("this key", "it")
        raise UserError(message) from None
