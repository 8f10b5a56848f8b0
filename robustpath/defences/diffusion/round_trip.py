"""The teacher's autoencoder alone, as a baseline."""

from torch import Tensor

from robustpath.defences.base import Defence
from robustpath.defences.diffusion.model import Diffusion
from robustpath.runtime.seeds import Randomness


class RoundTrip(Defence):
    """The ceiling on the fidelity of any purifier built on this autoencoder."""

    def __init__(self, diffusion: Diffusion) -> None:
        super().__init__()
        self.diffusion = diffusion

    def change(self, tiles: Tensor, generator: Randomness) -> Tensor:
        codec = self.diffusion.codec
        return codec.decode(codec.encode(tiles), tiles.shape[-2:]).clamp(0, 1)
