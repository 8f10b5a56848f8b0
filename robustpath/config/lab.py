"""The `lab` section: the changes of stain and scanner that a laboratory meets."""

from typing import Annotated, Self

from pydantic import BeforeValidator, Field, model_validator

from robustpath.config.base import (
    KeyedError,
    Names,
    PositiveCount,
    Section,
    Share,
    TileCount,
    UserPath,
    as_list,
    one_of,
)
from robustpath.config.tables import CHANGES, SEVERITIES

Listed = BeforeValidator(as_list)


class Lab(Section):
    changes: Annotated[tuple[Annotated[str, one_of(CHANGES)], ...], Listed] = CHANGES
    """The [changes](stain.md) that classifiers are scored under. `[]` is none."""
    stain: Annotated[tuple[Share, ...], Field(min_length=1), Listed] = (0.2,)
    """`stain`: its strength, or a list."""
    references: Annotated[tuple[UserPath, ...], Listed] = ()
    """`other_slide`: images, or folders of them, to take the stain from. Empty means the data's other slides."""
    severities: Annotated[tuple[Annotated[PositiveCount, Field(le=5)], ...], Field(min_length=1), Listed] = SEVERITIES
    """Of each corruption."""
    tiles: TileCount = 128
    """How many of the scored tiles to change, or `all`. Each costs about 100 passes for each classifier and defence."""
    classifiers: Names | None = None
    """Score only these. Empty means every classifier but a `histogram`."""
    defences: Names | None = None
    """Score only behind these, where `none` is the bare classifier. Empty means bare and behind every defence."""

    @model_validator(mode="after")
    def _references_are_used(self) -> Self:
        if self.references and self.changes and "other_slide" not in self.changes:
            raise KeyedError("references", "only other_slide uses them; add it to `changes`, or remove them")
        return self
