"""Reading `params.yaml`, and turning a mistake in it into one line."""

import difflib
from pathlib import Path
from typing import Any, get_args

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails
from ruamel.yaml import YAML, YAMLError

from robustpath.config.base import KeyedError
from robustpath.config.params import Params
from robustpath.errors import UserError


def load_params(path: Path) -> Params:
    try:
        raw = YAML(typ="safe").load(path)
    except YAMLError as error:
        raise UserError(f"{path.name} is not valid YAML: {' '.join(str(error).split())}") from None
    return parse_params(raw)


def parse_params(raw: Any) -> Params:
    try:
        return Params.model_validate(raw)
    except ValidationError as error:
        # A misspelt key is also a missing one; the misspelling is the cause.
        first = min(error.errors(), key=lambda details: details["type"] != "extra_forbidden")
        raise UserError(f"params.yaml: {_describe(first)}") from None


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
        fix = f"write `key: value` lines under it, or {{}} for none, not {details['input']!r}"
    else:
        fix = f"{details['msg'].replace('Input should be', 'write')}, not {details['input']!r}"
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
