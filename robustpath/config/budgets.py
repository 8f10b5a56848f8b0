"""From a budget as it was typed to the one that is attacked."""

import math

from robustpath.errors import UserError

SMALLEST_LEVEL = 0.75  # 0.003 is still a way to write 1/255

Budget = tuple[str, float, bool]  # norm, eps, rounded


def attacked_budget(norm: str, eps: float, rounded: bool) -> float:
    """An 8-bit tile changes by whole grey levels, so an L-inf budget takes the nearest: 0.031 stands for 8/255."""
    if not 0 <= eps < math.inf:
        raise UserError(f"a budget is a number of 0 or more, not {eps:g}")
    if norm == "linf" and eps >= 1:
        raise UserError(f"pixels run from 0 to 1, so write {eps:g}/255 for {eps:g} grey levels")
    if rounded and 0 < eps * 255 < (SMALLEST_LEVEL if norm == "linf" else 1 - 1e-6):
        raise UserError(f"{eps:g} cannot change an 8-bit tile; write 1/255 or more, or set `rounded` to false")
    return math.floor(eps * 255 + 0.5 + 1e-6) / 255 if rounded and norm == "linf" else float(eps)
