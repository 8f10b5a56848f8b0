"""A classifier on disk: safetensors weights, and JSON that says how to build the network."""

import os
from dataclasses import asdict
from pathlib import Path

from safetensors.torch import load_file

from robustpath.classifiers.model import Blueprint, TileClassifier, build_net
from robustpath.runtime.files import read_description, write_description
from robustpath.runtime.weights import save_weights

FORMAT_VERSION = 1
DESCRIPTION_FILE, WEIGHTS_FILE = "classifier.json", "model.safetensors"


def save_classifier(classifier: TileClassifier, folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    save_weights(classifier.net.state_dict(), folder / WEIGHTS_FILE)
    write_description(folder / DESCRIPTION_FILE, FORMAT_VERSION, asdict(classifier.blueprint))


def load_classifier(path: str | os.PathLike[str]) -> TileClassifier:
    """The classifier in a folder: in eval mode, on the CPU, and differentiable."""
    folder = Path(path)
    blueprint = Blueprint(**read_description(folder / DESCRIPTION_FILE, FORMAT_VERSION))
    net = build_net(blueprint.arch, len(blueprint.classes), blueprint.input_size, blueprint.options)
    net.load_state_dict(load_file(folder / WEIGHTS_FILE))
    return TileClassifier(net, blueprint).eval()
