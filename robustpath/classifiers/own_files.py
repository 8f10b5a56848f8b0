"""The user's files that importing a classifier reads. Free of torch, so that checking parameters stays quick."""

import ast
import re
from pathlib import Path

from robustpath.config.classifier import Classifier
from robustpath.errors import UserError

DESCRIPTION_FILE, WEIGHTS_FILE = "classifier.json", "model.safetensors"
HUB_ID = re.compile(r"\w[\w.-]*(/[\w.-]+)?")
HUGGINGFACE_FILES = ("*config.json", "*.index.json", "*.safetensors", "pytorch_model*.bin")


def files_read(entry: Classifier) -> list[Path]:
    files = []
    if entry.checkpoint:
        files += _checkpoint_files(Path(entry.checkpoint))
    if entry.huggingface:
        files += _huggingface_files(entry.huggingface)
    if entry.factory:
        files += python_files(factory_parts(entry.factory)[0])
    return files


def factory_parts(factory: str) -> tuple[Path, str]:
    file, _, function = factory.rpartition(":")
    return Path(file), function


def python_files(file: Path) -> list[Path]:
    """A factory's file, and all that it imports from its own folder, directly or not."""
    if not file.is_file():
        raise UserError(f"factory: {file.absolute()} is not a file; write it as file.py:function")
    files = [file]
    for source in files:  # grows as imports are found
        for module in _imported_paths(source, file.parent):
            found = (module.with_suffix(".py"), module / "__init__.py")
            files += [path for path in found if path.is_file() and path not in files]
    return files


def _imported_paths(source: Path, root: Path) -> list[Path]:
    try:
        tree = ast.parse(source.read_bytes(), source)
    except SyntaxError as error:
        raise UserError(f"factory: {source}, line {error.lineno}, is not valid Python ({error.msg}); mend it") from None
    paths = []
    for node in ast.walk(tree):
        if isinstance(node, ast.Import | ast.ImportFrom):
            level, package = getattr(node, "level", 0), getattr(node, "module", None) or ""
            base = source.parents[level - 1] if 0 < level <= len(source.relative_to(root).parts) else root
            for alias in node.names:
                parts = f"{package}.{alias.name}".strip(".").split(".")
                paths += [base.joinpath(*parts[: end + 1]) for end in range(len(parts))]
    return paths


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


def _huggingface_files(name: str) -> list[Path]:
    folder = Path(name)
    if not folder.exists() and HUB_ID.fullmatch(name):
        return []
    if not (folder / "config.json").is_file():
        raise UserError(f"huggingface: {folder.absolute()} has no config.json; name a hub id or a saved model's folder")
    return sorted(file for pattern in HUGGINGFACE_FILES for file in folder.glob(pattern))
