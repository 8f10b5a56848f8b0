"""The classifier that an entry stands for: the user's own, a fitted baseline, or a trained network."""

import pandas as pd

from robustpath.classifiers import histogram
from robustpath.classifiers.imported import import_classifier
from robustpath.classifiers.model import TileClassifier
from robustpath.config.classifier import Classifier
from robustpath.data.tileset import TileSet
from robustpath.runtime.job import Job
from robustpath.training.classifier import train_classifier, untrained_classifier


def obtain_classifier(job: Job, entry: Classifier, store: TileSet) -> tuple[TileClassifier, pd.DataFrame | None]:
    """The classifier for the tiles in `store`, and its figures by epoch if it has any."""
    if not entry.is_imported and entry.arch != "histogram":
        return train_classifier(job, entry, store)
    classifier = classifier_to_try(entry, store.about.classes, store.about.size)
    if not entry.is_imported:
        classifier.net = histogram.fit(store, job.seed)
    return classifier, None


def classifier_to_try(entry: Classifier, classes: list[str], size: int) -> TileClassifier:
    """The user's own as it will be evaluated, and any other with random weights."""
    if entry.is_imported:
        return import_classifier(entry, classes, size)
    return untrained_classifier(entry, classes, size, pretrained=False)
