import argparse
import collections
import copy
import datetime
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import timm
import torch
from PIL import Image
from safetensors.torch import save_file
from torch.nn import functional
from torchvision import transforms

from robustpath.classifiers import create
from robustpath.classifiers.imported import import_classifier
from robustpath.classifiers.imported.adopting import adopt
from robustpath.classifiers.model import IMAGENET_MEAN, IMAGENET_STD
from robustpath.classifiers.own_files import files_read, own_classes
from robustpath.classifiers.storage import load_classifier, save_classifier
from robustpath.config.classifier import Classifier
from robustpath.config.run import Runtime
from robustpath.errors import UserError
from robustpath.imaging.batches import to_batch
from robustpath.runtime.compute import choose_compute
from robustpath.runtime.speed import FastClassifier

CLASSES, OWN_CLASSES, TO_DATA_ORDER = ["fat", "stroma", "tumour"], ("tumour", "fat", "stroma"), [1, 2, 0]
ARCH, MEAN, STD = "test_resnet", (0.7, 0.5, 0.6), (0.1, 0.2, 0.15)
LABELS = np.arange(24) % 3
PIXELS = (np.random.default_rng(0).integers(0, 200, (24, 32, 32, 3)) + 50 * np.eye(3)[LABELS, None, None]).astype("u1")
TILES = to_batch(PIXELS)
FACTORY = """
import torch
from torch import nn

class Net(nn.Module):
    def __init__(self, width=4, outputs=3):
        super().__init__()
        self.conv, self.drop, self.fc = nn.Conv2d(3, width, 8, 8), nn.Dropout(), nn.Linear(16 * width, outputs)

    def forward(self, x):
        x = self.conv(x).relu()
        z = self.fc(self.drop(x.view(len(x), -1)))
        return z
"""


