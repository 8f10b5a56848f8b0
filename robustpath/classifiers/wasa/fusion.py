"""Cross-frequency fusion (section 4.3 of the paper)."""

import torch
from torch import Tensor, nn

from robustpath.classifiers.attention import attend
from robustpath.classifiers.wasa.tokeniser import BANDS

# (target, source) as positions in BANDS: from HH down to LL, then back up.
EXCHANGES = ((2, 3), (1, 2), (0, 1), (1, 0), (2, 1), (3, 2))


class CrossAttention(nn.Module):
    """Eq. 8."""

    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.queries = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, width))
        self.keys_values = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, 2 * width))
        self.project = nn.Linear(width, width)

    def forward(self, target: Tensor, source: Tensor) -> Tensor:
        keys, values = self.keys_values(source).chunk(2, dim=-1)
        return self.project(attend(self.queries(target), keys, values, self.heads))


class BandExchange(nn.Module):
    """Eq. 7, then the two passes of cross-attention."""

    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.norms = nn.ModuleList(nn.LayerNorm(width) for _ in BANDS)
        self.exchanges = nn.ModuleList(CrossAttention(width, heads) for _ in EXCHANGES)

    def forward(self, unified: Tensor, bands: list[Tensor]) -> list[Tensor]:
        bands = [norm(band) + unified for norm, band in zip(self.norms, bands, strict=True)]
        for (target, source), exchange in zip(EXCHANGES, self.exchanges, strict=True):
            bands[target] = bands[target] + exchange(bands[target], bands[source])
        return bands


class BandWeighting(nn.Module):
    """Eq. 9: each tile gets its own mix of the bands."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.summaries = nn.ModuleList(
            nn.Sequential(nn.LayerNorm(width), nn.Linear(width, width), nn.GELU()) for _ in BANDS
        )
        self.weigh = nn.Sequential(nn.Linear(len(BANDS) * width, width), nn.GELU(), nn.Linear(width, len(BANDS)))

    def forward(self, pooled_bands: Tensor) -> tuple[Tensor, Tensor]:
        """The weighted sum (batch, width) and the weights (batch, bands)."""
        bands = torch.stack([summary(pooled_bands[:, band]) for band, summary in enumerate(self.summaries)], dim=1)
        weights = self.weigh(bands.flatten(1)).float().softmax(dim=1)
        return (weights[..., None] * bands).sum(dim=1), weights
