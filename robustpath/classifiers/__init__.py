"""Tile classifiers: modules from tiles in [0, 1] to logits."""

from importlib import import_module
from typing import Any

__all__ = ["create"]


def __getattr__(name: str) -> Any:
    if name == "create":  # on first use, since it imports torch
        return import_module("robustpath.classifiers.model").create
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