@pytest.fixture(autouse=True)
def in_a_workspace(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    torch.manual_seed(0)


def own_inputs(*steps):
    transform = transforms.Compose([*steps, transforms.ToTensor(), transforms.Normalize(MEAN, STD)])
    return torch.stack([transform(Image.fromarray(tile)) for tile in PIXELS])


@pytest.fixture(scope="module")
def own_model():
    """Trained by a script that knows nothing of robustpath."""
    torch.manual_seed(0)
    model, inputs = timm.create_model(ARCH, num_classes=3), own_inputs()[:12]
    labels = torch.tensor([OWN_CLASSES.index(CLASSES[label]) for label in LABELS[:12]])
    optimizer = torch.optim.Adam(model.parameters(), 3e-3)
    for _ in range(20):
        optimizer.zero_grad()
        functional.cross_entropy(model(inputs), labels).backward()
        optimizer.step()
    return model.eval()


def imported(**entry):
    return import_classifier(Classifier(**entry), CLASSES, 32)


def from_checkpoint(checkpoint="own.pt", **entry):
    return imported(
        **{"arch": ARCH, "checkpoint": checkpoint, "classes": OWN_CLASSES, "mean": MEAN, "std": STD} | entry
    )


def from_factory(code=FACTORY, factory="own.py:Net", **entry):
    Path("own.py").write_text(code)
    return imported(factory=factory, classes=OWN_CLASSES, **entry)


def refusal(message, call, *arguments, **entry):
    with pytest.raises(UserError, match=message) as caught:
        call(*arguments, **entry)
    assert "\n" not in str(caught.value)


@pytest.mark.parametrize("steps", [[], [transforms.Resize(48)], [transforms.Resize(24)]])
def test_a_checkpoint_scores_exactly_what_its_own_script_scores(own_model, steps):
    torch.save(own_model.state_dict(), "own.pt")
    save_classifier(from_checkpoint(input_size=steps[0].size if steps else None), Path("saved"))
    logits, own_logits = load_classifier("saved")(TILES), own_model(own_inputs(*steps))
    assert [CLASSES[best] for best in logits.argmax(1)] == [OWN_CLASSES[best] for best in own_logits.argmax(1)]
    torch.testing.assert_close(logits, own_logits[:, TO_DATA_ORDER], atol=0.02 if steps else 1e-5, rtol=0)
    assert (logits.argmax(1).numpy() == LABELS).mean() > 0.8


def test_rounding_in_the_resize_hides_no_gradient_even_on_white(own_model):
    torch.save(own_model.state_dict(), "own.pt")
    tiles = torch.cat([TILES[:1], torch.ones(1, 3, 32, 32)]).requires_grad_()
    model = from_checkpoint(input_size=50)
    smooth = (functional.interpolate(tiles, 50, mode="bilinear", antialias=True) - model.mean) / model.std
    weights = torch.randn_like(smooth)
    found, expected = (torch.autograd.grad(inputs, tiles, weights)[0] for inputs in (model.prepare(tiles), smooth))
    torch.testing.assert_close(found, expected, atol=1e-4, rtol=0)


def averaged(state):
    return state | {"fc.bias": state["fc.bias"] + torch.arange(3)}


class Settings(dict):
    pass


class Trap:
    def __reduce__(self):
        return open, ("ran", "w")


def prefixed(prefix, state):
    return {prefix + name: tensor for name, tensor in state.items()}


@pytest.mark.parametrize(
    "wrap",
    [
        lambda state: prefixed("module._orig_mod.", state),
        lambda state: {"state_dict": prefixed("model.", state), "epoch": 3, "loss": torch.tensor(0.1)},
        lambda state: {"model": state, "args": argparse.Namespace(lr=0.1), "best": np.float64(0.9), "optimizer": {}},
        lambda state: {"model_state_dict": {name: tensor for name, tensor in state.items() if tensor.ndim}},
        lambda state: {
            "state_dict": prefixed("net.module.", state) | {"criterion.weight": torch.ones(3), "freq": torch.ones(3)},
            "hyper_parameters": Settings(root=Path("tiles"), day=datetime.date(2020, 1, 1), model=Settings(depth=1)),
            "optimizer_states": [{"state": {0: {"exp_avg": torch.ones(2)}}}],
            "history": collections.defaultdict(list, loss=collections.deque([np.ones(2)])),
            "trap": Trap(),
        },
        lambda state: state | {"loss_fn.pos_weight": torch.ones(1), "n_averaged": torch.tensor(3), "total_ops": TILES},
        lambda state: {"run": {"model": state, "best": state}, "rng": np.random.get_state()},
    ],
)
@pytest.mark.parametrize("zipped", [True, False])
def test_checkpoints_as_people_save_them_equal_a_clean_one(own_model, wrap, zipped):
    save_file(own_model.state_dict(), "own.safetensors")
    torch.save(wrap(own_model.state_dict()), "own.pth.tar", _use_new_zipfile_serialization=zipped)
    assert torch.equal(from_checkpoint("own.pth.tar")(TILES), from_checkpoint("own.safetensors")(TILES))
    assert not Path("ran").exists()


def test_one_of_several_models_is_chosen_by_its_key(own_model):
    torch.save({"state_dict": own_model.state_dict(), "ema": averaged(own_model.state_dict())}, "own.pt")
    plain, average = (from_checkpoint(checkpoint_key=key)(TILES) for key in ("state_dict", "ema"))
    torch.testing.assert_close(average - plain, torch.tensor(TO_DATA_ORDER).float().expand(24, 3))
    refusal("use one of state_dict, ema", from_checkpoint, checkpoint_key="best")


def test_a_wrappers_normalisation_is_not_dropped_silently(own_model):
    torch.save(prefixed("model.", own_model.state_dict()) | {"mean": torch.tensor(MEAN)}, "own.pt")
    refusal("unexpected: mean", from_checkpoint, mean=None)
    torch.testing.assert_close(from_checkpoint()(TILES), own_model(own_inputs())[:, TO_DATA_ORDER])


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda state: {name: state[name] for name in state if name != "fc.bias"}, "missing: fc.bias"),
        (lambda state: state | {"extra": torch.ones(1)}, "unexpected: extra"),
        (lambda state: state | {"fc.bias": torch.ones(5)}, r"fc.bias is \[5\], not \[3\]"),
        (lambda state: state | {"fc.bias": torch.full((3,), torch.nan)}, "not finite"),
        (lambda state: {"model": state, "model_ema": averaged(state)}, r"several models \(model, model_ema\)"),
        (lambda state: prefixed("a.", state) | prefixed("ema.", averaged(state)), r"several models \(a, ema\)"),
        (lambda state: state | {"layer1.1.bn1.weight": torch.ones(4)}, "unexpected: layer1.1.bn1.weight"),
        (lambda state: prefixed("body.", state) | {"head.weight": torch.ones(3, 3)}, "unexpected: head.weight"),
        (lambda state: {"epoch": 3}, "holds no weights"),
        (lambda state: torch.nn.Linear(1, 1), "pickled torch.nn.modules.linear.Linear"),
    ],
)
def test_weights_that_do_not_fit_are_refused(own_model, spoil, message):
    torch.save(spoil(own_model.state_dict()), "own.pt")
    refusal(message, from_checkpoint)


