"""Dynamic sparse attention with prior tokens (section 4.2 of the paper)."""

import math

import torch
from timm.layers import DropPath, SwiGLU
from torch import Tensor, nn

from robustpath.classifiers.attention import attend

FEWEST_KEPT = 4


def sinusoid_priors(count: int, width: int) -> Tensor:
    """Faint sine waves, each of its own frequency, so that they start orthogonal."""
    return 0.02 * torch.sin(torch.arange(1, count + 1)[:, None] * (torch.arange(width) + 0.5) * math.pi / width)


class ContextGate(nn.Module):
    """Eq. 3: one score a token, from the token and its two neighbours."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.context = nn.Sequential(nn.Linear(width, width), nn.GELU())
        self.bottleneck = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, width // 4), nn.GELU())
        self.direction = nn.Parameter(torch.randn(width // 4) / math.sqrt(width // 4))
        # Across a tile's tokens: the paper's LayerNorm over one scalar would be a constant.
        self.norm = nn.GroupNorm(1, 1)

    def forward(self, tokens: Tensor) -> Tensor:
        context = self.context(tokens)
        context = (context + context.roll(1, dims=1) + context.roll(-1, dims=1)) / 3
        # A product with float32 weights stays float32 under autocast; in 16 bits many scores would tie.
        scores = (self.bottleneck(context) * self.direction).sum(dim=-1)
        return self.norm(scores[:, None])[:, 0]


class SparseAttention(nn.Module):
    def __init__(self, width: int, heads: int, keep_ratio: float) -> None:
        super().__init__()
        self.heads, self.keep_ratio = heads, keep_ratio
        self.gate = ContextGate(width)
        self.qkv = nn.Linear(width, 3 * width)
        self.project = nn.Linear(width, width)

    def forward(self, tokens: Tensor, priors: Tensor | None) -> tuple[Tensor, Tensor]:
        """The update (Eq. 5), which is zero for tokens left out, and the positions of those selected (Eq. 4)."""
        batch, count, width = tokens.shape
        kept = max(FEWEST_KEPT, math.floor(self.keep_ratio * count))
        scores, positions = self.gate(tokens).topk(kept, sorted=False)
        rows = (positions + count * torch.arange(batch, device=tokens.device)[:, None]).flatten()
        chosen = tokens.flatten(0, 1).index_select(0, rows).view(batch, kept, width)
        if priors is not None:
            chosen = torch.cat([chosen, priors.to(chosen.dtype).expand(batch, -1, -1)], dim=1)
        queries, keys, values = self.qkv(chosen).chunk(3, dim=-1)
        attended = self.project(attend(queries[:, :kept], keys, values, self.heads))
        gated = attended * scores.sigmoid()[..., None].to(attended.dtype)
        update = gated.new_zeros(batch * count, width).index_copy(0, rows, gated.flatten(0, 1))
        return update.view_as(tokens), positions


class SparseBlock(nn.Module):
    """Eq. 6."""

    def __init__(
        self, width: int, heads: int, mlp_width: int, keep_ratio: float, layer_scale: float, drop_path: float
    ) -> None:
        super().__init__()
        self.attention_norm = nn.LayerNorm(width)
        self.attention = SparseAttention(width, heads, keep_ratio)
        self.attention_scale = nn.Parameter(torch.full((width,), layer_scale))
        self.mlp_norm = nn.LayerNorm(width)
        self.mlp = SwiGLU(width, mlp_width)
        self.mlp_scale = nn.Parameter(torch.full((width,), layer_scale))
        self.drop_path = DropPath(drop_path)

    def forward(self, tokens: Tensor, priors: Tensor | None) -> tuple[Tensor, Tensor]:
        update, positions = self.attention(self.attention_norm(tokens), priors)
        tokens = tokens + self.drop_path(update * self.attention_scale.to(update.dtype))
        update = self.mlp(self.mlp_norm(tokens))
        return tokens + self.drop_path(update * self.mlp_scale.to(update.dtype)), positions
