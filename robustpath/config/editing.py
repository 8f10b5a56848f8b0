"""Changing keys in the text of a params.yaml, as `--set` does. Comments stay where they are."""

import io
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML

from robustpath.config.loading import MAX_DEPTH, parse_params, read_yaml
from robustpath.config.tables import PATH_KEYS
from robustpath.errors import UserError

_TEXT_KEYS = PATH_KEYS | {"path_pattern", "group_pattern"}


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
    parse_params(read_yaml(text, "params.yaml"))
    return text


def seen_from(folder: Path, text: str) -> str:
    """The same parameters for use in `folder`. A relative path stays relative, so that both can be moved together."""

    def moved(path: Path) -> Path:
        return path if path.is_absolute() else Path(*[".."] * len(folder.parts), path)

    stream = io.StringIO()
    YAML().dump(_with_paths("", read_yaml(text, "params.yaml"), moved), stream)
    return stream.getvalue()


def _assign(document: Any, assignment: str, absolute_paths: bool) -> None:
    key, equals, text = (part.strip() for part in assignment.partition("="))
    if not equals and not key.startswith("~"):
        raise UserError(f"--set {assignment}: write KEY=VALUE, such as data.size=64, or ~KEY to remove one")
    *parents, leaf = key.removeprefix("~").split(".")
    if len(parents) >= MAX_DEPTH:
        raise UserError(f"--set {key[:60]}...: the nesting is deeper than the limit of {MAX_DEPTH} levels")
    is_of_new_attack = (
        len(parents) > 1 and parents[0] == "attacks" and parents[1] not in (document.get("attacks") or {})
    )
    if is_of_new_attack and leaf != "method":  # it would be PGD, under a name such as `autoattack`
        raise UserError(f"--set {key}: there is no attack called {parents[1]}; to add one, set its method first")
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
    value = text if leaf in _TEXT_KEYS and text != "null" else read_yaml(text, f"--set {key}")
    section[leaf] = _with_paths(leaf, value, Path.absolute if absolute_paths else None)


def _with_paths(key: str, value: Any, place: Callable[[Path], Path] | None) -> Any:
    if isinstance(value, dict) and key != "options":
        return {inner: _with_paths(inner, item, place) for inner, item in value.items()}
    if isinstance(value, list):
        return [_with_paths(key, item, place) for item in value] if key == "references" else value
    if key in (*PATH_KEYS, "references") and isinstance(value, str) and value:
        file = value.rpartition(":")[0] if key == "factory" else value
        if place and file and Path(file).exists():
            return str(place(Path(file))) + value.removeprefix(file)
    return value
