"""What each stage's result depends on, beyond its code."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic_core import to_jsonable_python

from robustpath.config.attack import TRIAGE_METHODS
from robustpath.config.classifier import Classifier
from robustpath.config.data import Data
from robustpath.config.params import Params
from robustpath.config.purifier import Optimisation
from robustpath.config.tables import ATTACKS
from robustpath.pipeline.paths import ATTACKED, AUTOENCODER, CLASSIFIERS, PURIFIERS, TEACHER, TILES

_OF_THE_NETWORK = {"arch", "options", "pretrained", "input_size", "mean", "std", "classes"}
_OF_ITS_FILES = {"checkpoint", "checkpoint_key", "huggingface", "factory", "encoder", "embedding"}
_NOT_OF_THE_SAMPLE = {"chunk", "triage", "keep_purified"}
_OF_THE_FINDING = {"positive", "threshold"}


@dataclass(frozen=True)
class Plan:
    settings: dict[str, Any]
    """The values that the stage uses, with defaults filled in. Empty if it has nothing to do."""
    inputs: Sequence[Path] = ()
    """Other stages' outputs that it reads. Progress made on other inputs is never resumed."""
    outside: Sequence[Data | Classifier | Path | str | None] = ()
    """What names the user's files that it reads. A path is of images; text is a model's folder, or a hub id."""


def stage_name(module: str, *entries: str) -> str:
    return f"{module}@{'-'.join(entries)}" if entries else module


def plans(params: Params) -> dict[str, Plan]:
    """By stage, each after those whose outputs it reads."""
    found = {
        "fetch": Plan(
            _plain(seed=params.data_seed, data=params.data.model_dump(exclude={"seed"})), outside=[params.data]
        ),
        **_checks(params),
        **_training(params),
        **_evaluation(params),
        **_lab(params),
    }
    shown = params.model_dump(exclude={"runtime": True, "evaluation": {"chunk"}})
    read = [source for name in ("fetch", "check") for source in found[name].outside]
    found["repeats"] = (
        Plan(_plain(**shown, precision=params.runtime.precision), [], read) if params.repeats else Plan({})
    )
    return found | {"report": Plan(_plain(**shown, order=list(found)))}


def trainers(params: Params) -> dict[str, Classifier | Optimisation]:
    """The sections by which something is trained on the tiles, by their keys in params.yaml."""
    found: dict[str, Classifier | Optimisation] = {
        f"classifiers.{name}": entry for name, entry in params.classifiers.items() if not entry.is_imported
    }
    found |= {f"purifiers.{name}": entry for name, entry in params.purifiers.items()}
    found |= {f"hardened.{name}": entry for name, entry in params.hardened.items()}
    if params.needs_teacher:
        found["teacher"] = params.teacher
        if params.backbone.kind == "compact" and not params.backbone.vae:
            found["autoencoder"] = params.autoencoder
    return found


def needing_training_tiles(params: Params) -> list[str]:
    return [*trainers(params), *(f"defences.{name}" for name, entry in params.defences.items() if entry.is_fitted)]


def _checks(params: Params) -> dict[str, Plan]:
    backbone, runtime, trained = params.backbone, params.runtime, trainers(params)
    own = list(params.classifiers.values())
    both = {
        "device": runtime.device,
        "models": {
            name: entry.model_dump(include=_OF_THE_NETWORK | _OF_ITS_FILES)
            for name, entry in params.classifiers.items()
        },
    }
    attacks = [(entry.settings, entry.norm) for entry in (*params.attacks.values(), *params.adaptive.values())]
    by_name = [attack for attack in attacks if attack[0]["method"].lower() not in map(str.lower, ATTACKS)]
    edges = [entry.edges.controlnet for entry in params.purifiers.values() if entry.edges]
    saved = [entry.path for entry in params.defences.values() if entry.path]
    is_large = params.needs_teacher and backbone.kind == "stable-diffusion"
    before_tiles = _plain(
        **both,
        attacks=attacks,
        size=params.data.size,
        processes=runtime.processes,
        batches=runtime.processes > 1 and {key: entry.batch_size for key, entry in trained.items()},
        backbone=params.needs_teacher and backbone,
        memory=is_large and [runtime.precision, params.teacher, params.purifiers],
        saved=[{"path": path} for path in saved],
        certify=[(entry, params.kind_of(entry.defence)) for entry in params.certify.values()],
    )
    folders = [backbone.model if is_large else None, backbone.vae if params.needs_teacher else None, *edges, *saved]
    on_tiles = _plain(**both, attacks=by_name, trained=needing_training_tiles(params), split=params.evaluation.split)
    on_tiles["folds"] = bool(params.data.folds)
    on_tiles |= params.evaluation.model_dump(mode="json", include=_OF_THE_FINDING)
    references = map(Path, params.lab.references)
    return {
        "check": Plan(before_tiles, outside=[*own, *folders, *references]),
        "rehearse": Plan(on_tiles, [TILES], own),
    }


