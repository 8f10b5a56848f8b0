from dataclasses import replace

import numpy as np
import pytest
import torch

from robustpath.attacks.adaptive import Adaptive
from robustpath.attacks.base import Attack, Attacked
from robustpath.attacks.pgd import PGD
from robustpath.attacks.triage import Triage
from robustpath.defences.filters import Blur, Noise
from robustpath.evaluation.protocols import attack_classifier
from robustpath.evaluation.records import Condition, Trial
from robustpath.evaluation.storage import load_trials, save_trials
from robustpath.imaging.batches import to_batch
from robustpath.perturbations import Linf


@pytest.mark.parametrize("levels", [0, 8])
def test_records_are_of_the_stored_tiles_and_the_model_is_left_alone(runner, small_classifier, tmp_path, levels):
    before = {key: value.clone() for key, value in small_classifier.state_dict().items()}
    target = runner.target(small_classifier.train(), "net")
    save_trials(runner.first(9).attack("pgd", PGD(6), Linf(levels / 255), target), tmp_path / "out")
    (trial,) = load_trials(tmp_path / "out")
    assert trial.condition == Condition("net", "none", "pgd", "classifier", "linf", levels / 255) and trial.is_white_box
    assert np.abs(trial.changed.astype(int) - runner.tiles.tiles[:9]).max() == levels
    assert trial.predictions.tolist() == small_classifier(to_batch(trial.changed)).argmax(1).tolist()
    assert (trial.measures["unchanged"] == (levels == 0)).all()
    torch.testing.assert_close(small_classifier.state_dict(), before, atol=0, rtol=0)


def test_a_defence_is_scored_alike_at_once_and_from_stored_tiles(runner, nearest_mean):
    bare = runner.target(nearest_mean, "net")
    noisy = bare.behind(Noise(0.05), "noise")
    aimed, behind = runner.first(9).attack("aimed", PGD(8, targeted=True), Linf(0.25), bare, [bare, noisy])
    later, targets = runner.rescore(aimed, noisy), aimed.measures["target"]
    assert (targets != runner.tiles.labels[:9]).all() and aimed.share_naming(targets).mean() > 0.5
    assert later.condition == behind.condition and not later.is_white_box and later.probabilities.shape == (3, 9, 9)
    np.testing.assert_array_equal(later.probabilities, behind.probabilities)
    np.testing.assert_array_equal(later.measures["target"], targets)
    first_draw = nearest_mean(to_batch(later.purified[:])).softmax(1)
    np.testing.assert_allclose(later.probabilities[0], first_draw, atol=1e-4)


def test_a_transfer_attack_says_what_it_was_aimed_at(runner, nearest_mean, small_classifier):
    source, other = runner.target(nearest_mean, "source"), runner.target(small_classifier, "other")
    (trial,) = runner.attack("pgd", PGD(2), Linf(4 / 255), source, [other])
    assert (trial.condition.classifier, trial.attack.aimed_at, trial.is_white_box) == (
        "other",
        ["source", "none"],
        False,
    )


@pytest.mark.parametrize("attack", [PGD(3, targeted=True), Adaptive(4, 2)], ids=repr)
def test_how_the_work_is_cut_up_changes_no_tile(runner, nearest_mean, attack):
    def run(runner):
        target = runner.target(nearest_mean, "net").behind(Noise(0.05), "noise")
        return runner.attack("a", attack, Linf(4 / 255), target)[0]

    on_disk, in_memory = run(runner), run(replace(runner, chunk=64, job=replace(runner.job, progress=None)))
    for part in ("changed", "purified"):
        np.testing.assert_array_equal(getattr(on_disk, part)[:], getattr(in_memory, part)[:])
    np.testing.assert_array_equal(on_disk.votes, in_memory.votes)


def test_only_the_first_tiles_are_kept_unless_all_are_asked_for(runner, nearest_mean, monkeypatch):
    monkeypatch.setattr("robustpath.evaluation.records.EXAMPLE_TILES", 6)
    lean = replace(runner, keeps_all_tiles=False, job=replace(runner.job, progress=None))
    target = runner.target(nearest_mean, "net").behind(Blur(1), "blur")
    few, every = (each.attack("a", PGD(1), Linf(4 / 255), target)[0] for each in (lean, runner))
    assert (len(few), len(few.fidelity["psnr"]), len(every.changed)) == (18, 18, 18)
    np.testing.assert_array_equal(few.purified, every.purified[:6])


def test_a_defence_never_gets_the_tiles_of_an_attack_that_stopped_early(runner, nearest_mean):
    bare = runner.target(nearest_mean, "net")
    for defended in ([], [bare.behind(Blur(1), "blur")]):
        trials = attack_classifier(
            replace(runner, job=replace(runner.job, progress=None)), "t", Triage(), Linf(0.1), bare, defended
        )
        assert trials[0].attack.settings["whole_budget"] == trials[0].attack.shared == bool(defended)


def test_a_tile_past_its_budget_stops_the_run(runner, nearest_mean):
    class Cheat(Attack):
        def __call__(self, target, tiles, *_):
            return Attacked((tiles - 5 / 255).clamp(0, 1))

    with pytest.raises(RuntimeError, match="past 4/255"):
        runner.attack("cheat", Cheat(), Linf(4 / 255), runner.target(nearest_mean, "net"))


def test_a_tied_vote_goes_to_the_likelier_class():
    trial = Trial(Condition("net"), np.array([[[0.6, 0.4]] * 2, [[0.1, 0.9]] * 2]))
    assert trial.predictions.tolist() == [1, 1] and trial.share_naming(np.array([0, 1])).tolist() == [0.5, 0.5]
