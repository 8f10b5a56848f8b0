"""The user's own classifier, with its own weights, normalisation, input size and class order."""

from robustpath.classifiers.imported.importing import import_classifier
from robustpath.classifiers.own_files import files_read

__all__ = ["files_read", "import_classifier"]
