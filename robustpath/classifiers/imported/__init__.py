"""The user's own classifier, with its own weights, normalisation, input size and class order."""

from robustpath.classifiers.imported.importing import import_classifier

__all__ = ["import_classifier"]
