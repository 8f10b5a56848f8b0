"""The base class and value types that every section shares."""

import os
import re
from fractions import Fraction
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationInfo,
    field_validator,
    model_validator,
)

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


def _name(value: str) -> str:
    if value.lower() == NONE:
        raise ValueError(f"'{NONE}' is reserved; choose another name")
    if not re.fullmatch(r"[A-Za-z][A-Za-z0-9_-]{0,39}", value):
        raise ValueError("a name starts with a letter and has at most 40 letters, digits, '_' or '-'")
    return value


def _as_list(value: Any) -> Any:
    return value if isinstance(value, list | tuple) else [value]


def _all_as_none(value: Any) -> Any:
    return None if value == "all" else value


Count = Annotated[int, Field(ge=0), BeforeValidator(_number)]
PositiveCount = Annotated[int, Field(ge=1), BeforeValidator(_number)]
Number = Annotated[float, Field(ge=0), BeforeValidator(_number)]
PositiveNumber = Annotated[float, Field(gt=0), BeforeValidator(_number)]
Share = Annotated[float, Field(ge=0, le=1), BeforeValidator(_number)]
PixelDistance = Annotated[PositiveNumber, AfterValidator(_pixel_distance)]
TileSize = Annotated[int, Field(ge=16, le=MAX_TILE_SIZE), BeforeValidator(_number)]
Timestep = Annotated[int, Field(ge=0, le=999), BeforeValidator(_number)]
TileCount = Annotated[PositiveCount | None, BeforeValidator(_all_as_none)]
Budgets = Annotated[tuple[Number, ...], Field(min_length=1), BeforeValidator(_as_list)]
UserPath = Annotated[str, AfterValidator(os.path.expanduser)]
Name = Annotated[str, AfterValidator(_name)]
Names = Annotated[tuple[str, ...], BeforeValidator(_as_list)]
Options = dict[str, bool | int | float | str | list[int] | list[float] | None]
Norm = Annotated[Literal["linf", "l2"], BeforeValidator(lambda value: str(value).lower())]


class KeyedError(ValueError):
    """A mistake found by comparing several values, and the key at which to report it."""

    def __init__(self, key: str, message: str) -> None:
        super().__init__(message)
        self.key = key


class Budgeted(Section):
    """What every attack has."""

    norm: Norm = "linf"
    """`linf` or `l2`."""
    eps: Budgets = (4 / 255,)
    """The budget on pixels in [0, 1], such as `4/255`. A list runs the attack at each budget."""
    tiles: TileCount = 128
    """How many tiles to attack, or `all`. Subsets are seeded, keep the classes' proportions, and nest."""

    @field_validator("eps")
    @classmethod
    def _whole_levels(cls, budgets: tuple[float, ...], info: ValidationInfo) -> tuple[float, ...]:
        """0.0156 is meant as 4/255. Taken at its word, it would allow an 8-bit tile only 3 grey levels."""
        if info.data.get("norm") != "linf":
            return budgets
        nearest = [max(round(eps * 255), 1) / 255 for eps in budgets]
        return tuple(whole if abs(eps - whole) < 1e-4 else eps for eps, whole in zip(budgets, nearest, strict=True))

    @model_validator(mode="after")
    def _budgets_make_sense(self) -> Self:
        for eps in self.eps:
            if self.norm == "linf" and eps >= 1:
                raise KeyedError("eps", f"pixels run from 0 to 1, so write {eps:g}/255 for {eps:g} grey levels")
            if 0 < eps * 255 < 1 - 1e-6:
                raise KeyedError("eps", f"{eps:g} cannot change an 8-bit tile; write 1/255 or more")
        if len(set(self.eps)) < len(self.eps):
            raise KeyedError("eps", "a budget is listed twice; remove one")
        return self
