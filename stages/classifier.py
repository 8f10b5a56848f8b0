"""Trains one classifier, or takes in the user's own."""

from robustpath.classifiers.storage import save_classifier
from robustpath.data.store import TileStore
from robustpath.pipeline.paths import CLASSIFIERS, TILES
from robustpath.pipeline.running import Stage, run, save_history
from robustpath.training.obtaining import obtain_classifier


def main(stage: Stage, name: str) -> None:
    classifier, history = obtain_classifier(stage.job, stage.params.classifiers[name], TileStore(TILES))
    if stage.is_main:
        save_classifier(classifier, CLASSIFIERS / name)
        save_history(history, CLASSIFIERS / name)


if __name__ == "__main__":
    run(main)
