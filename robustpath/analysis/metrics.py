"""The figures that the papers report for a classifier on clean tiles."""

from typing import Any

import numpy as np
from sklearn import metrics

from robustpath.analysis.accuracy import Scoring


def clean_metrics(scoring: Scoring) -> dict[str, dict[str, Any]]:
    """For each classifier, with no defence. A random one is judged by its vote, and ranked by its mean probability."""
    labels, classes = scoring.evaluation.labels, scoring.evaluation.about.classes
    return {
        name: classification_metrics(labels[: len(trial)], trial.probabilities.mean(0), classes, trial.predictions)
        for name in scoring.evaluation.classifiers
        if (trial := scoring.clean(name))
    }


def classification_metrics(
    labels: np.ndarray, probabilities: np.ndarray, classes: list[str], votes: np.ndarray | None = None
) -> dict[str, Any]:
    """Macro means run over the classes that `labels` holds. A figure that is undefined is None."""
    if not np.isfinite(probabilities).all():
        raise FloatingPointError("the classifier produced probabilities that are not finite")
    predictions = probabilities.argmax(axis=1) if votes is None else votes
    every, present = np.arange(len(classes)), np.unique(labels)
    precision, recall, f1, _ = metrics.precision_recall_fscore_support(
        labels, predictions, labels=present, average="macro", zero_division=0
    )
    auc = kappa = None
    if len(present) > 1:
        auc = float(np.mean([metrics.roc_auc_score(labels == label, probabilities[:, label]) for label in present]))
    if len(np.union1d(labels, predictions)) > 1:
        kappa = float(metrics.cohen_kappa_score(labels, predictions, labels=every))
    return {
        "accuracy": float(metrics.accuracy_score(labels, predictions)),
        "balanced_accuracy": float(recall),
        "macro_precision": float(precision),
        "macro_recall": float(recall),
        "macro_f1": float(f1),
        "macro_auc": auc,
        "kappa": kappa,
        "confusion": metrics.confusion_matrix(labels, predictions, labels=every).tolist(),
        "absent_classes": [classes[label] for label in np.setdiff1d(every, present)],
    }
