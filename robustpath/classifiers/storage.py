"""A classifier on disk: safetensors weights, and JSON that says how to build the network."""

import os
from dataclasses import asdict
from importlib import import_module
from pathlib import Path

from safetensors.torch import load_file

from robustpath.classifiers.model import Blueprint, TileClassifier, build_net
from robustpath.classifiers.own_files import DESCRIPTION_FILE, WEIGHTS_FILE
from robustpath.errors import UserError
from robustpath.runtime.files import read_description, write_description
from robustpath.runtime.weights import save_weights

FORMAT_VERSION = 1


def save_classifier(classifier: TileClassifier, folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    save_weights(classifier.net.state_dict(), folder / WEIGHTS_FILE)
    write_description(folder / DESCRIPTION_FILE, FORMAT_VERSION, asdict(classifier.blueprint))


def read_blueprint(folder: Path) -> Blueprint:
    return Blueprint(**read_description(folder / DESCRIPTION_FILE, FORMAT_VERSION))


def load_classifier(path: str | os.PathLike[str], *, trust_code: bool = False) -> TileClassifier:
    """The classifier in a folder: in eval mode, on the CPU, and differentiable.

    One that was imported through a `factory` holds that Python code, which runs only with `trust_code`.
    """
    folder = Path(path)
    blueprint = read_blueprint(folder)
    if blueprint.arch == "factory" and not trust_code:
        raise UserError(f"{folder / DESCRIPTION_FILE} holds Python code; if you trust it, pass trust_code=True")
    if blueprint.origin and blueprint.arch in ("factory", "huggingface"):
        # By name, so that a stage neither waits for nor depends on code that it does not use.
        builder = import_module(f"robustpath.classifiers.imported.{blueprint.arch}")
        net = builder.build(blueprint.origin, blueprint.options)
    else:
        net = build_net(blueprint.arch, len(blueprint.classes), blueprint.input_size, blueprint.options)
    net.load_state_dict(load_file(folder / WEIGHTS_FILE))
    return TileClassifier(net, blueprint).eval()
