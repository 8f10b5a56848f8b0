"""Opening the folder of any defence."""

import os
from pathlib import Path
from pkgutil import resolve_name

from robustpath.config.base import NONE
from robustpath.config.tables import DEFENCES
from robustpath.defences.base import Defence
from robustpath.defences.description import description_of


def load_purifier(path: str | os.PathLike[str]) -> Defence:
    """The defence in a folder: in eval mode, on the CPU, and differentiable."""
    description = description_of(Path(path))
    if (kind := description["kind"]) == NONE:
        return Defence().eval()
    if "tile_size" not in description:  # only a trained defence has one
        return resolve_name(DEFENCES[kind][0])(**description["settings"]).eval()
    from robustpath.defences.diffusion.storage import load_diffusion_defence  # diffusers takes seconds to import

    return load_diffusion_defence(Path(path)).eval()