def _training(params: Params) -> dict[str, Plan]:
    backbone, found = params.backbone, {}
    shared = {"seed": params.seed, "precision": params.runtime.precision}
    for name, classifier in params.classifiers.items():
        start = {"original": original} if (original := params.original_of(name)) else {}
        found[f"classifier@{name}"] = Plan(_plain(**shared, **start, entry=classifier), [TILES], [classifier, original])

    found["autoencoder"] = found["teacher"] = Plan({})
    if params.needs_teacher:
        model = backbone.model if backbone.kind == "stable-diffusion" else None
        vae = backbone.vae or model
        settings = (
            _plain(vae=vae) if vae else _plain(**shared, entry=params.autoencoder, resolution=backbone.resolution)
        )
        found["autoencoder"] = Plan(settings, [TILES], [vae])
        settings = _plain(**shared, entry=params.teacher, model=model, prompt=model and backbone.prompt)
        found["teacher"] = Plan({**settings, "resolution": backbone.resolution}, [TILES, AUTOENCODER], [model])

    for name, purifier in params.purifiers.items():
        found[f"distill@{name}"] = Plan(
            _plain(**shared, entry=purifier, resolution=backbone.resolution),
            [TILES, TEACHER, CLASSIFIERS / purifier.classifier],
            [purifier.edges.controlnet if purifier.edges else None],
        )
    for name, hardened in params.hardened.items():
        inputs = [TILES, PURIFIERS / hardened.purifier, CLASSIFIERS / hardened.classifier]
        found[f"harden@{name}"] = Plan(_plain(**shared, entry=hardened), inputs)
    for name, defence in params.defences.items():
        size = [params.data.size, backbone.resolution] if defence.needs_teacher else None
        found[f"defence@{name}"] = Plan(_plain(entry=defence, size=size), outside=[defence.path])
    return found


def _evaluation(params: Params) -> dict[str, Plan]:
    sample = {"seed": params.seed, **params.evaluation.model_dump(exclude=_NOT_OF_THE_SAMPLE)}
    attacking = sample | {"precision": params.runtime.precision}
    everyone, effort = list(params.classifiers), params.evaluation.triage
    found = {"score": Plan(_plain(**sample, classifiers=everyone), [TILES, *(CLASSIFIERS / name for name in everyone)])}

    is_defended = not all(map(params.is_joint, params.defence_names))
    for classifier in everyone:
        inputs = [TILES, CLASSIFIERS / classifier]
        for name, attack in params.attacks.items():
            used = {
                key: attacking[key] for key in attacking if attack.is_triage_of_all_tiles or key not in _OF_THE_FINDING
            }
            settings = _plain(**used, entry=attack.model_dump(exclude={"classifiers"}))
            if attack.method.lower() in TRIAGE_METHODS:  # it then makes a second set of tiles, for the defences
                settings["defended"] = is_defended
            is_wanted = name in params.attacks_on(classifier)
            found[f"attack@{classifier}-{name}"] = Plan(settings, inputs) if is_wanted else Plan({})
        taken = [name for name in params.attacks if name.startswith("triage")]  # its rows avoid these names
        settings = _plain(**attacking, budgets=params.triage_budgets(classifier), effort=effort, taken=taken)
        found[f"triage@{classifier}"] = Plan(settings, inputs) if settings["budgets"] else Plan({})
    for name in params.defence_names:
        attacks = params.attacks_behind(name)
        inputs = [TILES, PURIFIERS / name, *(CLASSIFIERS / classifier for classifier in attacks)]
        inputs += [ATTACKED / classifier / attack for classifier in attacks for attack in attacks[classifier]]
        settings = _plain(**sample, attacks=list(attacks.items()), keep=params.evaluation.keep_purified)
        found[f"purify@{name}"] = Plan(settings, inputs)
    for name, pair in params.adaptive.items():
        inputs = [TILES, CLASSIFIERS / pair.classifier, PURIFIERS / pair.defence]
        found[f"adaptive@{name}"] = Plan(_plain(**attacking, entry=pair, effort=effort), inputs)
    voting = {key: attacking[key] for key in ("seed", "split", "tiles", "precision")}
    for name, smoothed in params.certify.items():
        inputs = [TILES, CLASSIFIERS / smoothed.classifier, PURIFIERS / smoothed.defence]
        found[f"certify@{name}"] = Plan(_plain(**voting, entry=smoothed), inputs)
    return found


def _lab(params: Params) -> dict[str, Plan]:
    sample = params.evaluation.model_dump(exclude=_NOT_OF_THE_SAMPLE)
    shared = _plain(**sample, seed=params.seed, lab=params.lab.model_dump(exclude={"classifiers", "defences"}))
    references, found = [Path(path) for path in params.lab.references], {}
    for name in params.classifiers:
        plan = Plan(shared, [TILES, CLASSIFIERS / name], references)
        found[f"lab@{name}"] = plan if name in params.lab_classifiers() else Plan({})
    for name in params.defence_names:
        behind = params.lab_classifiers(name)
        inputs = [TILES, PURIFIERS / name, *(CLASSIFIERS / classifier for classifier in behind)]
        found[f"lab_behind@{name}"] = Plan(shared | {"classifiers": behind}, inputs, references) if behind else Plan({})
    return found


def _plain(**settings: Any) -> dict[str, Any]:
    return to_jsonable_python(settings)
