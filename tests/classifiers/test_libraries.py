"""Networks from timm and torchvision compute what they do there."""

from pathlib import Path

import pytest
import timm
import torch
from safetensors.torch import save_file
from torchvision import models, transforms

from robustpath.classifiers import create
from robustpath.classifiers.imported import import_classifier
from robustpath.classifiers.model import IMAGENET_MEAN, IMAGENET_STD
from robustpath.classifiers.storage import load_classifier, save_classifier
from robustpath.classifiers.trying import try_classifier
from robustpath.config.classifier import Classifier
from robustpath.errors import UserError

CLASSES, SMALL_VIT = ["a", "b"], {"depth": 1, "embed_dim": 12}
normalised = transforms.Normalize(IMAGENET_MEAN, IMAGENET_STD)


@pytest.fixture(autouse=True)
def in_a_workspace(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    torch.manual_seed(0)


def imported(arch, size, checkpoint="own.pt", **entry):
    return import_classifier(Classifier(arch=arch, checkpoint=checkpoint, classes=CLASSES, **entry), CLASSES, size)


def with_fitted_norms(net, size):
    """Without them, an untrained network gives all tiles the same logits."""
    for layer in net.modules():
        if isinstance(layer, torch.nn.BatchNorm2d):
            layer.train().momentum = 1.0
    with torch.no_grad():
        net(normalised(torch.rand(8, 3, size, size)))
    return net.eval()


@pytest.mark.parametrize(
    ("arch", "size", "options"),
    [
        ("squeezenet1_1", 32, {}),
        ("resnet18", 32, {}),
        ("googlenet", 32, {"transform_input": True}),
        ("inception_v3", 75, {"transform_input": True}),
    ],
)
def test_a_torchvision_checkpoint_computes_what_it_does_there(arch, size, options):
    quick = {"init_weights": False} if options else {}
    net = with_fitted_norms(models.get_model(arch, num_classes=2, **options, **quick).eval(), size)
    save_file(net.state_dict(), "own.safetensors")
    if options:
        with pytest.raises(UserError, match="set transform_input"):
            imported(arch, size, "own.safetensors")
    save_classifier(imported(arch, size, "own.safetensors", options=options), Path("saved"))
    tiles = torch.rand(2, 3, size, size)
    torch.testing.assert_close(load_classifier("saved")(tiles), net(normalised(tiles)), rtol=1e-2, atol=1e-3)


def test_a_checkpoint_with_one_output_scores_the_second_class():
    net, tiles = timm.create_model("test_resnet", num_classes=1).eval(), torch.rand(2, 3, 32, 32)
    torch.save(net.state_dict(), "own.pt")
    save_classifier(imported("test_resnet", 32, mean=IMAGENET_MEAN, std=IMAGENET_STD), Path("saved"))
    torch.testing.assert_close(load_classifier("saved")(tiles).diff(), net(normalised(tiles)))


def sees_every_pixel(model, size):
    tiles = torch.rand(1, 3, size, size, requires_grad=True)
    features = model.eval().features(tiles)
    return torch.autograd.grad(features, tiles, torch.randn_like(features))[0].abs().sum(1).all()


@pytest.mark.parametrize(
    ("arch", "size", "options"),
    [
        ("vit_tiny_patch16_224", 28, SMALL_VIT),
        ("vit_tiny_patch16_224", 28, SMALL_VIT | {"input_size": 40}),
        ("vit_small_patch32_224", 28, SMALL_VIT),
        ("test_convnext", 50, {}),
    ],
)
def test_a_patch_model_sees_the_whole_tile(arch, size, options):
    save_classifier(create(arch, 2, size, **options), Path("saved"))
    assert sees_every_pixel(load_classifier("saved"), size)


@pytest.mark.parametrize("trained_at", [32, 224])
def test_an_imported_vit_gets_the_size_that_its_weights_are_for(trained_at):
    net = timm.create_model("vit_tiny_patch16_224", num_classes=2, img_size=trained_at, **SMALL_VIT)
    torch.save(net.state_dict(), "own.pt")
    model = imported("vit_tiny_patch16_224", 28, options=SMALL_VIT)
    assert model.blueprint.input_size == trained_at and sees_every_pixel(model, 28)


def test_a_network_that_builds_but_fails_on_its_first_batch_is_refused():
    tiles = torch.rand(2, 3, 8, 8)
    for arch in ("test_resnet", "histogram"):
        try_classifier(create(arch, 2, 8), tiles)
    with pytest.raises(UserError, match=r"test_convnext fails on 8 px tiles.*`input_size`") as caught:
        try_classifier(create("test_convnext", 2, 8), tiles)
    assert "\n" not in str(caught.value)
