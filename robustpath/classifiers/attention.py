"""Scaled dot-product attention, by the kernel that is fastest for the job."""

import torch
from torch import Tensor
from torch.nn import functional

FEW_TOKENS = 256


def attend(queries: Tensor, keys: Tensor, values: Tensor, heads: int) -> Tensor:
    """Multi-head attention on (batch, tokens, width)."""
    queries, keys, values = (part.unflatten(-1, (heads, -1)).transpose(1, 2) for part in (queries, keys, values))
    if keys.is_cpu and keys.dtype == torch.bfloat16 and keys.shape[2] <= FEW_TOKENS:
        # Torch's fused CPU kernel is three times slower here; with many tokens it is needed to save memory.
        attended = (queries * keys.shape[-1] ** -0.5 @ keys.mT).softmax(dim=-1) @ values
    else:
        attended = functional.scaled_dot_product_attention(queries, keys, values)
    return attended.transpose(1, 2).flatten(2)
