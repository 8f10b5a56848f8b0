import pytest
import torch

from robustpath.evaluation.runner import Runner
from robustpath.imaging.batches import to_batch


@pytest.fixture
def runner(job, phantom):
    return Runner(job, phantom.split("test").shuffled(0), draws=3, chunk=4, keeps_all_tiles=True)


@pytest.fixture
def nearest_mean(runner):
    """A linear classifier that is right about most of the runner's tiles."""
    tiles = to_batch(runner.tiles.tiles[:]).flatten(1)
    means = torch.stack([tiles[runner.tiles.labels == label].mean(0) for label in range(9)])
    model = torch.nn.Sequential(torch.nn.Flatten(), torch.nn.Linear(768, 9))
    model[1].load_state_dict({"weight": means, "bias": -means.square().sum(1) / 2})
    return model
