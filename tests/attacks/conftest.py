import pytest
import torch
from torch import nn

from robustpath.attacks.target import Target


@pytest.fixture
def linear(cpu):
    """Makes a linear target, and 8-bit tiles with the labels that it gives them."""

    def make(classes=2, count=12, size=6, scale=1.0):
        torch.manual_seed(classes)
        model = nn.Sequential(nn.Flatten(), nn.Linear(3 * size**2, classes))
        with torch.no_grad():
            model[1].weight *= scale
            model[1].bias.copy_(-0.5 * model[1].weight.sum(1))
        tiles = torch.randint(40, 216, (count, 3, size, size)) / 255
        return Target(model, tiles, cpu), tiles, model(tiles).argmax(1)

    return make
