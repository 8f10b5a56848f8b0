"""Attacks one classifier through one defence."""

from robustpath.classifiers.storage import load_classifier
from robustpath.data.store import TileStore
from robustpath.defences.storage import load_purifier
from robustpath.evaluation.adapting import attack_adaptively
from robustpath.evaluation.results import Results
from robustpath.evaluation.sample import Sample
from robustpath.pipeline.paths import ADAPTIVE, PURIFIERS, TILES
from robustpath.pipeline.plans import classifier_behind
from robustpath.pipeline.running import Stage, run


def main(stage: Stage, name: str) -> None:
    params, entry = stage.params, stage.params.adaptive[name]
    sample = Sample.of(stage.job, TileStore(TILES), params.evaluation)
    classifier = load_classifier(classifier_behind(params, entry.defence, entry.classifier), trust_code=True)
    attack_adaptively(
        sample, name, entry, classifier, load_purifier(PURIFIERS / entry.defence), Results(ADAPTIVE / name)
    )


if __name__ == "__main__":
    run(main)
