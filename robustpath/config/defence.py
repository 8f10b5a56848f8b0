"""Entries under `defences` and `hardened`."""

from typing import Annotated, Self

from pydantic import Field, model_validator

from robustpath.config.base import (
    KeyedError,
    Number,
    PixelDistance,
    PositiveCount,
    PositiveNumber,
    Section,
    Timestep,
    UserPath,
    one_of,
)
from robustpath.config.purifier import Optimisation
from robustpath.config.tables import DEFENCES

KEYS_BY_KIND = {kind: keys for kind, (_, keys) in DEFENCES.items()} | {"saved": {"path"}}


class DefenceEntry(Section):
    kind: Annotated[str, one_of(KEYS_BY_KIND)]
    """`jpeg`, `blur`, `noise`, `macenko`, `reinhard`, `autoencoder`, `teacher` (one step), `diffpure` or `saved`."""
    quality: Annotated[PositiveCount, Field(le=100)] = 50
    """`jpeg`: quality, 1 to 100."""
    radius: PositiveNumber = 1.0
    """`blur`: the Gaussian's deviation in pixels."""
    sigma: PixelDistance = 8 / 255
    """`noise`: the Gaussian's deviation, on pixels in [0, 1]."""
    timestep: Timestep = 119
    """`teacher` and `diffpure`: the noise level."""
    steps: PositiveCount | None = None
    """`diffpure`: reverse steps. Empty means one for each timestep, as published."""
    path: UserPath | None = None
    """`saved`: the folder of a purifier trained earlier."""

    @property
    def needs_teacher(self) -> bool:
        return self.kind in DEFENCES and ".diffusion." in DEFENCES[self.kind][0]

    @property
    def is_fitted(self) -> bool:
        """On the training tiles."""
        return self.kind in DEFENCES and ".normalisers:" in DEFENCES[self.kind][0]

    @model_validator(mode="after")
    def _keys_fit_kind(self) -> Self:
        for key in sorted(self.model_fields_set - KEYS_BY_KIND[self.kind] - {"kind"}):
            raise KeyedError(key, f"it has no effect on kind: {self.kind}; remove it")
        if self.kind == "saved" and not self.path:
            raise KeyedError("path", "set it to the purifier's folder")
        if self.steps and self.steps > self.timestep + 1:
            raise KeyedError("steps", f"timestep {self.timestep} leaves room for at most {self.timestep + 1}")
        return self


class Hardened(Optimisation):
    purifier: str
    """The entry under `purifiers` to start from."""
    classifier: str
    """The classifier to harden it with."""
    joint: bool = False
    """Train a copy of the classifier too. Otherwise the result is a plug-in for the unchanged classifier."""
    lr: PositiveNumber = 5e-4
    """Peak learning rate of the purifier."""
    classifier_lr: PositiveNumber = 5e-5
    """`joint`: peak learning rate of the classifier."""
    timestep: Timestep | None = None
    """The noise level; empty keeps the purifier's."""
    eps: PixelDistance = 4 / 255
    """L-inf budget of the training attack, which goes through purifier and classifier."""
    attack_steps: PositiveCount = 3
    """Its PGD steps."""
    fidelity: Number = 1.0
    """Weight of the L1 distance to the clean tile, beside the cross-entropy."""
    clean: Number = 0.0
    """Weight of the cross-entropy on purified clean tiles."""
