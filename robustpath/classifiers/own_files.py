"""The user's files that importing a classifier reads. Free of torch, so that checking parameters stays quick."""

import json
import re
from pathlib import Path

from robustpath.classifiers.sources import python_files
from robustpath.config.classifier import HUB, Classifier
from robustpath.errors import UserError, brief

DESCRIPTION_FILE, WEIGHTS_FILE = "classifier.json", "model.safetensors"
HUB_ID = re.compile(r"\w[\w.-]*(/[\w.-]+)?")
HUGGINGFACE_FILES = ("*config.json", "*.index.json", "*.safetensors", "pytorch_model*.bin")


def files_read(entry: Classifier) -> list[Path]:
    files = []
    if entry.checkpoint:
        files += _checkpoint_files(Path(entry.checkpoint))
    if entry.huggingface:
        files += _huggingface_files(entry.huggingface)
    if entry.encoder and not entry.encoder.startswith(HUB):
        files += _huggingface_files(entry.encoder, "encoder")
    if entry.factory:
        files += python_files(factory_parts(entry.factory)[0])
    return files


def factory_parts(factory: str) -> tuple[Path, str]:
    file, _, function = factory.rpartition(":")
    return Path(file), function


def own_classes(entry: Classifier) -> list[str] | None:
    """The class names that a robustpath folder or a Hugging Face model brings, in the order of its outputs."""
    files_read(entry)
    if entry.checkpoint and Path(entry.checkpoint).is_dir():
        return json.loads(Path(entry.checkpoint, DESCRIPTION_FILE).read_bytes())["classes"]
    if not entry.huggingface:
        return None
    file = Path(entry.huggingface, "config.json")
    try:
        if not file.is_file():
            from huggingface_hub import hf_hub_download

            file = Path(hf_hub_download(entry.huggingface, file.name))
        config = json.loads(file.read_bytes())
    except (OSError, ValueError) as error:
        raise UserError(
            f"huggingface: the config.json of {entry.huggingface} cannot be read ({brief(error)}); check the name"
        ) from None
    labels = config.get("id2label") or {}
    names = config.get("label_names") or [labels[number] for number in sorted(labels, key=int)]
    return [str(name) for name in names] if len(names) > 1 else None


def _checkpoint_files(path: Path) -> list[Path]:
    if not path.exists():
        raise UserError(f"checkpoint: {path.absolute()} does not exist; correct the path")
    files = [path / DESCRIPTION_FILE, path / WEIGHTS_FILE] if path.is_dir() else [path]
    for file in files:
        if not file.is_file():
            raise UserError(
                f"checkpoint: {path} has no {file.name}, so robustpath did not save it; name a weights file, "
                "or use the key `huggingface` for a Hugging Face folder"
            )
    return files


def _huggingface_files(name: str, key: str = "huggingface") -> list[Path]:
    folder = Path(name)
    if not folder.exists() and HUB_ID.fullmatch(name):
        return []
    if not (folder / "config.json").is_file():
        raise UserError(f"{key}: {folder.absolute()} has no config.json; name a hub id or a saved model's folder")
    return sorted(file for pattern in HUGGINGFACE_FILES for file in folder.glob(pattern))