@pytest.mark.parametrize("name", ["own.pt", "own.safetensors"])
@pytest.mark.parametrize("content", [b"", b"<html>Not found</html>", b"version https://git-lfs", b"PK\x03\x04cut off"])
def test_a_file_that_is_no_checkpoint_is_refused(name, content):
    Path(name).write_bytes(content)
    refusal(f"checkpoint: {name}", from_checkpoint, name)


@pytest.mark.parametrize(
    ("classes", "message"),
    [
        (("Tumour", "fat", "stroma"), "model has Tumour, fat.*data has fat"),
        (("fat", "fat", "stroma"), "fat names more"),
    ],
)
def test_other_classes_are_refused(own_model, classes, message):
    torch.save(own_model.state_dict(), "own.pt")
    refusal(message, from_checkpoint, classes=classes)


def test_a_saved_folder_is_imported_again_in_any_class_order(own_model):
    torch.save(own_model.state_dict(), "own.pt")
    save_classifier(first := from_checkpoint(), Path("saved"))
    again = import_classifier(Classifier(checkpoint="saved"), CLASSES[::-1], 32)
    assert torch.equal(again(TILES), first(TILES).flip(1))
    assert files_read(Classifier(checkpoint="saved")) == sorted(Path("saved").iterdir())
    assert own_classes(Classifier(checkpoint="saved")) == CLASSES
    larger = import_classifier(Classifier(checkpoint="saved"), CLASSES, 64)
    assert torch.equal(larger(functional.interpolate(TILES, 64)).argmax(1), first(TILES).argmax(1))
    refusal("mean: .* describes itself", imported, checkpoint="saved", mean=(0, 0, 0))


def test_a_histogram_is_not_passed_off_as_a_model_to_attack():
    save_classifier(create("histogram", 3, 32, classes=CLASSES), Path("saved"))
    refusal("no gradient", imported, checkpoint="saved")


def test_a_factory_takes_options_and_weights_and_its_folder_runs_code_only_if_trusted():
    exec(FACTORY, own := {})
    net = own["Net"](width=2).eval()
    torch.save(net.state_dict(), "own.pt")
    model = from_factory(FACTORY + "open('ran', 'w').close()", checkpoint="own.pt", options={"width": 2})
    expected = net(transforms.Normalize(IMAGENET_MEAN, IMAGENET_STD)(TILES))[:, TO_DATA_ORDER]
    torch.testing.assert_close(model(TILES), expected)
    torch.testing.assert_close(net.fc(model.features(TILES))[:, TO_DATA_ORDER], expected)
    save_classifier(model, Path("saved"))
    for name in ("ran", "own.py", "own.pt"):
        Path(name).unlink()
    refusal("trust_code=True", load_classifier, "saved")
    refusal("holds Python code", imported, checkpoint="saved")
    assert not Path("ran").exists()
    loaded = copy.deepcopy(load_classifier("saved", trust_code=True)).to(memory_format=torch.channels_last)
    torch.testing.assert_close(loaded(TILES), expected)


