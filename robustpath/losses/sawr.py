"""The wavelet losses of Li and Kainz (arXiv 2606.08745). Defaults are the paper's; L1 is a mean over a band."""

from torch import Tensor, nn

from robustpath.imaging.deconvolution import separate_stains
from robustpath.imaging.wavelets import haar


class MultiLevelWaveletLoss(nn.Module):
    """mDWT (eq. 4): weighted L1 of the three detail bands at each level, and of the deepest approximation."""

    def __init__(self, levels: int = 2, detail: float = 2.0, approximation: float = 1.0) -> None:
        super().__init__()
        self.levels, self.detail, self.approximation = levels, detail, approximation

    def forward(self, purified: Tensor, clean: Tensor) -> Tensor:
        error = purified - clean  # the transform is linear
        loss = error.new_zeros(())
        for _ in range(self.levels):
            error, details = haar(error)
            loss = loss + self.detail * details.abs().flatten(1).mean(1).sum()
        return loss + self.approximation * error.abs().mean()


class SAWRLoss(nn.Module):
    """SAWR (eq. 7): mDWT on the haematoxylin map, and L1 of the first approximation on the eosin map."""

    def __init__(
        self,
        levels: int = 2,
        detail: float = 2.0,
        approximation: float = 1.0,
        haematoxylin: float = 2.0,
        eosin: float = 1.0,
    ) -> None:
        super().__init__()
        self.wavelet_loss = MultiLevelWaveletLoss(levels, detail, approximation)
        self.haematoxylin, self.eosin = haematoxylin, eosin

    def forward(self, purified: Tensor, clean: Tensor) -> Tensor:
        ours, true = separate_stains(purified), separate_stains(clean)
        eosin_error, _ = haar(ours[:, 1:2] - true[:, 1:2])
        return self.haematoxylin * self.wavelet_loss(ours[:, :1], true[:, :1]) + self.eosin * eosin_error.abs().mean()
