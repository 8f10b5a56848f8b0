"""A diffusion defence on disk: complete in diffusers' folder format, or naming its base by a hash."""

import os
import shutil
from pathlib import Path
from typing import Any

from robustpath.config.purifier import Edges, Lora
from robustpath.defences.description import describe, description_of
from robustpath.defences.diffusion.diffpure import DiffPure
from robustpath.defences.diffusion.edges import EdgeGuide
from robustpath.defences.diffusion.lora import adapter_of, load_adapter, merge_adapter, save_adapter
from robustpath.defences.diffusion.model import PROMPT_FILE, load_diffusion
from robustpath.defences.diffusion.one_step import OneStepPurifier, PixelNoisePurifier
from robustpath.defences.diffusion.round_trip import RoundTrip
from robustpath.errors import UserError
from robustpath.runtime.files import content_digest, files_under

DiffusionDefence = OneStepPurifier | DiffPure | RoundTrip
KINDS: dict[str, Any] = {
    "one-step": OneStepPurifier,
    "pixel-noise": PixelNoisePurifier,
    "diffpure": DiffPure,
    "autoencoder": RoundTrip,
}
_CONTROLNET = "controlnet"


def save_diffusion_defence(defence: DiffusionDefence, folder: Path, tile_size: int, base: Path | None = None) -> None:
    """With `base`, a teacher that it differs from by at most an adapter, only that adapter is written."""
    diffusion = defence.diffusion
    kind = next(name for name, kind in KINDS.items() if type(defence) is kind)
    settings = {key: value for key, value in vars(defence).items() if key in ("timestep", "steps", "pixel_noise")}
    more: dict[str, Any] = {"tile_size": tile_size, "resolution": diffusion.codec.resolution}
    if base is None:
        merge_adapter(diffusion.unet)
        diffusion.save(folder)
    else:
        more["base"] = {"path": Path(os.path.relpath(base, folder)).as_posix(), "sha256": _base_digest(base)}
        if lora := adapter_of(diffusion.unet):
            more["lora"] = lora.model_dump()
            save_adapter(diffusion.unet, folder)
    if isinstance(defence, OneStepPurifier) and defence.guide:
        more["edges"] = defence.guide.config.model_dump(exclude={"controlnet"})
        defence.guide.controlnet.save_pretrained(folder / _CONTROLNET)
    describe(folder, kind, settings, **more)


def load_diffusion_defence(folder: Path) -> DiffusionDefence:
    description = description_of(folder)
    weights = folder
    if base := description.get("base"):
        weights = folder / base["path"]
        if not (weights / "unet").is_dir() or _base_digest(weights) != base["sha256"]:
            raise UserError(
                f"{folder} was built on a teacher that is no longer at {weights}; put that teacher back. "
                "`robustpath export` writes a folder that needs no other"
            )
    diffusion = load_diffusion(weights, description["resolution"])
    if lora := description.get("lora"):
        load_adapter(diffusion.unet, Lora(**lora), folder)
    settings = description["settings"]
    if edges := description.get("edges"):
        settings["guide"] = EdgeGuide(Edges(**edges), folder / _CONTROLNET)
    return KINDS[description["kind"]](diffusion, **settings)


def export(folder: Path, out: Path) -> None:
    """A copy that is complete by itself."""
    description = description_of(folder)
    if "base" in description:
        save_diffusion_defence(load_diffusion_defence(folder), out, description["tile_size"])
    else:
        shutil.copytree(folder, out, copy_function=shutil.copyfile)


def _base_digest(base: Path) -> str:
    parts = [base / name for name in ("vae", "unet", "scheduler", PROMPT_FILE)]
    return content_digest(file for part in parts if part.exists() for file in files_under(part))
