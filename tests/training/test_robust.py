import copy

import pytest
import timm
import torch
import torchattacks
from torch.nn import functional

import robustpath
from robustpath.classifiers import create
from robustpath.classifiers.storage import save_classifier
from robustpath.config.classifier import Augment, Classifier
from robustpath.data.batches import labelled_batch
from robustpath.errors import UserError
from robustpath.imaging.deconvolution import STAIN_CORNERS, restain
from robustpath.training.attack import attack_smoothed, perturb, worsen_stain
from robustpath.training.augment import augment
from robustpath.training.classifier import train_classifier
from robustpath.training.criteria import Learner, _moved_uphill, cross_entropy, grown_budget
from robustpath.training.validation import validation_figures
from robustpath.training.windows import for_windows, mirrored_to

SMALL = {"arch": "resnet18", "options": {"layers": [1, 1, 1, 1], "channels": [8, 8, 8, 8]}, "batch_size": 25}
EPS = 4 / 255


@pytest.fixture
def batch(phantom, cpu):
    return labelled_batch(phantom, slice(32), cpu.device)


def loss_of(model, tiles, labels):
    return functional.cross_entropy(model(tiles), labels).item()


def test_the_training_attack_keeps_to_its_budget_and_raises_the_loss_as_torchattacks_does(small_classifier, batch):
    tiles, labels = batch
    tiles[0], tiles[1] = 0, 1
    attacked = perturb(small_classifier, tiles, labels, EPS, 2)
    assert (attacked - tiles).abs().max() == pytest.approx(EPS, rel=1e-4) and 0 <= attacked.min() <= attacked.max() <= 1
    theirs = torchattacks.PGD(small_classifier, EPS, EPS, 2)(tiles, labels)
    clean, ours, oracle = (loss_of(small_classifier, each, labels) for each in (tiles, attacked, theirs))
    assert ours - clean == pytest.approx(oracle - clean, rel=0.1) and ours > clean


def test_attacks_leave_batch_norm_and_the_weights_gradients_alone(small_classifier, batch):
    entry = Classifier(**SMALL, adversarial={"steps": 3}, worst_stain={})
    learnt_from = []
    small_classifier.register_forward_pre_hook(lambda model, tiles: learnt_from.extend(tiles * model.training))
    once = copy.deepcopy(small_classifier)
    cross_entropy(entry)(Learner(small_classifier.train()), *batch, 5)
    (tiles,) = learnt_from
    once.train()(tiles)
    torch.testing.assert_close(small_classifier.state_dict(), once.state_dict(), atol=0, rtol=0)
    assert all(weight.grad is None for weight in small_classifier.parameters()) and not torch.equal(tiles, batch[0])


def test_the_worst_stain_of_training_is_worse_than_none_and_within_the_corners(small_classifier, batch):
    tiles, labels = batch
    changed = worsen_stain(small_classifier, tiles, labels, 0.2, 1)
    corners = torch.stack([restain(tiles, 0.2 * corner[None]) for corner in STAIN_CORNERS])
    assert (changed >= corners.amin(0) - 1e-6).all() and (changed <= corners.amax(0) + 1e-6).all()
    assert loss_of(small_classifier, changed, labels) > loss_of(small_classifier, tiles, labels)


def test_weight_perturbation_moves_each_layer_uphill_by_its_share(small_classifier, batch):
    for layer in small_classifier.modules():
        if isinstance(layer, torch.nn.BatchNorm2d):
            torch.nn.init.ones_(layer.weight)  # timm starts some at 0, which leaves their branch without a gradient
    moved, own = _moved_uphill(small_classifier, *batch, 0.01), dict(small_classifier.named_parameters())
    assert [((moved[name] - own[name]).norm() / own[name].norm()).item() for name in moved] == pytest.approx(
        [0.01] * len(moved), rel=1e-3
    )
    worse = functional.cross_entropy(torch.func.functional_call(small_classifier, moved, batch[0]), batch[1])
    worse.backward()
    assert worse > loss_of(small_classifier, *batch) and all(own[name].grad.any() for name in moved)


def test_the_budget_grows_and_then_stays():
    attack = Classifier(**SMALL, adversarial={"ramp_epochs": 4}).adversarial
    assert [grown_budget(attack, done) / EPS for done in (1, 4, 9)] == pytest.approx([0.25, 1, 1])


