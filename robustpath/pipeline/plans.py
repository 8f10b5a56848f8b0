"""What each stage's result depends on, beyond the files that dvc.yaml lists for it."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pydantic_core import to_jsonable_python

from robustpath.config.classifier import FAMILIES
from robustpath.config.params import Params
from robustpath.defences.description import JOINT_CLASSIFIER
from robustpath.pipeline.paths import ATTACKED, AUTOENCODER, CLASSIFIERS, PURIFIERS, TEACHER, TILES


@dataclass(frozen=True)
class Plan:
    settings: dict[str, Any]
    """The values that the stage uses, with defaults filled in. Empty if it has nothing to do."""
    inputs: list[Path] = field(default_factory=list)
    """Other stages' outputs that it reads. Progress made on other inputs is never resumed."""
    modules: list[str] = field(default_factory=list)
    """Modules that it imports by name, which reading its source does not reveal."""
    models: list[str | None] = field(default_factory=list)
    """Hub ids and paths of the models that it takes from outside."""


def stage_name(module: str, *entries: str) -> str:
    return f"{module}@{'-'.join(entries)}" if entries else module


def plans(params: Params) -> dict[str, Plan]:
    return {
        "fetch": Plan(
            _plain(seed=params.seed, data=params.data), modules=[f"robustpath.data.sources.{params.data.source}"]
        ),
        **_training(params),
        **_evaluation(params),
        "report": Plan(params.model_dump(mode="json", exclude={"runtime"})),
    }


def _training(params: Params) -> dict[str, Plan]:
    backbone, found = params.backbone, {}
    shared = {"seed": params.seed, "precision": params.runtime.precision}
    for name, classifier in params.classifiers.items():
        settings = _plain(**shared, entry=classifier)
        found[f"classifier@{name}"] = Plan(settings, [TILES], _architectures(params, [name]))

    found["autoencoder"] = found["teacher"] = Plan({})
    if params.needs_teacher:
        model = backbone.model if backbone.kind == "stable-diffusion" else None
        vae = backbone.vae or model
        settings = (
            _plain(vae=vae) if vae else _plain(**shared, entry=params.autoencoder, resolution=backbone.resolution)
        )
        found["autoencoder"] = Plan(settings, [TILES], models=[vae])
        settings = _plain(**shared, entry=params.teacher, model=model, prompt=model and backbone.prompt)
        found["teacher"] = Plan({**settings, "resolution": backbone.resolution}, [TILES, AUTOENCODER], models=[model])

    for name, purifier in params.purifiers.items():
        found[f"distill@{name}"] = Plan(
            _plain(**shared, entry=purifier, resolution=backbone.resolution),
            [TILES, TEACHER, CLASSIFIERS / purifier.classifier],
            _architectures(params, [purifier.classifier]),
            [purifier.edges.controlnet if purifier.edges else None],
        )
    for name, hardened in params.hardened.items():
        inputs = [TILES, PURIFIERS / hardened.purifier, CLASSIFIERS / hardened.classifier]
        modules = _architectures(params, [hardened.classifier])
        found[f"harden@{name}"] = Plan(_plain(**shared, entry=hardened), inputs, modules)
    for name, defence in params.defences.items():
        size = [params.data.size, backbone.resolution] if defence.needs_teacher else None
        found[f"defence@{name}"] = Plan(_plain(entry=defence, size=size), models=[defence.path])
    return found


def _evaluation(params: Params) -> dict[str, Plan]:
    sample = {"seed": params.seed, **params.evaluation.model_dump(exclude={"draws"})}
    precision, draws, everyone = params.runtime.precision, params.evaluation.draws, list(params.classifiers)
    inputs = [TILES, *(CLASSIFIERS / name for name in everyone)]
    found = {"score": Plan(_plain(**sample, classifiers=everyone), inputs, _architectures(params, everyone))}

    for classifier in everyone:
        for name, attack in params.attacks.items():
            settings = _plain(**sample, precision=precision, entry=attack)
            plan = Plan(settings, [TILES, CLASSIFIERS / classifier], _architectures(params, [classifier]))
            found[f"attack@{classifier}-{name}"] = plan if name in params.attacks_on(classifier) else Plan({})
    for name in params.defence_names:
        attacks = attacks_behind(params, name)
        inputs = [TILES, PURIFIERS / name, *(CLASSIFIERS / classifier for classifier in attacks)]
        inputs += [ATTACKED / classifier / attack for classifier in attacks for attack in attacks[classifier]]
        settings = _plain(**sample, draws=draws, attacks=list(attacks.items()))
        found[f"purify@{name}"] = Plan(settings, inputs, _architectures(params, attacks))
    for name, pair in params.adaptive.items():
        found[f"adaptive@{name}"] = Plan(
            _plain(**sample, precision=precision, draws=draws, entry=pair),
            [TILES, CLASSIFIERS / pair.classifier, PURIFIERS / pair.defence],
            _architectures(params, [pair.classifier]),
        )
    return found


def attacks_behind(params: Params, defence: str) -> dict[str, list[str]]:
    """By classifier. A joint defence has its own weights, so tiles made to fool the originals would flatter it."""
    joint = params.is_joint(defence)
    return {name: [] if joint else params.attacks_on(name) for name in params.classifiers_behind(defence)}


def classifier_behind(params: Params, defence: str, classifier: str) -> Path:
    return PURIFIERS / defence / JOINT_CLASSIFIER if params.is_joint(defence) else CLASSIFIERS / classifier


def _architectures(params: Params, classifiers: Iterable[str]) -> list[str]:
    modules = set()
    for entry in (params.classifiers[name] for name in classifiers):
        if entry.arch in FAMILIES:
            modules.add(FAMILIES[entry.arch])
        if entry.is_imported:  # without `arch`, it may be of any family
            modules |= {"imported"} if entry.arch else {"imported.huggingface", *FAMILIES.values()}
    return sorted(f"robustpath.classifiers.{module}" for module in modules)


def _plain(**settings: Any) -> dict[str, Any]:
    return to_jsonable_python(settings)
