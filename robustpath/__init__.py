"""Adversarial robustness and purification for H&E tile classifiers."""

from importlib import import_module
from typing import Any

__all__ = ["evaluate", "load_classifier", "load_evaluation", "load_purifier"]

# Imported on first use, so that checking parameters never waits for torch.
_HOMES = {
    "evaluate": "api",
    "load_evaluation": "api",
    "load_classifier": "classifiers.storage",
    "load_purifier": "defences.storage",
}


def __getattr__(name: str) -> Any:
    if name in _HOMES:
        return getattr(import_module(f"robustpath.{_HOMES[name]}"), name)
    if name in ("classifiers", "losses", "perturbations"):
        return import_module(f"robustpath.{name}")
    raise AttributeError(f"module 'robustpath' has no attribute {name!r}")
