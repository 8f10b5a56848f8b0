"""A gradient-free search through a defence, as a check on the adaptive attack."""

import torch
from pyautoattack.square import SquareAttack
from torch import Tensor, nn

from robustpath.attacks.budget import Budget
from robustpath.defences.base import Defence
from robustpath.runtime.seeds import seeded_generator


class _Persistent(SquareAttack):
    """Never counts a tile as fooled. One left just past the boundary would come back under fresh noise."""

    def margin_and_loss(self, x: Tensor, y: Tensor) -> tuple[Tensor, Tensor]:
        margin, loss = super().margin_and_loss(x, y)
        return torch.ones_like(margin), loss


@torch.no_grad()
def square_search(
    defence: Defence, classifier: nn.Module, budget: Budget, tiles: Tensor, labels: Tensor, queries: int, seed: int
) -> Tensor:
    """For each tile, the 8-bit tile with the lowest margin that it found."""

    def logits_of(queried: Tensor) -> Tensor:
        # One fixed draw, whatever a tile's place in the batch: else the search would only compare noise.
        return classifier(torch.cat([defence(tile[None], seeded_generator(seed)) for tile in queried]))

    search = _Persistent(logits_of, budget.norm.capitalize(), queries, budget.reach, seed=seed, device=tiles.device)
    search.init_hyperparam(tiles)
    torch.manual_seed(seed)
    return budget.snap(tiles, search.attack_single_run(tiles, labels)[1])
