"""The semantic loss, which the SAWR paper names and does not define."""

from torch import Tensor


def semantic_loss(purified_features: Tensor, clean_features: Tensor) -> Tensor:
    """Squared distance relative to the clean features' energy, so that one weight suits any classifier."""
    return (purified_features - clean_features).square().mean() / clean_features.square().mean().clamp(min=1e-12)
