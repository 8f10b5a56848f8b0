"""Opening the folder of any defence."""

import os
from pathlib import Path

from robustpath.defences.base import Defence
from robustpath.defences.description import description_of
from robustpath.defences.filters import Blur, Jpeg, Noise

FILTERS = {"none": Defence, "jpeg": Jpeg, "blur": Blur, "noise": Noise}


def load_purifier(path: str | os.PathLike[str]) -> Defence:
    """The defence in a folder: in eval mode, on the CPU, and differentiable."""
    description = description_of(Path(path))
    if description["kind"] in FILTERS:
        return FILTERS[description["kind"]](**description["settings"]).eval()
    from robustpath.defences.diffusion.storage import load_diffusion_defence  # diffusers takes seconds to import

    return load_diffusion_defence(Path(path)).eval()
