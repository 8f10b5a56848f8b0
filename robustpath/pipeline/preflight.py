"""Finds in seconds what would otherwise stop a run hours in."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import torch
from torch import Tensor, nn

from robustpath.attacks.named import attack_named
from robustpath.attacks.target import Target
from robustpath.classifiers.trying import try_classifier
from robustpath.config.attack import AdaptiveEntry, AttackEntry
from robustpath.config.classifier import Classifier
from robustpath.config.params import Params
from robustpath.data.collection import MIXED_INTO_FOLDS
from robustpath.data.tileset import TileSet
from robustpath.defences.description import description_of
from robustpath.defences.smoothing import NOISE_ELSEWHERE
from robustpath.errors import UserError, few
from robustpath.evaluation.certifying import budgets_to_certify, out_of_reach
from robustpath.evaluation.finding import finding_of
from robustpath.evaluation.rehearsal import rehearse
from robustpath.imaging.batches import to_batch
from robustpath.perturbations import perturbation_of
from robustpath.pipeline.disk import Weights, require_disk
from robustpath.pipeline.plans import needing_training_tiles, trainers
from robustpath.pipeline.sizes import Sizes, expected_sizes
from robustpath.runtime.compute import choose_compute
from robustpath.runtime.hub import require_model
from robustpath.training.loop import require_shareable
from robustpath.training.obtaining import classifier_to_try

TRIED_TILES = 2
NOISE_IN_THE_LATENT = ("one-step", "teacher", "diffpure")
WEIGHTS = "diffusion_pytorch_model.safetensors"
STABLE_DIFFUSION_FILES = (
    f"unet/{WEIGHTS}",
    f"vae/{WEIGHTS}",
    "text_encoder/model.safetensors",
    "tokenizer/tokenizer_config.json",
    "scheduler/scheduler_config.json",
)


def check_without_tiles(params: Params) -> None:
    """All that can be known before a download."""
    compute = choose_compute(params.runtime)
    with _under(""):
        for key, entry in trainers(params).items():
            if getattr(entry, "arch", None) != "histogram":
                require_shareable(key, entry.batch_size, params.runtime.processes)
    if params.needs_teacher:
        _check_backbone(params)
        if params.backbone.kind == "stable-diffusion":
            from robustpath.training.memory import require_room

            require_room(params, compute)
    weights = large_weights(params)
    grey = torch.full((TRIED_TILES, 3, params.data.size, params.data.size), 0.5)
    for name, classifier in params.classifiers.items():
        with _under(f"classifiers.{name}: "):
            if classifier.huggingface:
                require_model(classifier.huggingface, ["config.json"])
            if classifier.classes or not (classifier.is_imported or classifier.start_from):
                weights[f"classifier@{name}"] = _try(classifier, list(classifier.classes or "ab"), grey)
    for name, defence in params.defences.items():
        if defence.path:
            with _under(f"defences.{name}.path: "):
                description_of(Path(defence.path))
    _check_certificates(params)
    stand_in = nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(3, 10))
    target = Target(stand_in, grey.to(compute.device), compute)
    for key, attack in _attacks(params).items():
        with _under(key):
            attack_named(**attack.settings).settings(target, perturbation_of(max(attack.budgets)))
    if sizes := expected_sizes(params.data):
        require_disk(params, sizes, weights)


def check_on_tiles(params: Params, store: TileSet) -> None:
    """One real batch through every classifier, and through every attack that is taken from a library."""
    compute, tiles = choose_compute(params.runtime), store.split(params.evaluation.split)
    if (trained := needing_training_tiles(params)) and not len(store.rows("train")):
        raise UserError(
            f"params.yaml: data: every tile is a test tile, so there is nothing to train {few(trained)} on; "
            "add training tiles, or keep only your own models and defences that need no training"
        )
    if not len(tiles):
        raise UserError(f"params.yaml: evaluation.split: the data has no {params.evaluation.split} tiles; write test")
    if MIXED_INTO_FOLDS in store.about.notes and any(entry.is_imported for entry in params.classifiers.values()):
        raise UserError(
            "params.yaml: data.folds: your own model would be tested on the tiles marked for training; remove this "
            "key, or give only tiles that the model has not seen"
        )
    with _under("evaluation."):
        finding_of(params.evaluation, store)
    weights, batch = large_weights(params), to_batch(tiles.tiles[:TRIED_TILES])
    for name, classifier in params.classifiers.items():
        with _under(f"classifiers.{name}: "):
            weights[f"classifier@{name}"] = _try(params.original_of(name) or classifier, store.about.classes, batch)
    for key, attack in _attacks(params).items():
        with _under(key):
            rehearse(attack_named(**attack.settings), perturbation_of(max(attack.budgets)), tiles, compute)
    require_disk(params, Sizes.of(store), weights)


def large_weights(params: Params) -> dict[str, Weights]:
    """By stage, those of Stable Diffusion. The compact models have about a megabyte."""
    if not (params.needs_teacher and params.backbone.kind == "stable-diffusion"):
        return {}
    from robustpath.training.memory import weight_bytes

    return {stage: Weights(*sizes) for stage, sizes in weight_bytes(params).items()}


def _check_certificates(params: Params) -> None:
    for name, entry in params.certify.items():
        kind = params.kind_of(entry.defence)
        if kind == "saved":
            kind = description_of(Path(str(params.defences[entry.defence].path)))["kind"]
        if kind in NOISE_IN_THE_LATENT:
            raise UserError(f"params.yaml: certify.{name}.defence: {NOISE_ELSEWHERE}")
        with _under(f"certify.{name}.eps: "):
            budgets = budgets_to_certify(list(map(perturbation_of, entry.budgets)), 3 * params.data.size**2, entry)
        for line in out_of_reach(list(budgets), entry):
            print(f"certify.{name}: {line}.")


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


def _try(entry: Classifier, classes: list[str], tiles: Tensor) -> Weights:
    model = classifier_to_try(entry, classes, tiles.shape[-1])
    if entry.arch != "histogram":  # it has no outputs until it is fitted
        try_classifier(model, tiles)
    if entry.pretrained:
        if not (repository := model.net.pretrained_cfg.get("hf_hub_id")):
            raise UserError(f"timm has no pretrained weights for {entry.arch}; set pretrained: false")
        require_model(repository, ["model.safetensors"])
    return Weights.of_classifier(model, entry)


def _attacks(params: Params) -> dict[str, AttackEntry | AdaptiveEntry]:
    return {f"{key}.{name}.": entry for key in ("attacks", "adaptive") for name, entry in getattr(params, key).items()}


@contextmanager
def _under(key: str) -> Iterator[None]:
    try:
        yield
    except UserError as error:
        raise UserError(f"params.yaml: {key}{error}") from None
