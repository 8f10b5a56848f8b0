"""Checking the `options` of an architecture of our own."""

from typing import Any, TypeVar

from pydantic import ValidationError

from robustpath.config.base import Section
from robustpath.errors import UserError

Shape = TypeVar("Shape", bound=Section)


def with_options(arch: str, shapes: dict[str, Shape], options: dict[str, Any]) -> Shape:
    """The named shape with the user's options laid over it."""
    if arch not in shapes:
        raise UserError(f"no architecture is called '{arch}'; use {' or '.join(shapes)}")
    defaults = shapes[arch].model_dump()
    for name in options:
        if name not in defaults:
            raise UserError(f"{arch} has no option '{name}'; its options are {', '.join(defaults)}")
    try:
        return shapes[arch].model_validate(defaults | options)
    except ValidationError as error:
        first = error.errors()[0]
        cause = first.get("ctx", {}).get("error", first["msg"])
        name = str(first["loc"][0]) if first["loc"] else cause.key
        raise UserError(f"option '{name}' of {arch} cannot be {(defaults | options)[name]!r}: {cause}") from None
