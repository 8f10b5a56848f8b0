import json

import numpy as np
import pytest

from robustpath.analysis.metrics import classification_metrics


def test_a_worked_example_with_an_absent_class():
    labels = np.array([0, 0, 0, 2, 2])
    probabilities = np.array([[0.8, 0.1, 0.1], [0.6, 0.1, 0.3], [0.1, 0.7, 0.2], [0.1, 0.1, 0.8], [0.7, 0.05, 0.25]])
    figures = json.loads(json.dumps(classification_metrics(labels, probabilities, ["a", "b", "c"]), allow_nan=False))
    assert figures.pop("confusion") == [[2, 1, 0], [0, 0, 0], [1, 0, 1]]
    assert figures.pop("absent_classes") == ["b"]
    by_chance = (3 * 3 + 2 * 1) / 25
    assert figures == pytest.approx(
        {
            "accuracy": 3 / 5,
            "balanced_accuracy": (2 / 3 + 1 / 2) / 2,
            "macro_precision": (2 / 3 + 1) / 2,
            "macro_recall": (2 / 3 + 1 / 2) / 2,
            "macro_f1": 2 / 3,
            "macro_auc": (3.5 / 6 + 5 / 6) / 2,
            "kappa": (3 / 5 - by_chance) / (1 - by_chance),
        }
    )


@pytest.mark.filterwarnings("error")
def test_a_class_that_is_never_predicted_counts_as_zero():
    figures = classification_metrics(np.array([0, 1]), np.array([[0.9, 0.1], [0.6, 0.4]]), ["a", "b"])
    assert (figures["macro_precision"], figures["macro_auc"], figures["kappa"]) == (0.25, 1, 0)


@pytest.mark.filterwarnings("error")
def test_one_class_leaves_auc_and_kappa_undefined():
    figures = classification_metrics(np.array([1, 1]), np.array([[0.1, 0.9], [0.3, 0.7]]), ["a", "b"])
    assert (figures["accuracy"], figures["macro_auc"], figures["kappa"]) == (1, None, None)


def test_nan_is_never_scored_as_the_first_class():
    with pytest.raises(FloatingPointError):
        classification_metrics(np.array([0]), np.full((1, 2), np.nan), ["a", "b"])
