"""Three classes by brightness, so that what an attack can do to the class and to the finding is known."""

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn import metrics
from torch import nn

from robustpath import evaluate
from robustpath.analysis.groups import diagnosis_counts, group_table
from robustpath.analysis.summary import Analysis
from robustpath.attacks.pgd import PGD
from robustpath.attacks.smallest_flip import SmallestFlip
from robustpath.errors import UserError
from robustpath.evaluation.decisions import youden_threshold
from robustpath.perturbations import Corruption, Linf, Stain

CLASSES, LEVELS = ["dark", "grey", "tumour"], np.arange(112, 140)
LABELS = np.digitize(LEVELS, [124.25, 127.25])
PIXELS = np.broadcast_to(LEVELS[:, None, None, None], (len(LEVELS), 16, 16, 3)).astype(np.uint8)


class Bands(nn.Module):
    def forward(self, tiles):
        level = 255 * tiles.mean((1, 2, 3))
        return torch.stack([124.25 - level, 0 * level, level - 127.25], 1)


def evaluated(**settings):
    usual = {"classes": CLASSES, "positive": "tumour", "perturbations": Linf(6 / 255), "device": "cpu"}
    return evaluate(Bands(), PIXELS, LABELS, **usual | settings)


def clinical_of(result, tmp_path):
    return pd.read_csv(result.report(tmp_path).parent / "tables/clinical.csv").set_index("change")


def test_the_attack_on_the_finding_reaches_the_known_optimum(tmp_path):
    row, is_tumour = clinical_of(evaluated(), tmp_path).loc["L-inf 6/255"], LABELS == 2
    worst = LEVELS + np.where(is_tumour, -6, 6)
    assert (row.missed, row.false_alarms) == ((worst[is_tumour] < 127.25).sum(), (worst[~is_tumour] > 127.25).sum())
    assert row.auroc == pytest.approx(metrics.roc_auc_score(is_tumour, worst), abs=0.01) and pd.isna(row.doubt)


def test_a_threshold_moves_the_line_that_the_attack_must_cross(tmp_path):
    table = clinical_of(evaluated(threshold=0.99, perturbations=Linf(2 / 255)), tmp_path)
    line, tumours = 127.25 + np.log(99), LEVELS[LABELS == 2]
    assert table.missed.tolist() == [(tumours < line).sum(), (tumours - 2 < line).sum()]
    assert table.false_alarms.tolist() == [0, 0] and set(table.threshold) == {0.99}


def test_every_metric_is_scikit_learns_on_the_exported_predictions(tmp_path):
    result = evaluated(perturbations=[Corruption("brightness_down", 1), Corruption("jpeg", 5), Stain(0.05)])
    table, tiles = clinical_of(result, tmp_path), pd.read_csv(tmp_path / "predictions.csv")
    for title, chosen in {
        "Clean": "attack == 'none'",
        "Darker, severity 1": "norm == 'brightness_down'",
        "JPEG, severity 5": "norm == 'jpeg'",
        "Stain 0.05, worst case": "attack == 'worst-stain-finding'",
    }.items():
        rows, row = tiles.query(chosen), table.loc[title]
        truth, flagged = rows.label == "tumour", rows.positive_draws == 1
        assert row.sensitivity == pytest.approx(metrics.recall_score(truth, flagged))
        assert row.specificity == pytest.approx(metrics.recall_score(~truth, ~flagged))
        assert row.balanced_accuracy == pytest.approx(metrics.balanced_accuracy_score(truth, flagged))
        assert row.auroc == pytest.approx(metrics.roc_auc_score(truth, rows.positive_probability))


def test_a_slides_diagnosis_comes_from_tiles_that_were_pushed_with_the_whole_budget():
    slides = np.select([LEVELS < 116, LEVELS < 125, LEVELS < 128, LEVELS < 134], list("abcd"), "e")
    (case,) = Analysis(evaluated(groups=slides, positive=())).ranking
    table = group_table(case).set_index("group")
    assert case.uses_whole_budget and not Analysis(evaluated(positive=())).ranking[0].uses_whole_budget
    assert (table.clean_diagnosis == table.label).all() and table.diagnosis["d"] != "tumour"
    assert table.diagnosis[["a", "e"]].tolist() == ["dark", "tumour"] and table.accuracy.is_monotonic_increasing
    assert diagnosis_counts(table)[1] == (table.diagnosis != table.label).sum() >= 2


def test_kept_failures_were_right_before_and_do_not_depend_on_the_batch():
    first, second = (evaluated(batch_size=size, defence=lambda tiles: tiles).trials for size in (3, 64))
    assert first[0].failures is None
    for one, other in zip(first[2:], second[2:], strict=True):
        kept = one.failures
        assert np.array_equal(kept.rows, other.failures.rows) and np.array_equal(kept.changed, other.failures.changed)
        assert (kept.purified is None) == (one.condition.defence == "none")
        wrong, before = (Bands()(torch.tensor(each) / 255).argmax(1) for each in (kept.changed, kept.clean))
        assert (wrong != before).all() and np.array_equal(wrong, one.predictions[kept.rows])


def test_the_chosen_threshold_has_the_best_sum_of_sensitivity_and_specificity():
    random = np.random.default_rng(0)
    truth = random.random(200) < 0.3
    scores = 1 / (1 + np.exp(-random.normal(2 * truth, 1.5)))
    best = max(metrics.balanced_accuracy_score(truth, scores >= each) for each in scores)
    chosen = youden_threshold(truth, scores)
    assert metrics.balanced_accuracy_score(truth, scores >= chosen) == pytest.approx(best) and chosen not in scores
    assert youden_threshold(np.array([True, False]), np.array([0.3, 0.6])) < 0.3


@pytest.mark.parametrize(
    "mistake",
    [{"threshold": 50}, {"threshold": "validation"}, {"threshold": 0.5, "positive": ()}, {"positive": CLASSES}],
)
def test_mistakes_are_refused(mistake):
    with pytest.raises(UserError, match=next(iter(mistake))):
        evaluated(**mistake)


def test_the_strongest_attack_aims_at_the_finding_and_a_weak_one_gives_no_figure(tmp_path):
    weak = PGD(steps=1)
    for place, attacks in enumerate(([weak, "Triage"], ["Triage", weak])):
        assert clinical_of(evaluated(attack=attacks), tmp_path / str(place)).missed["L-inf 6/255"] == 6
    assert not Analysis(evaluated(attack=SmallestFlip(effort=0.01))).headlines


def test_one_draw_of_a_defences_noise_gets_no_rule_of_every_draw():
    rows = evaluated(defence="noise", perturbations=Corruption("jpeg", 1)).summary().query("norm == 'jpeg'")
    assert rows.groupby("defence").rule.agg(list).to_dict() == {"none": ["mean", "vote", "worst"], "noise": ["mean"]}
