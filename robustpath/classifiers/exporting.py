"""A classifier's weights under the names that the user's own code expects."""

import json
from pathlib import Path

import torch
from safetensors import safe_open
from safetensors.torch import load_file
from torch import nn

from robustpath.classifiers.imported.checkpoint import Checkpoint
from robustpath.classifiers.own_files import WEIGHTS_FILE
from robustpath.config.classifier import Classifier
from robustpath.errors import UserError
from robustpath.runtime.files import replacing
from robustpath.runtime.weights import save_weights

SURROUNDINGS_FILE = "surroundings.safetensors"
SUFFIXES = (".safetensors", ".pt", ".pth")


def save_surroundings(entry: Classifier, net: nn.Module, folder: Path) -> None:
    """With `arch` we never see the user's class, so only the checkpoint shows what else that class will ask for."""
    if entry.arch and entry.checkpoint and Path(entry.checkpoint).is_file():
        names, others = Checkpoint(entry).surroundings(net)
        save_weights(others, folder / SURROUNDINGS_FILE, {"names": json.dumps(names)})


def export_weights(folder: Path, out: Path) -> None:
    """Reads files only, so no code of a factory runs."""
    if out.suffix not in SUFFIXES:
        raise UserError(f"a classifier is exported as one file; end its name in {', '.join(SUFFIXES)}")
    state = load_file(folder / WEIGHTS_FILE)
    if (surroundings := folder / SURROUNDINGS_FILE).exists():
        with safe_open(surroundings, "pt") as stored:
            names = json.loads(stored.metadata()["names"])
        state = load_file(surroundings) | {theirs: state[ours] for theirs, ours in names.items()}
    if out.suffix == ".safetensors":
        return save_weights(state, out)
    with replacing(out) as partial:
        torch.save(state, partial)
