"""Losses between a purified batch and the clean one."""

from importlib import import_module
from typing import Any

__all__ = ["MultiLevelWaveletLoss", "SAWRLoss"]


def __getattr__(name: str) -> Any:
    if name in __all__:  # on first use, so that an edit to a loss does not retrain what only separates stains
        return getattr(import_module("robustpath.losses.sawr"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
