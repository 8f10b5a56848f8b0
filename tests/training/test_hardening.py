"""A user's model, hardened and exported."""

import runpy

import pytest
import torch
import torchvision
from safetensors.torch import load_file

from robustpath.classifiers.exporting import save_surroundings
from robustpath.classifiers.storage import save_classifier
from robustpath.cli import main
from robustpath.config.classifier import Classifier
from robustpath.config.editing import customised
from robustpath.config.presets import preset_text
from robustpath.errors import UserError
from robustpath.imaging.batches import to_batch
from robustpath.training.obtaining import classifier_to_try, obtain_classifier

NETWORK = """
from torch import nn

class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.body = nn.Sequential(nn.Conv2d(3, 8, 3), nn.BatchNorm2d(8), nn.ReLU(), nn.AdaptiveAvgPool2d(1))
        self.head, self.aux = nn.Linear(8, 9), nn.Linear(8, 2)
        self.body.requires_grad_(False)

    def forward(self, x):
        features = self.body(x).flatten(1)
        return (self.head(features), self.aux(features)) if self.training else self.head(features).softmax(1)
"""


def exported(model, original, folder, name):
    save_classifier(model, folder / "model")
    save_surroundings(original, model.net, folder / "model")
    main(["export", str(folder / "model"), str(folder / name)])
    return folder / name


def test_a_factorys_model_learns_in_its_own_class_order_and_loads_into_its_class(job, phantom, tmp_path):
    (tmp_path / "net.py").write_text(NETWORK)
    net, classes = runpy.run_path(tmp_path / "net.py")["Net"](), phantom.about.classes[::-1]
    torch.save({f"module.{name}": value for name, value in net.state_dict().items()}, tmp_path / "mine.pt")
    before, aux = (tmp_path / "mine.pt").read_bytes(), net.aux.weight.clone()
    original = Classifier(factory=f"{tmp_path}/net.py:Net", checkpoint=str(tmp_path / "mine.pt"), classes=classes)
    entry = Classifier(start_from="mine", adversarial={"steps": 1, "awp": 0.01}, worst_stain={}, lr=0.03, batch_size=16)
    model, history = obtain_classifier(job, entry, phantom, original)
    convolution = net.body[0].weight.clone()
    net.load_state_dict(torch.load(exported(model, original, tmp_path, "hardened.pt")))
    tiles = to_batch(phantom.tiles[:8])
    torch.testing.assert_close(net.eval()(model.prepare(tiles)).flip(1), model(tiles).softmax(1))
    assert history.val_accuracy.max() > 0.3 and not torch.equal(net.body[0].weight, convolution)
    assert torch.equal(net.aux.weight, aux) and (tmp_path / "mine.pt").read_bytes() == before


@pytest.mark.parametrize("prefix", ["", "model.", "module.model."])
def test_with_an_architecture_the_checkpoints_own_keys_come_back(prefix, tmp_path):
    state = torchvision.models.squeezenet1_1(num_classes=2).state_dict()
    saved = {prefix + name: value for name, value in state.items()} | {"criterion.weight": torch.ones(2)}
    torch.save({"state_dict": saved, "epoch": 3}, tmp_path / "mine.ckpt")
    original = Classifier(arch="squeezenet1_1", checkpoint=str(tmp_path / "mine.ckpt"), classes=["a", "b"])
    found = load_file(exported(classifier_to_try(original, ["a", "b"], 32), original, tmp_path, "out.safetensors"))
    torch.testing.assert_close(found, {name.removeprefix("module."): value for name, value in saved.items()})


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ("{start_from: other}", "choose from: mine"),
        ("{start_from: mine, input_size: 64}", "describes the model"),
        ("{checkpoint: a, adversarial: {}}", "start_from"),
        ("{encoder: a/b, adversarial: {}}", "fare"),
        ("{arch: resnet18, fare: {}}", "applies to an `encoder`"),
    ],
)
def test_mistakes_are_named(entry, message):
    with pytest.raises(UserError, match=message):
        customised(preset_text("own-model"), [f"classifiers.hard={entry}"])


def test_every_copy_that_could_predict_gets_the_new_weights_and_no_other(tmp_path):
    state, teacher = (torchvision.models.squeezenet1_1(num_classes=count).state_dict() for count in (2, 9))
    copies = {"teacher.": teacher, "ema.": state, "model._orig_mod.": state}
    saved = {prefix + name: value for prefix, each in copies.items() for name, value in each.items()}
    torch.save(saved, tmp_path / "mine.pt")
    original = Classifier(arch="squeezenet1_1", checkpoint=str(tmp_path / "mine.pt"), classes=["a", "b"])
    model = classifier_to_try(original, ["a", "b"], 32).requires_grad_(False)
    model.net.classifier[1].bias += 1
    found = torch.load(exported(model, original, tmp_path, "out.pt"))
    moved = [name for name in saved if not torch.equal(found[name], saved[name])]
    assert moved == ["ema.classifier.1.bias", "model._orig_mod.classifier.1.bias"] and found.keys() == saved.keys()