@pytest.mark.parametrize(("arch", "stage", "width"), [("resnet18", 2, 128), ("convnext_atto", 1, 80)])
def test_a_cut_backbone_computes_what_timms_early_layers_do(arch, stage, width, tmp_path):
    model, tiles = create(arch, 3, 32, cut_after=stage).eval(), torch.rand(2, 3, 32, 32)
    whole, own = timm.create_model(arch).eval(), model.net.body.state_dict()
    whole.load_state_dict(
        {name.replace("stem_", "stem.").replace("stages_", "stages."): own[name] for name in own}, False
    )
    maps = whole.forward_intermediates(model.prepare(tiles), [stage], intermediates_only=True)[0]
    torch.testing.assert_close(model.features(tiles), maps.mean((2, 3)))
    assert maps.shape[1] == width and sum(each.numel() for each in own.values()) < 700_000
    save_classifier(model, tmp_path)
    assert torch.equal(robustpath.load_classifier(tmp_path)(tiles), model(tiles))


def test_transformers_can_be_cut_too_and_a_stage_past_the_end_is_refused():
    for arch, size in (("vit_tiny_patch16_224", 32), ("swin_tiny_patch4_window7_224", 56)):
        assert create(arch, 3, size, cut_after=1)(torch.rand(2, 3, size, size)).shape == (2, 3)
    with pytest.raises(UserError, match="options"):
        create("resnet18", 3, 32, cut_after=9)


def test_a_window_is_part_of_its_tile_at_the_same_magnification():
    tiles = torch.arange(32.0**2).view(1, 1, 32, 32).repeat(8, 3, 1, 1) / 32**2
    windows = augment(tiles, Augment(flips=False, stain=0, window=16))
    corners = [divmod(round(each[0, 0, 0].item() * 32**2), 32) for each in windows]
    assert all(
        torch.equal(each, tiles[0, :, y : y + 16, x : x + 16]) for each, (y, x) in zip(windows, corners, strict=True)
    )
    assert len(set(corners)) > 4
    assert for_windows(create("resnet18", 2, 32, input_size=64, cut_after=1), 16).prepare(windows).shape[-1] == 32
    fixed = create("vit_tiny_patch16_224", 2, 32, depth=1)
    assert for_windows(fixed, 16) is fixed and torch.equal(mirrored_to(windows, 32)[..., :16, :16], windows)


def test_the_last_weights_are_kept_and_the_loss_is_an_argument(job, phantom):
    seen = []

    def away_from_the_label(learner, tiles, labels, epochs_done):
        seen.append(epochs_done)
        return -functional.cross_entropy(learner.learning()(tiles), labels)

    entry = Classifier(**SMALL, epochs=3, keep="last", adversarial={}, lr=0.02)
    model, history = train_classifier(job, entry, phantom, criterion=away_from_the_label)
    figures = validation_figures(model, entry, phantom.split("val"), job.compute, False)
    assert figures["val_loss"] == pytest.approx(history.val_loss.iloc[-1]) and history.val_loss.idxmin() == 0
    assert seen[-1] == 3 and history.val_robust_accuracy.notna().tolist() == [False, False, True]


def test_smoothadv_moves_a_linear_model_straight_uphill_by_its_radius():
    linear, tiles = torch.nn.Sequential(torch.nn.Flatten(), torch.nn.Linear(48, 2)), torch.full((3, 3, 4, 4), 0.5)
    uphill = functional.normalize(linear[1].weight[1] - linear[1].weight[0], dim=0).view(3, 4, 4)
    attacked = attack_smoothed(linear, tiles, torch.tensor([0, 0, 1]), torch.randn(2, *tiles.shape), 0.5, 2)
    torch.testing.assert_close(attacked - tiles, 0.5 * torch.stack([uphill, uphill, -uphill]), atol=1e-5, rtol=0)


def test_under_noise_each_copy_gets_its_own_and_disagreement_costs(small_classifier, batch):
    seen, (tiles, labels) = [], batch
    small_classifier.register_forward_hook(lambda _, inputs, logits: seen.append((inputs[0], logits)))
    entry = Classifier(**SMALL, label_smoothing=0, noise={"sigma": 0.5, "draws": 2, "consistency": 3})
    loss = cross_entropy(entry)(Learner(small_classifier), tiles, labels, 1)
    ((noisy, logits),) = seen
    noise, each = noisy.view(2, *tiles.shape) - tiles, logits.softmax(1).view(2, len(tiles), -1)
    assert noise.std() == pytest.approx(0.5, rel=0.02) and abs((noise[0] * noise[1]).mean()) < 0.01
    disagreement = sum(functional.kl_div(copy.log(), each.mean(0), reduction="batchmean") for copy in each) / 2
    torch.testing.assert_close(loss, functional.cross_entropy(logits, labels.repeat(2)) + 3 * disagreement)
