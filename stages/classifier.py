"""Trains one classifier, or takes in the user's own."""

from importlib import import_module

from robustpath.classifiers.storage import save_classifier
from robustpath.data.store import TileStore
from robustpath.pipeline.paths import CLASSIFIERS, HISTORY, TILES
from robustpath.pipeline.running import Stage, run
from robustpath.training.classifier import train_classifier, untrained_classifier


def main(stage: Stage, name: str) -> None:
    entry, store, history = stage.params.classifiers[name], TileStore(TILES), None
    classes, size = store.about.classes, store.about.size
    if entry.is_imported:
        classifier = import_module("robustpath.classifiers.imported").import_classifier(entry, classes, size)
    elif entry.arch == "histogram":
        classifier = untrained_classifier(entry, classes, size, pretrained=False)
        classifier.net = import_module("robustpath.classifiers.histogram").fit(store, stage.params.seed)
    else:
        classifier, history = train_classifier(stage.job, entry, store)
    if stage.is_main:
        save_classifier(classifier, CLASSIFIERS / name)
        if history is not None:
            history.to_csv(CLASSIFIERS / name / HISTORY, index=False)


if __name__ == "__main__":
    run(main)
