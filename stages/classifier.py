"""Trains one classifier, or takes in or hardens the user's own."""

from robustpath.classifiers.exporting import save_surroundings
from robustpath.classifiers.storage import save_classifier
from robustpath.data.store import TileStore
from robustpath.pipeline.paths import CLASSIFIERS, TILES
from robustpath.pipeline.running import Stage, run, save_history
from robustpath.training.obtaining import obtain_classifier


def main(stage: Stage, name: str) -> None:
    entry, original = stage.params.classifiers[name], stage.params.original_of(name)
    classifier, history = obtain_classifier(stage.job, entry, TileStore(TILES), original)
    if stage.is_main:
        save_classifier(classifier, CLASSIFIERS / name)
        save_history(history, CLASSIFIERS / name)
        save_surroundings(original or entry, classifier.net, CLASSIFIERS / name)


if __name__ == "__main__":
    run(main)
