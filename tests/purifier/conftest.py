import pytest

from robustpath.config.purifier import Backbone, Teacher
from robustpath.doctor.stand_ins import compact_diffusion
from robustpath.training.backbones import pretrained_codec, untuned_teacher


@pytest.fixture
def compact():
    """Makes a compact diffusion model with random weights."""
    return lambda: compact_diffusion().eval()


@pytest.fixture(scope="module", params=["epsilon", "v_prediction"])
def tiny_folders(request, tmp_path_factory, write_stable_diffusion):
    return write_stable_diffusion(tmp_path_factory.mktemp("stable-diffusion"), request.param)


@pytest.fixture
def backbone(tiny_folders):
    return Backbone(kind="stable-diffusion", model=str(tiny_folders[0]), prompt="a b")


@pytest.fixture
def stable_diffusion(backbone):
    return untuned_teacher(backbone, Teacher(), pretrained_codec(backbone)).eval()
