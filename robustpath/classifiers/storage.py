"""A classifier on disk: safetensors weights, and JSON that says how to build the network."""

import os
from dataclasses import asdict
from pathlib import Path

from safetensors.torch import load_file

from robustpath.classifiers import encoders, factory
from robustpath.classifiers.model import Blueprint, TileClassifier
from robustpath.classifiers.nets import build_net
from robustpath.classifiers.own_files import DESCRIPTION_FILE, WEIGHTS_FILE
from robustpath.errors import UserError
from robustpath.runtime.files import read_description, write_description
from robustpath.runtime.weights import save_weights

FORMAT_VERSION = 2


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
    if blueprint.origin and blueprint.arch == "factory":
        net = factory.rebuild(blueprint.origin, blueprint.options)
    elif blueprint.origin and blueprint.arch == "huggingface":
        from robustpath.classifiers import huggingface  # here, since transformers takes seconds to import

        net = huggingface.build(blueprint.origin)
    elif blueprint.arch == encoders.ARCH:
        net = encoders.rebuild(blueprint)
    else:
        width = blueprint.reading["width"] if blueprint.reading else len(blueprint.classes)
        net = build_net(blueprint.arch, width, blueprint.input_size, blueprint.options)
    net.load_state_dict(load_file(folder / WEIGHTS_FILE))
    return TileClassifier(net, blueprint).eval()
