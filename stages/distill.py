"""Distils the teacher into one purifier."""

from robustpath.classifiers.storage import load_classifier
from robustpath.data.store import TileStore
from robustpath.defences.diffusion.model import load_diffusion
from robustpath.defences.diffusion.storage import save_diffusion_defence
from robustpath.pipeline.paths import CLASSIFIERS, PURIFIERS, TEACHER, TILES
from robustpath.pipeline.running import Stage, run, save_history
from robustpath.training.distillation import distill


def main(stage: Stage, name: str) -> None:
    entry, backbone = stage.params.purifiers[name], stage.params.backbone
    teacher = load_diffusion(TEACHER, backbone.resolution)
    classifier = load_classifier(CLASSIFIERS / entry.classifier, trust_code=True)
    purifier, history = distill(stage.job, entry, teacher, classifier, TileStore(TILES))
    if stage.is_main:
        is_adapter = entry.lora and backbone.kind == "stable-diffusion"
        save_diffusion_defence(purifier, PURIFIERS / name, stage.params.data.size, base=TEACHER if is_adapter else None)
        save_history(history, PURIFIERS / name)


if __name__ == "__main__":
    run(main)
