import numpy as np
import pandas as pd
import pytest
import torch

from robustpath.config.attack import Adaptive, Attack
from robustpath.config.run import Evaluation
from robustpath.defences.filters import Blur, Noise
from robustpath.evaluation import checks
from robustpath.evaluation.adapting import attack_adaptively
from robustpath.evaluation.attacking import attack_classifier
from robustpath.evaluation.defending import score_defence
from robustpath.evaluation.records import CONDITION, Condition, prediction_records
from robustpath.evaluation.results import Results
from robustpath.evaluation.sample import Sample
from robustpath.imaging.batches import to_batch


@pytest.fixture
def sample(job, phantom):
    return Sample.of(job, phantom, Evaluation(chunk=4, draws=3))


@pytest.fixture
def nearest_mean(sample):
    """A linear classifier that is right about most of the sample."""
    tiles = to_batch(sample.clean(slice(None))).flatten(1)
    means = torch.stack([tiles[sample.labels == label].mean(0) for label in range(9)])
    model = torch.nn.Sequential(torch.nn.Flatten(), torch.nn.Linear(768, 9))
    model[1].load_state_dict({"weight": means, "bias": -means.square().sum(1) / 2})
    return model


def names_of(sample, logits):
    return np.array(sample.store.about.classes)[logits.argmax(1)].tolist()


def test_records_are_of_the_stored_tiles_and_the_model_is_left_alone(sample, small_classifier, tmp_path):
    out, before = Results(tmp_path / "out"), {k: v.clone() for k, v in small_classifier.state_dict().items()}
    attack_classifier(sample, "net", small_classifier.train(), "pgd", Attack(eps=[0, 0.03], steps=6, tiles=9), out)
    for key, records in out.table("predictions").groupby(CONDITION):
        stored, levels = np.load(out.attacked_file(Condition(*key))), int(key[-1] * 255)
        assert np.abs(stored.astype(int) - sample.clean(slice(9))).max() == levels
        assert records.prediction.tolist() == names_of(sample, small_classifier(to_batch(stored)))
        assert records.label.nunique() == 9 and (records.unchanged == (levels == 0)).all()
    torch.testing.assert_close(small_classifier.state_dict(), before, atol=0, rtol=0)


def test_a_defence_is_scored_on_what_it_stored_with_the_attacks_targets(sample, nearest_mean, tmp_path):
    attacked, out = Results(tmp_path / "attacked"), Results(tmp_path / "purified")
    attack_classifier(sample, "net", nearest_mean, "aimed", Attack(targeted=True, eps=0.25, steps=8, tiles=9), attacked)
    score_defence(sample, "blur", Blur(1), {"net": nearest_mean}, [attacked], out)
    records, aimed = out.table("predictions"), attacked.table("predictions")
    assert (aimed.target != aimed.label).all() and aimed.target_draws.mean() > 0.5
    assert records[records.attack == "aimed"].target.tolist() == aimed.target.tolist()
    assert records.groupby("threat").size().to_dict() == {"none": len(sample), "classifier": 9}
    for key, part in records.groupby(CONDITION):
        stored = to_batch(np.load(out.purified_file(Condition(*key))))
        assert part.prediction.tolist() == names_of(sample, nearest_mean(stored))


def adaptive(sample, model, tmp_path):
    out, entry = Results(tmp_path / "out"), Adaptive(classifier="net", defence="noise", eps=16 / 255, steps=20, draws=2)
    attack_adaptively(sample, "pair", entry, model, Noise(0.03), out)
    return out


def test_a_sound_adaptive_attack_passes_every_check(sample, nearest_mean, tmp_path):
    out = adaptive(sample, nearest_mean, tmp_path)
    assert [check.passed for check in out.checks()] == [True] * 6
    draws = out.table("predictions").groupby(["attack", "threat"]).draws.max().to_dict()
    assert draws == {("adaptive-pair", "adaptive"): 3, ("bare-pair", "classifier"): 3}


def test_a_misleading_gradient_fails_the_checks(sample, nearest_mean, tmp_path):
    nearest_mean.register_forward_hook(lambda _model, _inputs, logits: 2 * logits.detach() - logits)
    failed = {check.name for check in adaptive(sample, nearest_mean, tmp_path).checks() if not check.passed}
    assert {checks.LARGE_BUDGET, checks.GRADIENT_FREE} <= failed


def test_a_rival_attack_must_win_by_more_than_noise():
    correct = np.ones(16)
    verdicts = [checks.not_beaten("", "", correct, correct * (np.arange(16) >= lost), "").passed for lost in (0, 1, 2)]
    assert verdicts == [True, True, False]


def test_a_tied_vote_goes_to_the_likelier_class_whatever_the_label():
    tiles = pd.DataFrame({"id": ["1", "2"], "group": "", "label": ["a", "b"]})
    probabilities = np.array([[[0.6, 0.4]] * 2, [[0.1, 0.9]] * 2])
    records = prediction_records(tiles, Condition("net"), probabilities, ["a", "b"])
    assert records.prediction.tolist() == ["b", "b"] and records.correct_draws.tolist() == [1, 1]
