import copy
import random

import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image
from torch import nn
from torch.utils.data import DataLoader, TensorDataset
from torchvision import datasets, transforms

from robustpath import evaluate, load_evaluation
from robustpath.attacks.pgd import PGD
from robustpath.errors import UserError
from robustpath.perturbations import L2, Linf

CLASSES, SIDE = ["dark", "light"], 16
LEVELS = np.array([*range(116, 128), *range(129, 141)])  # the boundary lies at 128
LABELS = (LEVELS > 128).astype(int)
PIXELS = (LEVELS[:, None, None, None] + np.indices((SIDE, SIDE, 3)).sum(0) % 2 * 20 - 10).astype(np.uint8)
TILES = torch.tensor(PIXELS).permute(0, 3, 1, 2) / 255
BALL = Linf(4 / 255)


class Brightness(nn.Module):
    """Light above 128.25, so that the least L-inf budget that flips a tile is known."""

    def __init__(self, finish=lambda z: torch.stack([-z, z], 1)):
        super().__init__()
        self.gain, self.finish = nn.Parameter(torch.tensor(255.0)), finish

    def forward(self, tiles):
        return self.finish(self.gain * (tiles.mean((1, 2, 3)) - 128.25 / 255))


def standing(levels):
    return np.abs(LEVELS - 128.25) > levels


def run(model=None, tiles=TILES, labels=LABELS, **settings):
    return evaluate(model or Brightness(), tiles, labels, **{"perturbations": [BALL], "attack": PGD(10)} | settings)


def accuracies(result):
    return result.summary().query("rule == 'mean'").set_index(["defence", "attack"]).accuracy


@pytest.fixture
def folder(tmp_path):
    for number, (pixels, label) in enumerate(zip(PIXELS, LABELS, strict=True)):
        (tmp_path / "tiles" / CLASSES[label]).mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels).save(tmp_path / "tiles" / CLASSES[label] / f"p{number % 3}_{number:02}.png")
    return tmp_path / "tiles"


def test_the_default_attack_leaves_exactly_the_tiles_beyond_its_reach_in_the_callers_order():
    result = run(attack=None)
    attacked = result.predictions.query("attack == 'triage'")
    assert attacked.id.tolist() == [str(row) for row in range(24)]
    assert (attacked.prediction == attacked.label).tolist() == standing(4).tolist()
    assert accuracies(result).tolist() == [1, pytest.approx(standing(4).mean())]
    assert f"{100 * standing(4).mean():.1f}%" in str(result)


def test_the_smallest_flip_is_each_tiles_distance_to_the_boundary():
    flips = run(perturbations=Linf(8 / 255), attack="SmallestFlip").predictions.query("eps > 0").smallest_flip
    distances = np.ceil(np.abs(LEVELS - 128.25))
    np.testing.assert_allclose(flips * 255, np.where(distances > 8, np.inf, distances), rtol=1e-5)


def test_a_budget_is_labelled_as_attacked():
    budgets = [Linf(0.031), Linf(8 / 255), Linf(0.003, rounded=False), L2(0.1)]
    rows = run(perturbations=budgets).summary().query("rule == 'mean' and eps > 0")
    assert rows[["norm", "eps", "rounded"]].values.tolist() == [
        ["linf", 8 / 255, True],
        ["linf", 0.003, False],
        ["l2", 0.1, True],
    ]
    assert rows.accuracy.tolist()[:2] == pytest.approx([standing(8).mean(), standing(0.003 * 255).mean()])


