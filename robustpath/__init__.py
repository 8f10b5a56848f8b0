"""Adversarial robustness and purification for H&E tile classifiers."""

import sys
from importlib import import_module
from pathlib import Path
from typing import Any

__all__ = [
    "Smoothed",
    "Smoothing",
    "compare",
    "evaluate",
    "load_classifier",
    "load_evaluation",
    "load_purifier",
    "purified_tiles",
]

# The stages of a workspace from 0.1.0 import this first, and would then fail on a module that has moved.
if "stages" in sys.modules and Path("stages/harness/watching.py").exists() and Path(".pipeline-version").exists():
    sys.exit("error: dvc.yaml and stages/ are from another release of robustpath; run `robustpath upgrade` here")

# Imported on first use, so that checking parameters never waits for torch.
_HOMES = {
    "Smoothed": "defences.smoothing",
    "Smoothing": "config.certify",
    "compare": "comparing",
    "evaluate": "api",
    "load_evaluation": "api",
    "load_classifier": "classifiers.storage",
    "load_purifier": "defences.storage",
    "purified_tiles": "pipeline.purified",
}


def __getattr__(name: str) -> Any:
    if name in _HOMES:
        return getattr(import_module(f"robustpath.{_HOMES[name]}"), name)
    if name in ("classifiers", "losses", "perturbations"):
        return import_module(f"robustpath.{name}")
    raise AttributeError(f"module 'robustpath' has no attribute {name!r}")
