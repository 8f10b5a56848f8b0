"""Trains a purifier, and for a joint entry its classifier, against an attack through both."""

from typing import cast

from robustpath.classifiers.storage import load_classifier, save_classifier
from robustpath.data.store import TileStore
from robustpath.defences.description import JOINT_CLASSIFIER
from robustpath.defences.diffusion.one_step import OneStepPurifier
from robustpath.defences.diffusion.storage import load_diffusion_defence, save_diffusion_defence
from robustpath.pipeline.paths import CLASSIFIERS, PURIFIERS, TILES
from robustpath.pipeline.running import Stage, run, save_history
from robustpath.training.hardening import harden


def main(stage: Stage, name: str) -> None:
    entry = stage.params.hardened[name]
    purifier = cast(OneStepPurifier, load_diffusion_defence(PURIFIERS / entry.purifier))
    classifier = load_classifier(CLASSIFIERS / entry.classifier, trust_code=True)
    history = harden(stage.job, entry, purifier, classifier, TileStore(TILES))
    if stage.is_main:
        if entry.joint:
            save_classifier(classifier, PURIFIERS / name / JOINT_CLASSIFIER)
        save_diffusion_defence(purifier, PURIFIERS / name, stage.params.data.size)
        save_history(history, PURIFIERS / name)


if __name__ == "__main__":
    run(main)
