"""Presets: `demo.yaml`, with whole sections replaced by those of further files."""

import io
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML, YAMLError

from robustpath.config.loading import parse_params
from robustpath.errors import UserError

PRESETS = {
    "demo": [],
    "smoke": ["smoke"],
    "kather": ["kather"],
    "pathmnist": ["kather", "pathmnist"],
    "sawr-paper": ["sawr-paper"],
    "wasa-pathmnist": ["classifier-only", "wasa-pathmnist"],
    "wasa-pcam": ["classifier-only", "wasa-pcam"],
    "wasa-breakhis": ["classifier-only", "wasa-breakhis"],
    "dct-breakhis": ["classifier-only", "dct-breakhis"],
    "own-model": ["classifier-only", "own-model"],
}
_PATH_KEYS = {"root", "checkpoint", "huggingface", "factory", "path", "model", "vae", "controlnet"}


def preset_text(name: str) -> str:
    """Works on the text, one paragraph to a section, so that every comment stays where it was written."""
    if name not in PRESETS:
        raise UserError(f"no preset is called '{name}'; choose from: {', '.join(PRESETS)}")
    sections: dict[str, str] = {}
    for layer in ["demo", *PRESETS[name]]:
        for paragraph in (Path(__file__).parent / f"{layer}.yaml").read_text(encoding="utf-8").strip().split("\n\n"):
            match = re.search(r"^(\w+):", paragraph, re.MULTILINE)
            key = match[1] if match else "heading"
            if not paragraph.startswith("#"):  # it keeps the comment of the section that it replaces
                paragraph = "".join(re.findall(r"^#.*\n", sections.get(key, ""), re.MULTILINE)) + paragraph
            sections[key] = paragraph
    return "\n\n".join(sections.values()) + "\n"


def customised(text: str, assignments: Iterable[str], *, absolute_paths: bool = False) -> str:
    """Applies `KEY=VALUE`, or `~KEY` to remove one, and validates the result.

    `absolute_paths` keeps a path that exists from here valid in a params.yaml that is written elsewhere.
    """
    yaml = YAML()
    yaml.width = 120
    yaml.indent(sequence=4, offset=2)
    document = yaml.load(text)
    for assignment in assignments:
        _assign(document, assignment, absolute_paths)
        stream = io.StringIO()
        yaml.dump(document, stream)
        text = stream.getvalue()
    parse_params(YAML(typ="safe").load(text))
    return text


def _assign(document: Any, assignment: str, absolute_paths: bool) -> None:
    key, equals, text = (part.strip() for part in assignment.partition("="))
    if not equals and not key.startswith("~"):
        raise UserError(f"--set {assignment}: write KEY=VALUE, such as data.size=64, or ~KEY to remove one")
    *parents, leaf = key.removeprefix("~").split(".")
    section = document
    for parent in parents:
        if section.get(parent) is None:
            section[parent] = {}
        section = section[parent]
        if not isinstance(section, dict):
            raise UserError(f"--set {key}: {parent} is a value, and has no keys under it")
    if key.startswith("~"):
        if section.pop(leaf, None) is None:
            raise UserError(f"--set {key}: there is no such key to remove")
        return
    try:
        value = text if leaf in _PATH_KEYS | {"group_pattern"} and text != "null" else YAML(typ="safe").load(text)
    except YAMLError:
        raise UserError(f"--set {key}: {text!r} is not valid YAML; put quotes around text") from None
    section[leaf] = _with_paths(leaf, value, absolute_paths)


def _with_paths(key: str, value: Any, absolute: bool) -> Any:
    if isinstance(value, dict):
        return {inner: _with_paths(inner, item, absolute) for inner, item in value.items()}
    if key in _PATH_KEYS and isinstance(value, str) and value:
        file = value.rpartition(":")[0] if key == "factory" else value
        if absolute and file and Path(file).exists():
            return str(Path(file).absolute()) + value.removeprefix(file)
    return value
