"""The base class and value types that every section shares."""

import os
import re
from collections.abc import Collection
from fractions import Fraction
from typing import Annotated, Any

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
)

from robustpath.config.tables import NORMS
from robustpath.errors import UserError

NONE = "none"  # stands for "no defence" and "no attack" in parameters and tables
MAX_TILE_SIZE = 1024


class Section(BaseModel):
    """A field's docstring is its line in docs/parameters.md."""

    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        allow_inf_nan=False,
        coerce_numbers_to_str=True,
        use_attribute_docstrings=True,
        defer_build=True,
    )


def _number(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError(f"write a number, not {str(value).lower()}")
    if isinstance(value, str):
        numerator, slash, denominator = value.partition("/")
        try:
            return float(Fraction(numerator.strip()) / Fraction(denominator.strip() if slash else 1))
        except (ValueError, ZeroDivisionError):
            raise ValueError(f"write a number such as 8, 0.5, 1e-4 or 4/255, not {value!r}") from None
    return value


def _pixel_distance(value: float) -> float:
    if value >= 1:
        raise ValueError(f"pixels run from 0 to 1, so write {value:g}/255 for {value:g} grey levels")
    return value


def checked_name(value: str) -> str:
    if value.lower() == NONE:
        raise UserError(f"'{NONE}' is reserved; choose another name")
    if not re.fullmatch(r"[A-Za-z][A-Za-z0-9_-]{0,39}", value):
        raise UserError("a name starts with a letter and has at most 40 letters, digits, '_' or '-'")
    return value


def as_list(value: Any) -> Any:
    return value if isinstance(value, list | tuple) else [value]


def _all_as_none(value: Any) -> Any:
    return None if value == "all" else value


def one_of(names: Collection[str]) -> AfterValidator:
    """For a key whose values are the names in a table."""

    def check(value: str) -> str:
        if value not in names:
            raise ValueError(f"write {', '.join(map(repr, names))}, not {value!r}")
        return value

    return AfterValidator(check)


Count = Annotated[int, Field(ge=0), BeforeValidator(_number)]
PositiveCount = Annotated[int, Field(ge=1), BeforeValidator(_number)]
Number = Annotated[float, Field(ge=0), BeforeValidator(_number)]
PositiveNumber = Annotated[float, Field(gt=0), BeforeValidator(_number)]
Share = Annotated[float, Field(ge=0, le=1), BeforeValidator(_number)]
PixelDistance = Annotated[PositiveNumber, AfterValidator(_pixel_distance)]
TileSize = Annotated[int, Field(ge=16, le=MAX_TILE_SIZE), BeforeValidator(_number)]
Timestep = Annotated[int, Field(ge=0, le=999), BeforeValidator(_number)]
TileCount = Annotated[PositiveCount | None, BeforeValidator(_all_as_none)]
Budgets = Annotated[tuple[Number, ...], Field(min_length=1), BeforeValidator(as_list)]
UserPath = Annotated[str, AfterValidator(os.path.expanduser)]
Name = Annotated[str, AfterValidator(checked_name)]
Names = Annotated[tuple[str, ...], BeforeValidator(as_list)]
Options = dict[str, bool | int | float | str | list[int] | list[float] | None]
Norm = Annotated[str, one_of(NORMS), BeforeValidator(lambda value: str(value).lower())]


class KeyedError(ValueError):
    """A mistake found by comparing several values, and the key at which to report it."""

    def __init__(self, key: str, message: str) -> None:
        super().__init__(message)
        self.key = key
