"""The few-step attacks that training loops run on every batch. No reported figure comes from them."""

from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn import functional

from robustpath.imaging.deconvolution import restain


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
    """PGD on the cross-entropy."""

    def loss_at(points: Tensor) -> Tensor:
        return functional.cross_entropy(logits_of(points).float(), labels)

    return ascend(loss_at, start, eps, steps, step, pixels=pixels)


def ascend(
    loss_at: Callable[[Tensor], Tensor],
    start: Tensor,
    eps: float,
    steps: int,
    step: float | None = None,
    *,
    pixels: bool = True,
) -> Tensor:
    """Sign steps within an L-inf budget. Pixels start at random and stay in [0, 1]; latents do neither."""
    step = step or min(2 * eps / max(steps, 1), 1.25 * eps)
    low, high = ((start - eps).clamp(min=0), (start + eps).clamp(max=1)) if pixels else (start - eps, start + eps)
    current = torch.lerp(low, high, torch.rand_like(start)) if pixels and steps else start
    for _ in range(steps):
        with torch.enable_grad():
            current = current.detach().requires_grad_()
            (gradient,) = torch.autograd.grad(loss_at(current), current)
        current = (current.detach() + step * gradient.sign()).clamp(low, high)
    return current


def attack_smoothed(
    logits_of: Callable[[Tensor], Tensor], tiles: Tensor, labels: Tensor, noise: Tensor, radius: float, steps: int
) -> Tensor:
    """L2 PGD on the mean probability over `noise`, which holds a whole batch for each draw."""
    current = tiles
    for _ in range(steps):
        with torch.enable_grad():
            current = current.detach().requires_grad_()
            each = logits_of((current + noise).flatten(0, 1)).float().log_softmax(1).unflatten(0, noise.shape[:2])
            (gradient,) = torch.autograd.grad(functional.cross_entropy(each.logsumexp(0), labels), current)
        step = functional.normalize(gradient.flatten(1), eps=1e-30).view_as(tiles) * 2 * radius / steps
        current = (tiles + (current.detach() + step - tiles).renorm(2, 0, radius)).clamp(0, 1)
    return current


def worsen_stain(
    logits_of: Callable[[Tensor], Tensor], tiles: Tensor, labels: Tensor, strength: float, steps: int
) -> Tensor:
    """PGD on each tile's four stain settings, from a random start. Its steps together can reach any corner."""

    def logits_at(settings: Tensor) -> Tensor:
        return logits_of(restain(tiles, 2 * strength * (settings - 0.5)))

    settings = perturb(logits_at, tiles.new_full((len(tiles), 4), 0.5), labels, 0.5, steps, 1 / steps)
    return restain(tiles, 2 * strength * (settings - 0.5))