def test_a_last_sigmoid_is_read_alike_when_imported_adopted_saved_and_sped_up():
    code = FACTORY.replace("return z", "return {'probs': (200 * z).sigmoid(), 'maps': x}")
    exec(code, own := {})
    net = own["Net"](outputs=1).eval()
    torch.save(net.state_dict(), "own.pt")
    Path("own.py").write_text(code)
    entry = Classifier(factory="own.py:Net", checkpoint="own.pt", options={"outputs": 1}, classes=("yes", "no"))
    save_classifier(import_classifier(entry, ["no", "yes"], 32), Path("saved"))
    loaded = load_classifier("saved", trust_code=True)
    logits = loaded(TILES)
    assert torch.equal(logits.flip(1), adopt(net, ["yes", "no"], TILES, mean=IMAGENET_MEAN, std=IMAGENET_STD)(TILES))
    z = 200 * net.fc(net(transforms.Normalize(IMAGENET_MEAN, IMAGENET_STD)(TILES))["maps"].flatten(1))
    torch.testing.assert_close(logits, torch.cat([z / 2, -z / 2], 1), rtol=1e-3, atol=1e-3)
    fast = FastClassifier(loaded, 32, choose_compute(Runtime(device="cpu", precision="bfloat16")))
    tiles = TILES.clone().requires_grad_()
    assert torch.autograd.grad(fast(tiles)[:, 0].sum(), tiles)[0].flatten(1).any(1).all()


def test_each_factory_imports_its_own_neighbours_and_they_are_tracked():
    for width in (2, 3):
        files = {
            "make.py": "from nets.small import Net, WIDTH\ndef make(): return Net(WIDTH)",
            "nets/small.py": "from .sizes import WIDTH\n" + FACTORY,
            "nets/sizes.py": f"WIDTH = {width}",
            "unused.py": "",
        }
        paths = [Path(f"lab {width}", name) for name in files]
        for path, code in zip(paths, files.values(), strict=True):
            path.parent.mkdir(exist_ok=True)
            path.write_text(code, encoding="utf-8-sig")
        entry = Classifier(factory=f"{paths[0]}:make", classes=CLASSES)
        assert files_read(entry) == paths[:3]
        assert import_classifier(entry, CLASSES, 32).net.conv.out_channels == width
    assert not list(Path().rglob("__pycache__"))


@pytest.mark.parametrize(
    ("code", "entry", "message"),
    [
        (FACTORY, {"factory": "own.py:net"}, "no attribute 'net'"),
        (FACTORY, {"options": {"depth": 2}}, "unexpected keyword argument 'depth'"),
        (FACTORY, {"options": {"outputs": 4}}, r"there are 3.*\[N, 4\]"),
        (FACTORY, {"input_size": 64}, "64 px.*`input_size`"),
        (FACTORY.replace("self.conv(x)", "self.conv(x).detach()"), {}, "no gradient"),
        ("def Net(): pass", {}, "returned a NoneType"),
        ("def Net(:", {}, "own.py, line 1"),
    ],
    ids=range(7),
)
def test_a_factory_that_cannot_be_evaluated_is_refused(code, entry, message):
    refusal(message, from_factory, code, **entry)


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ({"checkpoint": "gone.pt"}, "gone.pt does not exist"),
        ({"checkpoint": "."}, "no classifier.json.*`huggingface`"),
        ({"factory": "gone.py:make", "classes": CLASSES}, "gone.py is not a file"),
        ({"huggingface": "./gone"}, "gone has no config.json"),
    ],
)
def test_missing_files_are_named(entry, message):
    refusal(message, files_read, Classifier(**entry))


def test_listing_files_needs_no_torch():
    script = "import sys, robustpath.classifiers.own_files; print('torch' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "False"
