"""Writes the folder of a defence that needs no training."""

from pathlib import Path

from robustpath.config.defence import KEYS_BY_KIND
from robustpath.defences.description import describe
from robustpath.pipeline.paths import PURIFIERS, TEACHER
from robustpath.pipeline.running import Stage, run


def main(stage: Stage, name: str) -> None:
    entry, backbone, out = stage.params.defences[name], stage.params.backbone, PURIFIERS / name
    settings = entry.model_dump(include=KEYS_BY_KIND[entry.kind])
    if not (entry.path or entry.needs_teacher):
        return describe(out, entry.kind, settings)
    from robustpath.defences.diffusion.model import load_diffusion
    from robustpath.defences.diffusion.storage import KINDS, export, save_diffusion_defence

    if entry.path:
        return export(Path(entry.path), out)
    kind = KINDS["one-step" if entry.kind == "teacher" else entry.kind]
    defence = kind(load_diffusion(TEACHER, backbone.resolution), **settings)
    base = TEACHER if backbone.kind == "stable-diffusion" else None  # too large to copy
    save_diffusion_defence(defence, out, stage.params.data.size, base)


if __name__ == "__main__":
    run(main, parallel=False)
