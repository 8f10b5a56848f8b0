"""Finds in seconds what would otherwise stop a run hours in."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from torch import nn

from robustpath.config.classifier import Classifier
from robustpath.config.params import Params
from robustpath.config.purifier import Optimisation
from robustpath.defences.description import description_of
from robustpath.errors import UserError
from robustpath.runtime.compute import choose_compute
from robustpath.runtime.hub import require_model
from robustpath.training.loop import require_shareable

WEIGHTS = "diffusion_pytorch_model.safetensors"
STABLE_DIFFUSION_FILES = (
    f"unet/{WEIGHTS}",
    f"vae/{WEIGHTS}",
    "text_encoder/model.safetensors",
    "tokenizer/tokenizer_config.json",
    "scheduler/scheduler_config.json",
)


def preflight(params: Params) -> None:
    compute = choose_compute(params.runtime)
    _check_batches(params)
    if params.needs_teacher:
        _check_backbone(params)
        if params.backbone.kind == "stable-diffusion":
            from robustpath.training.memory import require_room

            require_room(params, compute)
    for name, classifier in params.classifiers.items():
        with _under(f"classifiers.{name}: "):
            _check_classifier(classifier, params.data.size)
    for name, defence in params.defences.items():
        if defence.path:
            with _under(f"defences.{name}.path: "):
                description_of(Path(defence.path))
    _check_attacks(params)


def _check_batches(params: Params) -> None:
    trained: dict[str, Classifier | Optimisation] = {
        f"classifiers.{name}": entry
        for name, entry in params.classifiers.items()
        if not entry.is_imported and entry.arch != "histogram"
    }
    trained |= {f"purifiers.{name}": entry for name, entry in params.purifiers.items()}
    trained |= {f"hardened.{name}": entry for name, entry in params.hardened.items()}
    if params.needs_teacher:
        trained["teacher"] = params.teacher
        if params.backbone.kind == "compact" and not params.backbone.vae:
            trained["autoencoder"] = params.autoencoder
    with _under(""):
        for key, entry in trained.items():
            require_shareable(key, entry.batch_size, params.runtime.processes)


def _check_backbone(params: Params) -> None:
    backbone = params.backbone
    if backbone.kind == "stable-diffusion":
        with _under("backbone.model: "):
            require_model(backbone.model, STABLE_DIFFUSION_FILES)
    if backbone.vae:
        with _under("backbone.vae: "):
            require_model(backbone.vae, [WEIGHTS])
    for name, purifier in params.purifiers.items():
        if purifier.edges:
            with _under(f"purifiers.{name}.edges.controlnet: "):
                require_model(purifier.edges.controlnet, [WEIGHTS])


def _check_classifier(entry: Classifier, size: int) -> None:
    if entry.huggingface:
        require_model(entry.huggingface, ["config.json"])
    if entry.is_imported:
        if entry.classes:  # the data's classes are compared once the tiles are in
            from robustpath.classifiers.imported import import_classifier

            import_classifier(entry, list(entry.classes), size)
        return
    from robustpath.training.classifier import untrained_classifier

    net = untrained_classifier(entry, ["a", "b"], size, pretrained=False).net
    if entry.pretrained:
        if not (repository := net.pretrained_cfg.get("hf_hub_id")):
            raise UserError(f"timm has no pretrained weights for {entry.arch}; set pretrained: false")
        require_model(repository, ["model.safetensors"])


def _check_attacks(params: Params) -> None:
    for name, attack in params.attacks.items():
        if not attack.is_autoattack:
            from robustpath.attacks.budget import Budget
            from robustpath.attacks.library import build_attack
            from robustpath.attacks.victim import Victim

            stand_in = nn.Linear(1, 1)
            with _under(f"attacks.{name}."):
                build_attack(attack, Budget(attack.norm, max(attack.eps)), Victim(*[stand_in] * 3), 10, 0)


@contextmanager
def _under(key: str) -> Iterator[None]:
    try:
        yield
    except UserError as error:
        raise UserError(f"params.yaml: {key}{error}") from None
