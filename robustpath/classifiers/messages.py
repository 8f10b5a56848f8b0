"""Saying on one line why weights do not fit."""

from collections.abc import Iterable

from robustpath.errors import few


def mismatch(missing: Iterable[object], unexpected: Iterable[object], misshapen: Iterable[object]) -> str:
    """Empty if the weights fit."""
    kinds = {"missing": few(missing), "unexpected": few(unexpected), "wrong shape": few(misshapen)}
    return "; ".join(f"{kind}: {names}" for kind, names in kinds.items() if names)
