"""The few-step L-inf attack that training loops run on every batch. No reported figure comes from it."""

from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn import functional


def perturb(
    logits_of: Callable[[Tensor], Tensor],
    start: Tensor,
    labels: Tensor,
    eps: float,
    steps: int,
    step: float | None = None,
    *,
    pixels: bool = True,
) -> Tensor:
    """PGD on the cross-entropy. Pixels start at random and stay in [0, 1]; latents do neither."""
    step = step or min(2 * eps / max(steps, 1), 1.25 * eps)
    low, high = ((start - eps).clamp(min=0), (start + eps).clamp(max=1)) if pixels else (start - eps, start + eps)
    current = torch.lerp(low, high, torch.rand_like(start)) if pixels and steps else start
    for _ in range(steps):
        with torch.enable_grad():
            current = current.detach().requires_grad_()
            loss = functional.cross_entropy(logits_of(current).float(), labels)
            (gradient,) = torch.autograd.grad(loss, current)
        current = (current.detach() + step * gradient.sign()).clamp(low, high)
    return current
