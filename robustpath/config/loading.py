"""Reading `params.yaml`, and turning a mistake in it into one line."""

import difflib
import math
from pathlib import Path
from typing import Any, get_args

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails
from ruamel.yaml import YAML, YAMLError, events

from robustpath.config.base import KeyedError
from robustpath.config.params import Params
from robustpath.errors import UserError

MAX_KILOBYTES, MAX_DEPTH = 100, 20


def load_params(path: Path) -> Params:
    with path.open("rb") as file:
        content = file.read(MAX_KILOBYTES * 1000 + 1)
    _check_size(len(content), path.name)
    try:
        text = content.decode("utf-8-sig")
    except UnicodeDecodeError as error:  # DVC reads the file too, and takes nothing else
        line = content.count(b"\n", 0, error.start) + 1
        raise UserError(f"{path.name}, line {line}: the text is not UTF-8; save the file as UTF-8") from None
    return parse_params(read_yaml(text, path.name))


def read_yaml(text: str, name: str) -> Any:
    """The values in `text`, if it keeps to the limits. `name` starts the message of a refusal."""
    _check_size(len(text), name)
    try:
        _check_expansion(text, name)
        return YAML(typ="safe").load(text)
    except UserError:
        raise
    except (YAMLError, ValueError, TypeError, KeyError) as error:  # the others come from values such as 2024-13-45
        fix = "indent with spaces, and put quotes around text"
        if (at := text.find("\xa0")) >= 0:  # text copied from a web page has them, and they look like spaces
            line = text.count("\n", 0, at) + 1
            fix = f"retype the no-break space on line {line} as a plain one, {fix}"
        raise UserError(f"{name} is not valid YAML: {_yaml_problem(error)}; {fix}") from None


def _check_size(size: int, name: str) -> None:
    if size > MAX_KILOBYTES * 1000:
        raise UserError(f"{name} is larger than the limit of {MAX_KILOBYTES} kB; keep only settings in it")


def _check_expansion(text: str, name: str) -> None:
    """Measures the document as if each alias were written out, without building it."""
    anchored: dict[str | None, tuple[float, float]] = {}
    unfinished: list[tuple[str | None, float]] = []  # each open collection's anchor, and the size before it
    deepest: list[float] = [0]  # the levels below each open collection
    total = 0.0
    for event in YAML(typ="safe").parse(text):
        levels = 0.0
        if isinstance(event, events.CollectionStartEvent):
            anchored[event.anchor] = (0, math.inf)  # an alias inside its own anchor never ends
            unfinished.append((event.anchor, total))
            deepest.append(0)
            total += 1
        elif isinstance(event, events.CollectionEndEvent):
            (anchor, before), levels = unfinished.pop(), deepest.pop() + 1
            anchored[anchor] = (total - before, levels)
        elif isinstance(event, events.ScalarEvent):
            anchored[event.anchor] = (len(event.value) or 1, 0)
            total += len(event.value) or 1
        elif isinstance(event, events.AliasEvent):
            size, levels = anchored.get(event.anchor, (0, 0))
            total += size
        deepest[-1] = max(deepest[-1], levels)
        where = f"{name}, line {event.start_mark.line + 1}"
        if len(unfinished) + levels > MAX_DEPTH:
            raise UserError(f"{where}: the nesting is deeper than the limit of {MAX_DEPTH} levels; flatten it")
        if total > MAX_KILOBYTES * 1000:
            raise UserError(f"{where}: aliases expand past the limit of {MAX_KILOBYTES} kB; use fewer of them")


def _yaml_problem(error: Exception) -> str:
    if mark := getattr(error, "problem_mark", None):
        parts = (getattr(error, "context", None), getattr(error, "problem", None))
        return f"line {mark.line + 1}: {_shortened(', '.join(filter(None, parts)))}"
    return _shortened(str(error))


def _shortened(text: str) -> str:
    line = " ".join(text.split())
    return line if len(line) <= 160 else f"{line[:160]}..."


def parse_params(raw: Any) -> Params:
    try:
        return Params.model_validate(raw)
    except ValidationError as error:
        raise UserError(f"params.yaml: {describe_mistake(error)}") from None


def describe_mistake(error: ValidationError) -> str:
    """One line, `key: fix`, for the first cause of `error`."""
    # A misspelt key is also a missing one; the misspelling is the cause.
    return _describe(min(error.errors(), key=lambda details: details["type"] != "extra_forbidden"))


def section_in(annotation: Any) -> type[BaseModel] | None:
    """The section class inside a field's type, looking through `dict[Name, ...]` and `... | None`."""
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        return annotation
    return next(filter(None, map(section_in, get_args(annotation))), None)


def _describe(details: ErrorDetails) -> str:
    path = [str(part) for part in details["loc"] if part != "[key]" and not isinstance(part, int)]
    cause = details.get("ctx", {}).get("error")
    if isinstance(cause, KeyedError):
        path.append(cause.key)
    if "options" in path:
        path = path[: path.index("options") + 2]
    if cause:
        fix = str(cause)
    elif details["type"] == "extra_forbidden":
        known = _keys_beside(path)
        close = difflib.get_close_matches(path[-1].lower(), known, n=1)
        fix = f"unknown key; did you mean '{close[0]}'?" if close else f"unknown key; choose from: {', '.join(known)}"
    elif details["type"] == "missing":
        fix = "missing; add it" + (" (an empty section is written {})" if len(path) == 1 and path != ["seed"] else "")
    elif details["type"] in ("model_type", "dict_type"):
        fix = f"write `key: value` lines under it, or {{}} for none, not {_shortened(repr(details['input']))}"
    else:
        fix = f"{details['msg'].replace('Input should be', 'write')}, not {_shortened(repr(details['input']))}"
    return f"{'.'.join(path) or 'the file'}: {fix}"


def _keys_beside(path: list[str]) -> list[str]:
    section: type[BaseModel] = Params
    parts = iter(path[:-1])
    for part in parts:
        annotation = section.model_fields[part].annotation
        if getattr(annotation, "__origin__", None) is dict:
            next(parts)
        section = section_in(annotation) or section
    return list(section.model_fields)
