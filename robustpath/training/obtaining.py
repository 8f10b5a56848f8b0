"""The classifier that an entry stands for: the user's own or a hardened copy, a probe, a baseline, or a new network."""

import pandas as pd

from robustpath.classifiers import histogram
from robustpath.classifiers.encoders import open_encoder
from robustpath.classifiers.imported import import_classifier
from robustpath.classifiers.model import TileClassifier
from robustpath.config.classifier import Classifier
from robustpath.data.tileset import TileSet
from robustpath.imaging.batches import to_batch
from robustpath.runtime.job import Job
from robustpath.runtime.seeds import derive_seed, seed_globals
from robustpath.training.classifier import train_classifier, train_what_counts, untrained_classifier


def obtain_classifier(
    job: Job, entry: Classifier, store: TileSet, original: Classifier | None = None
) -> tuple[TileClassifier, pd.DataFrame | None]:
    """The classifier for the tiles in `store`, and its figures by epoch if it has any.

    `original` is the entry that `start_from` names.
    """
    if entry.encoder:
        from robustpath.training.probing import probe_encoder  # scikit-learn takes a second to import

        return probe_encoder(job, entry, store)
    if not (original or entry.is_imported or entry.arch == "histogram"):
        return train_classifier(job, entry, store)
    seed_globals(derive_seed(job.seed, "weights"))  # a factory may leave some weights as they were drawn
    classifier = classifier_to_try(original or entry, store.about.classes, store.about.size)
    if original:
        train_what_counts(classifier, to_batch(store.tiles[:2]))
        return train_classifier(job, entry, store, classifier)
    if not entry.is_imported:
        classifier.net = histogram.fit(store, job.seed)
    return classifier, None


def classifier_to_try(entry: Classifier, classes: list[str], size: int) -> TileClassifier:
    """The user's own as it will be evaluated, an encoder with a random probe, and any other with random weights."""
    if entry.is_imported:
        return import_classifier(entry, classes, size)
    if entry.encoder:
        return open_encoder(entry, classes, size)
    return untrained_classifier(entry, classes, size, pretrained=False)
