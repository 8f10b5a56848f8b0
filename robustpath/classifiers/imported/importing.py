"""From an entry that names the user's model to a classifier in the data's class order."""

from dataclasses import replace
from pathlib import Path

import torch
from torch import nn

from robustpath.classifiers import factory
from robustpath.classifiers.imported.architecture import from_arch
from robustpath.classifiers.imported.checkpoint import Checkpoint
from robustpath.classifiers.imported.probing import PROBE_TILES, probed
from robustpath.classifiers.model import Blueprint, TileClassifier, normalisation
from robustpath.classifiers.own_files import files_read
from robustpath.classifiers.storage import load_classifier, read_blueprint
from robustpath.classifiers.trying import try_classifier
from robustpath.config.classifier import Classifier
from robustpath.errors import UserError, few
from robustpath.runtime.seeds import seeded_generator


def import_classifier(entry: Classifier, classes: list[str], size: int) -> TileClassifier:
    """The model in eval mode, for tiles of side `size`, with one logit for each of `classes`, in that order."""
    files_read(entry)
    tiles = torch.rand(PROBE_TILES, 3, size, size, generator=seeded_generator("probe"))
    if entry.checkpoint and Path(entry.checkpoint).is_dir():
        model = _from_folder(entry, size)
        _require_same(classes, model.classes)
        try_classifier(model, tiles[:2], attacked=True)
    else:
        net, blueprint = _from_source(entry, size)
        names = list(entry.classes or blueprint.classes)
        _require_same(classes, names)
        net.train(False)
        model = TileClassifier(net, probed(net, replace(blueprint, classes=names), tiles, len(names)))
    model.put_in_order(classes)
    return model.eval()


def _from_source(entry: Classifier, size: int) -> tuple[nn.Module, Blueprint]:
    if entry.huggingface:
        from robustpath.classifiers import huggingface  # here, since transformers takes seconds to import

        return huggingface.load(entry, size)
    if not entry.factory:
        return from_arch(entry, size)
    net, origin = factory.build(entry.factory, entry.options)
    if entry.checkpoint:
        Checkpoint(entry).load_into(net)
    side, (mean, std) = entry.input_size or size, normalisation(net, entry.mean, entry.std)
    return net, Blueprint("factory", [], size, side, mean, std, entry.options, pillow_filter="bilinear", origin=origin)


def _from_folder(entry: Classifier, size: int) -> TileClassifier:
    """Tiles of another size are resized to the input size that the classifier was saved with."""
    folder = Path(str(entry.checkpoint))
    blueprint = read_blueprint(folder)
    if blueprint.arch == "factory":
        raise UserError(
            f"checkpoint: {folder} holds Python code; give your own `factory`, with the folder's weights file"
        )
    for key in ("arch", "factory", "checkpoint_key", "options", "input_size", "mean", "std"):
        given, own = getattr(entry, key), getattr(blueprint, key, None)
        if given and given != (tuple(own) if isinstance(own, list) else own):
            raise UserError(f"{key}: the classifier in {folder} describes itself; remove this key")
    names = list(entry.classes or blueprint.classes)
    if len(names) != len(blueprint.classes):
        raise UserError(f"classes: {len(names)} are listed, but {folder} has {few(blueprint.classes, 12)}; list all")
    model = load_classifier(folder)
    model.blueprint = replace(blueprint, size=size, classes=names)
    return model


def _require_same(classes: list[str], names: list[str]) -> None:
    if repeated := sorted({name for name in names if names.count(name) > 1}):
        raise UserError(f"classes: {few(repeated)} names more than one output; list each class once")
    if set(names) != set(classes):
        raise UserError(
            f"classes: the model has {few(names, 12)}, but the data has {few(classes, 12)}; "
            "set `classes` to the data's names, in the order of the model's outputs"
        )
