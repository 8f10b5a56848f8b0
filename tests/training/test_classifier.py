from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch

import robustpath
from robustpath.classifiers.storage import save_classifier
from robustpath.config.classifier import Augment, Classifier
from robustpath.imaging.batches import to_batch
from robustpath.training.augment import augment
from robustpath.training.classifier import _Classification, train_classifier
from robustpath.training.loop import Schedule, _batches

SMALL = {"arch": "resnet18", "options": {"layers": [1, 1, 1, 1], "channels": [8, 8, 8, 8]}, "batch_size": 25}
EVERYTHING = {
    "mixup": 0.2,
    "cutmix": 1,
    "ema": 0.9999,
    "adversarial": {"steps": 1},
    "augment": {"colour": 0.2, "rotation": 15, "affine": 0.1, "crop": 0.1, "erase": 0.5},
}


def test_the_best_epoch_by_validation_is_the_one_saved(job, phantom, tmp_path):
    model, history = train_classifier(job, Classifier(**SMALL, epochs=12, lr=0.02), phantom)
    save_classifier(model, tmp_path / "model")
    rows, loaded = phantom.rows("val"), robustpath.load_classifier(tmp_path / "model")
    logits, labels = loaded(to_batch(phantom.tiles[rows])), torch.tensor(phantom.labels[rows])
    best = history.sort_values(["val_accuracy", "val_loss"], ascending=[False, True]).iloc[0]
    assert (logits.argmax(1) == labels).float().mean().item() == pytest.approx(best.val_accuracy)
    assert torch.nn.functional.cross_entropy(logits, labels).item() == pytest.approx(best.val_loss, abs=1e-4)
    assert history.train_loss.iloc[-1] < history.train_loss.iloc[0] and loaded.classes == phantom.about.classes


@pytest.mark.parametrize(("balance", "share"), [(False, 3 / 100), (True, 1 / 2)])
def test_balance_draws_a_rare_class_as_often_as_a_common_one_in_as_many_steps(
    job, phantom, monkeypatch, balance, share
):
    train = phantom.rows("train")
    rare, common = (train[phantom.labels[train] == label] for label in (0, 1))
    store = phantom.select(np.concatenate([rare[:3], np.resize(common, 97), phantom.rows("val")]))
    forward, drawn = _Classification.forward, []
    monkeypatch.setattr(_Classification, "forward", lambda *given: drawn.extend(given[1]) or forward(*given))
    train_classifier(job, Classifier(**SMALL, epochs=4, balance=balance), store)
    assert len(drawn) == 400 and set(drawn) == set(range(100))
    assert (store.labels[drawn] == 0).mean() == pytest.approx(share, abs=0.02)


def test_patience_stops_training(job, phantom, monkeypatch):
    accuracies = iter([0.1, 0.5, 0.4, 0.6, 0.6, 0.5, 0.9])
    monkeypatch.setattr(_Classification, "validate", lambda _: {"val_accuracy": next(accuracies), "val_loss": 1})
    _, history = train_classifier(job, Classifier(**SMALL, epochs=20, patience=2), phantom)
    assert history.epoch.tolist() == [1, 2, 3, 4, 5, 6]


def test_a_slow_moving_average_still_leaves_its_initial_weights(job, phantom):
    def head(**settings):
        return train_classifier(job, Classifier(**SMALL, epochs=1, **settings), phantom)[0].net.fc.weight

    initial, trained, averaged = head(lr=1e-12), head(lr=0.02), head(lr=0.02, ema=0.9999)
    assert 0 < (averaged - trained).norm() < 0.3 * (initial - trained).norm()


def test_the_whole_recipe_resumes_to_the_same_weights(job, phantom, tmp_path, monkeypatch):
    entry, after_step = Classifier(**SMALL, **EVERYTHING, epochs=3), _Classification.after_step
    unbroken, history = train_classifier(replace(job, progress=tmp_path / "unbroken"), entry, phantom)
    job, steps = replace(job, checkpoint_seconds=0), []
    monkeypatch.setattr("robustpath.training.loop.time.monotonic", lambda: 0)  # a checkpoint after every step

    def fragile(self, step):
        steps.append(step)
        if len(steps) == 5:
            raise KeyboardInterrupt
        after_step(self, step)

    monkeypatch.setattr(_Classification, "after_step", fragile)
    with pytest.raises(KeyboardInterrupt):
        train_classifier(job, entry, phantom)
    resumed, resumed_history = train_classifier(job, entry, phantom)
    assert steps == [0, 1, 2, 3, 4, 4, 5, 6, 7, 8] and "val_robust_accuracy" in history
    torch.testing.assert_close(resumed.state_dict(), unbroken.state_dict(), atol=0, rtol=0)
    pd.testing.assert_frame_equal(resumed_history, history, check_exact=True)


def test_every_tile_is_seen_once_an_epoch():
    rows, schedule = np.arange(100, 110), Schedule(5, 3, 0, True, 5, accumulate=2)
    seen = np.concatenate([batch for step in range(5) for batch in _batches(rows, 0, schedule, step)]).reshape(3, 10)
    assert (np.sort(seen) == rows).all() and len({tuple(epoch) for epoch in seen}) == 3


def test_the_learning_rate_follows_transformers_cosine_schedule():
    from transformers import get_cosine_schedule_with_warmup

    oracle = get_cosine_schedule_with_warmup(torch.optim.SGD([torch.zeros(1)]), 4, 20).lr_lambdas[0]
    factors = [Schedule(20, 1, 4, True, 20).lr_factor(step) for step in range(20)]
    assert factors == pytest.approx([0.25, 0.5, 0.75, 1, *map(oracle, range(4, 20))])


def test_flips_reach_the_eight_symmetries_and_stain_jitter_keeps_the_structure(phantom):
    tiles = to_batch(phantom.tiles[3:4]).repeat(100, 1, 1, 1)
    assert len(augment(tiles, Augment(stain=0)).unique(dim=0)) == 8
    stained = augment(tiles, Augment(flips=False))
    assert stained.mean((2, 3)).std(0).min() > 0.01
    assert torch.corrcoef(stained[:, 1].flatten(1)).min() > 0.9
