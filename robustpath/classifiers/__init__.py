"""Tile classifiers: modules from tiles in [0, 1] to logits."""

from typing import Any

__all__ = ["create"]


def __getattr__(name: str) -> Any:
    if name == "create":  # on first use, since it imports torch
        from robustpath.classifiers.model import create

        return create
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