def test_the_callers_model_tensors_and_random_state_are_left_alone_and_nothing_is_written(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    model = nn.Sequential(nn.Conv2d(3, 4, 3), nn.BatchNorm2d(4), nn.Dropout(), nn.Flatten(), nn.Linear(784, 2))
    model(TILES).sum().backward()
    model[0].bias.requires_grad_(False)
    before, gradient, tiles = copy.deepcopy(model.state_dict()), model[0].weight.grad.clone(), TILES.clone()

    def states():
        return random.getstate(), np.random.get_state()[1].tolist(), torch.get_rng_state().tolist()

    seeds = states()
    with torch.inference_mode():
        result = run(model, tiles, attack=[PGD(2), "FGSM"], defence="noise")
    assert states() == seeds and not list(tmp_path.iterdir()) and set(result.summary().draws) == {1, 5}
    assert model.training and model[1].training and model[0].weight.is_contiguous()
    assert [weight.requires_grad for weight in model[0].parameters()] == [True, False]
    torch.testing.assert_close(
        (model.state_dict(), model[0].weight.grad, tiles), (before, gradient, TILES), atol=0, rtol=0
    )


def test_every_form_of_the_tiles_gives_the_same_records(folder):
    manifest, names = folder / "tiles.csv", np.array(CLASSES)[LABELS]
    paths = sorted(path.relative_to(folder).as_posix() for path in folder.rglob("*.png"))
    forms = [
        (PIXELS, names),
        (TILES.double().requires_grad_(), torch.tensor(LABELS)[:, None]),
        (TensorDataset(TILES, torch.tensor(LABELS)), None),
        (list(map(Image.fromarray, PIXELS)), pd.Series(names)),
        (datasets.ImageFolder(folder, transforms.ToTensor()), None),
        (str(folder), None),
    ]
    found = [run(tiles=tiles, labels=labels, classes=CLASSES).predictions for tiles, labels in forms]
    pd.DataFrame({"path": paths, "label": [path.split("/")[0] for path in paths]}).to_csv(manifest)
    found.append(run(tiles=manifest, labels=None).predictions)
    for records in found:
        records = records.drop(columns="id").sort_values(["attack", "label", "label_probability"], ignore_index=True)
        expected = found[0].drop(columns="id").sort_values(["attack", "label", "label_probability"], ignore_index=True)
        pd.testing.assert_frame_equal(records, expected)


@pytest.mark.parametrize("source", ["folder", "dataset", "names", "positions"])
def test_classes_are_the_models_outputs_in_order_and_the_tiles_may_lack_one(folder, source):
    model = Brightness(lambda z: torch.stack([z, 0 * z - 99, -z], 1))
    tiles, labels = {
        "folder": (folder, None),
        "dataset": (datasets.ImageFolder(folder), None),
        "names": (TILES, np.array(CLASSES)[LABELS]),
        "positions": (TILES, 2 - 2 * LABELS),
    }[source]
    result = run(model, tiles, labels, classes=["light", "fat", "dark"], positive=0)
    on_class, on_finding = [pytest.approx(standing(4).mean())] * 2
    assert accuracies(result).tolist() == [1, on_class, on_finding] and result.positive == ["light"]
    sensitivity = result.summary().query("rule == 'mean'").sensitivity
    assert sensitivity.tolist() == [1, *[pytest.approx(standing(4)[LABELS == 1].mean())] * 2]


def test_mean_and_std_normalise_inside_the_budget():
    model = nn.Sequential(transforms.Normalize([-2] * 3, [4] * 3), Brightness())
    assert accuracies(run(model, mean=[0.5] * 3, std=0.25)).tolist() == accuracies(run()).tolist()


def test_a_confident_sigmoid_is_attacked_at_full_strength():
    assert accuracies(run(Brightness(lambda z: (50 * z).sigmoid()))).tolist() == accuracies(run()).tolist()


def test_a_model_that_is_random_in_eval_mode_is_scored_over_draws_whatever_the_batch():
    model = Brightness(lambda z: z + 3 * torch.randn_like(z))
    clean, again = (run(model, perturbations=[], batch_size=size).predictions for size in (5, 64))
    assert set(clean.draws) == {5} and 0 < clean.correct_draws.between(1, 4).sum() < 20
    pd.testing.assert_frame_equal(clean, again)


def test_a_function_without_a_gradient_is_a_defence_that_the_adaptive_attack_sees_through():
    def coarse(tiles):
        return torch.from_numpy((tiles.detach().numpy() * 255).round() / 255)

    found = accuracies(run(defence={"coarse": coarse}))
    assert found["coarse", "adaptive-pgd"] == found["coarse", "pgd"] == pytest.approx(standing(4).mean())


def test_a_saved_evaluation_gives_the_same_tables_and_report(tmp_path):
    result = run(defence="jpeg", groups=np.arange(24) % 6, classes=["NA", "=1"])
    result.save(tmp_path / "run")
    loaded = load_evaluation(tmp_path / "run")
    pd.testing.assert_frame_equal(loaded.predictions, result.predictions)
    pd.testing.assert_frame_equal(loaded.summary(), result.summary())
    assert loaded.report(tmp_path / "b").read_bytes() == result.report(tmp_path / "a").read_bytes()
    assert list(pd.read_csv(tmp_path / "a/results.csv")) == list(result.summary())
    assert set(result.summary().interval) == {"group"}

    loaded.save(tmp_path / "run", tissue=False)
    assert not list(tmp_path.glob("run/*.npy")) and len(load_evaluation(tmp_path / "run").summary()) == len(
        result.summary()
    )
    with pytest.raises(UserError, match="holds other files"):
        result.save(tmp_path / "a")


def test_a_cache_continues_a_killed_run_and_never_serves_another_model(tmp_path, monkeypatch):
    calls, attack = [], PGD.__call__

    def fragile(*arguments):
        calls.append(1)
        if len(calls) == 3:
            raise KeyboardInterrupt
        return attack(*arguments)

    monkeypatch.setattr(PGD, "__call__", fragile)
    with pytest.raises(KeyboardInterrupt):
        run(cache=tmp_path, batch_size=6)
    resumed = run(cache=tmp_path, batch_size=6).predictions
    assert len(calls) == 3 + 2
    pd.testing.assert_frame_equal(resumed, run(batch_size=6).predictions)
    for edited in (lambda z: z - 2, lambda z: 2 * z.detach() - z):  # the same weights; the second, the same outputs
        calls[:] = [1] * 3
        run(Brightness(lambda z, edited=edited: torch.stack([-edited(z), edited(z)], 1)), cache=tmp_path, batch_size=6)
        assert len(calls) == 3 + 4


def test_tiles_need_not_be_square(tmp_path):
    result = run(tiles=TILES[..., :10], defence="blur")
    assert accuracies(result)["none", "pgd"] == pytest.approx(standing(4).mean()) and result.report(tmp_path).exists()


class Jittered(TensorDataset):
    def __getitem__(self, row):
        return torch.rand(3, SIDE, SIDE), 0


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"tiles": (TILES - 0.5) / 0.2}, "not within 0 to 1; give tiles that are not normalised"),
        ({"tiles": TILES * 255}, "not within 0 to 1"),
        ({"tiles": TILES[:, :1]}, "give RGB tiles"),
        ({"tiles": DataLoader(TensorDataset(TILES)), "labels": None}, "not its DataLoader"),
        ({"tiles": Jittered(TILES), "labels": None}, "remove the random transforms"),
        ({"labels": None}, "labels: an array of tiles needs them"),
        ({"labels": LABELS[1:]}, "one value for each of the 24 tiles"),
        ({"labels": np.eye(2)[LABELS]}, "one value for each of the 24 tiles"),
        ({"labels": LABELS - 1}, "-1 cannot be a position"),
        ({"labels": LABELS + 1}, "classes"),
        ({"labels": ["a", "b"] * 12, "classes": ["a", "c"]}, "the tiles have b, but the model has a, c"),
        ({"positive": "tumour"}, "positive: there is no class tumour"),
        ({"perturbations": [4 / 255]}, r"objects such as Linf\(4 / 255\)"),
        ({"attack": "PDG"}, "no attack is called 'PDG'"),
        ({"defence": lambda tiles: tiles[..., 1:]}, "keep their shape"),
        ({"device": "abacus"}, "no device 'abacus'"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_mistake_gets_one_line(settings, message):
    with pytest.raises(UserError, match=message) as caught:
        run(**settings)
    assert "\n" not in str(caught.value)
