"""The folder of a defence that needs no training."""

from pathlib import Path
from pkgutil import resolve_name

from robustpath.config.defence import KEYS_BY_KIND, DefenceEntry
from robustpath.config.purifier import Backbone
from robustpath.config.tables import DEFENCES
from robustpath.data.tileset import TileSet
from robustpath.defences.description import describe


def write_defence(entry: DefenceEntry, backbone: Backbone, teacher: Path, tiles: TileSet, out: Path) -> None:
    """Writes what `load_purifier` opens into `out`. The folder `teacher` is read only if the kind is built on it."""
    settings = entry.model_dump(include=KEYS_BY_KIND[entry.kind])
    if entry.is_fitted:
        return resolve_name(DEFENCES[entry.kind][0]).fit(tiles.split("train")).save(out)
    if not (entry.path or entry.needs_teacher):
        return describe(out, entry.kind, settings)
    from robustpath.defences.diffusion.model import load_diffusion  # diffusers takes seconds to import
    from robustpath.defences.diffusion.storage import export, save_diffusion_defence

    if entry.path:
        return export(Path(entry.path), out)
    defence = resolve_name(DEFENCES[entry.kind][0])(load_diffusion(teacher, backbone.resolution), **settings)
    base = teacher if backbone.kind == "stable-diffusion" else None  # too large to copy
    save_diffusion_defence(defence, out, tiles.about.size, base)
