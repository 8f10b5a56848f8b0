"""The headline, its paired differences and the budget check, on records small enough to score by eye."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from robustpath.analysis.differences import compare, difference_rows
from robustpath.analysis.fidelity import fidelity_means
from robustpath.analysis.headline import WEAK_ATTACKS
from robustpath.analysis.summary import FAILED_CHECK, ONE_CLASS, Analysis
from robustpath.data.tileset import About
from robustpath.evaluation.records import (
    AttackFacts,
    Check,
    ClassifierFacts,
    Condition,
    DefenceFacts,
    Evaluation,
    Trial,
)

DRAWS = 5
TILES = pd.DataFrame({"id": [f"t{row}" for row in range(40)], "group": "", "label": "right"})
ABOUT = About("folder", "Tiles", "MIT", "", False, 16, ["right", "wrong"], "0")
FAILURE = [Check("Gradients flow", "an attack", False, "They do not.")]


def drawn(right_draws):
    """`right_draws` has a digit for each tile."""
    return np.eye(2)[(np.arange(DRAWS)[:, None] >= np.array([int(digit) for digit in right_draws])).astype(int)]


def attack(name, right_draws, defence="none", levels=4, classifier="net", checks=(), measures=None, **facts):
    """Only an attack whose name says so is adaptive."""
    threat, seen = ("adaptive", defence) if name.startswith("adaptive") else ("classifier", "none")
    budget = f"L-inf {levels}/255" + ", unrounded" * (not facts.get("rounded", True))
    ran = AttackFacts(**{"budget": budget, "aimed_at": [classifier, seen], "settings": {}, "strong": True} | facts)
    condition = Condition(classifier, defence, name, threat, "linf", levels / 255)
    return Trial(condition, drawn(right_draws), ran, measures=measures or {}, checks=list(checks))


def analysed(*attacks, **fields):
    pairs = [("net", "none"), ("net", "blur"), ("other", "none")]
    trials = [*(Trial(Condition(*pair), drawn("54" * 20)) for pair in pairs), *attacks]
    classifiers = dict.fromkeys(["net", "other"], ClassifierFacts())
    return Analysis(replace(Evaluation(ABOUT, TILES, None, trials, classifiers, {"blur": DefenceFacts()}), **fields))


def test_each_shared_tile_counts_under_the_attack_that_hurts_it_most():
    (case,) = analysed(
        attack("pgd", "525555", "blur"),
        attack("adaptive-a", "5530", "blur"),
        attack("auto", "000000", "blur", measures={"target": np.ones(6, int)}),
        attack("pgd", "000000", "blur", levels=8),
    ).headlines
    assert {rule: scores.tolist() for rule, scores in case.scores.items()} == {
        "mean": [1, 0.4, 0.6, 0],
        "vote": [1, 0, 1, 0],
        "worst": [1, 0, 0, 0],
    }
    assert case.classifier_only_scores.tolist() == [1, 0.4, 1, 1]
    assert case.clean_scores("worst").tolist() == [1, 0, 1, 0]
    assert (case.limited_by, case.lower_on_more_tiles, case.doubt) == (["adaptive-a"], None, "")


def test_triage_keeps_all_its_tiles_and_every_other_attack_lowers_those_it_ran_on():
    (case,) = analysed(
        attack("adaptive-triage", "555505", "blur", sets_headline=True),
        attack("adaptive-a", "05", "blur"),
        attack("pgd", "515", "blur"),
        attack("transfer", "5552", "blur", aimed_at=["other", "none"]),
    ).headlines
    assert (case.scores["mean"].tolist(), case.limited_by) == ([0, 0.2, 1, 0.4, 0, 1], [])
    assert case.classifier_only_scores.tolist() == [1, 0.2, 1]


@pytest.mark.parametrize("facts", [{"strong": False}, {"aimed_at": ["other", "none"]}])
def test_a_weak_or_transferred_attack_gives_no_headline_and_adds_no_tile_to_one(facts):
    unfit = attack("triage", "0555", sets_headline=True, **facts)
    assert analysed(unfit).headlines == []
    assert analysed(unfit, attack("pgd", "55")).headlines[0].scores["mean"].tolist() == [0, 1]


def test_a_defence_needs_an_adaptive_attack_at_that_very_budget():
    found = analysed(
        attack("pgd", "00"),
        attack("pgd", "54", levels=0),
        attack("pgd", "55", "blur"),
        attack("adaptive-a", "55", "blur", levels=1),
    )
    assert {(case.defence, case.budget) for case in found.headlines} == {
        ("none", "L-inf 4/255"),
        ("blur", "L-inf 1/255"),
    }
    assert found.budget == "L-inf 1/255"
    assert list(difference_rows(found.headlines, [])) == []


def test_unrounded_attacks_have_a_headline_and_rows_of_their_own():
    found = analysed(attack("pgd", "55"), attack("pgd", "00", rounded=False))
    assert [(case.budget, case.scores["mean"].mean()) for case in found.headlines] == [
        ("L-inf 4/255", 1),
        ("L-inf 4/255, unrounded", 0),
    ]
    rows = found.results().query("attack == 'pgd' and rule == 'mean'")
    assert rows[["rounded", "accuracy"]].to_numpy().tolist() == [[True, 1], [False, 0]]


def test_it_tells_when_a_small_attack_leaves_only_easy_tiles():
    (case,) = analysed(attack("pgd", "55000000"), attack("auto", "55")).headlines
    assert (case.scores["mean"].mean(), case.lower_on_more_tiles.condition.attack) == (1, "pgd")


def test_ranks_and_differences_use_the_shared_tiles():
    found = analysed(attack("pgd", "5" * 20 + "0" * 20, classifier="other"), attack("adaptive-a", "3" * 20, "blur"))
    first, second = found.ranking
    assert first.scores["mean"].mean() < second.scores["mean"].mean()
    difference = compare(first, second)
    assert (difference.estimate.n, difference.estimate.value, difference.verdict) == (20, pytest.approx(0.4), "first")


@pytest.mark.parametrize(
    ("right_draws", "checks", "doubt", "verdict"),
    [("5" * 20, [], "", "first"), ("55" + "0" * 18, [], "", "unclear"), ("5" * 20, FAILURE, FAILED_CHECK, "in doubt")],
)
def test_only_a_clear_lead_under_a_sound_attack_wins(right_draws, checks, doubt, verdict):
    found = analysed(attack("pgd", right_draws, checks=checks), attack("pgd", "0" * 20, classifier="other"))
    first, second = found.headlines
    assert (first.doubt, compare(first, second).verdict) == (doubt, verdict)


def test_a_failed_check_reaches_the_same_tiles_behind_a_defence_and_no_other_budget():
    bare, behind = attack("pgd", "55", checks=FAILURE), attack("pgd", "55", "blur")
    found = analysed(bare, behind, attack("pgd", "55", levels=2), attack("adaptive-a", "55", "blur"))
    assert found.failed == {bare, behind}
    assert [case.doubt for case in found.headlines] == ["", FAILED_CHECK, FAILED_CHECK]


def test_a_failed_check_on_clean_tiles_reaches_all_of_that_pair():
    evaluation = analysed(attack("pgd", "55"), attack("adaptive-a", "55", "blur")).evaluation
    evaluation.trials[1].checks.extend(FAILURE)
    found = Analysis(evaluation)
    assert found.results().eval("failed_check == (defence == 'blur')").all()
    assert [case.doubt for case in found.headlines] == ["", FAILED_CHECK]


def test_an_attack_that_changed_no_tile_is_no_robust_accuracy():
    idle = attack("auto", "54", measures={"unchanged": np.ones(2, bool)})
    alone = analysed(idle)
    assert (alone.headlines, alone.curves, alone.why_no_headline("net")) == ([], [], "the attack changed no tile")
    rows = alone.results().query("attack == 'auto'")
    assert rows[["accuracy", "ci_low", "ci_high"]].isna().all(axis=None) and rows["failed_check"].all()
    (case,) = analysed(idle, attack("pgd", "5500", measures={"unchanged": np.arange(4) < 2})).headlines
    assert (case.n, case.doubt) == (4, "")


def test_naming_one_class_is_a_doubt_only_where_the_labels_have_several():
    assert analysed(attack("pgd", "55")).one_class == {}
    found = analysed(attack("pgd", "55"), tiles=TILES.assign(label=["right", "wrong"] * 20))
    assert (found.one_class["net", "none"], found.headlines[0].doubt) == ("right", ONE_CLASS)


def test_the_papers_protocol_compares_one_classifiers_defences_under_the_same_attacks():
    found = analysed(
        attack("pgd", "0000", shared=True, strong=False),
        attack("pgd", "5555", "blur", shared=True, strong=False),
        attack("bare-a", "00", "blur"),
        attack("pgd", "0000", classifier="other", shared=True),
    )
    (row,) = difference_rows([], found.paper)
    assert (row["first_defence"], row["second_defence"], row["n"], row["difference"]) == ("none", "blur", 4, -1)
    assert [case.doubt for case in found.paper] == [WEAK_ATTACKS, WEAK_ATTACKS, ""]


@pytest.mark.parametrize(
    ("at_eight", "passed"),
    [("0" * 20, True), ("5" + "0" * 19, True), ("5" * 10 + "0" * 10, False), ("555", None), ("5" * 6, False)],
)
def test_accuracy_must_not_clearly_rise_with_the_budget(at_eight, passed):
    sweep = [attack("pgd", at_eight, levels=8), attack("pgd", "0" * 20)]
    found = analysed(*sweep)
    assert [check.passed for check in found.checks] == [passed]
    assert found.failed == (set(sweep) if passed is False else set())


def test_with_one_budget_that_check_is_not_run():
    assert [check.passed for check in analysed(attack("pgd", "00")).checks] == [None]


@pytest.mark.parametrize(
    ("levels", "curve", "median"),
    [
        ([0, 0, 1, 3, 4, np.inf], {0: 4, 1: 3, 3: 2, 4: 1}, 3),
        ([0, 2, np.inf, np.inf], {0: 3, 2: 2, 4: 2}, np.inf),
        ([0, 0], {0: 0, 4: 0}, None),
    ],
)
def test_smallest_flips_give_the_whole_curve_and_a_median_of_the_tiles_that_were_right(levels, curve, median):
    flips = {"smallest_flip": np.float32(np.array(levels) / 255)}
    (found,) = analysed(attack("flip", "0" * len(levels), measures=flips)).curves
    assert [(round(255 * eps, 4), scores.sum()) for eps, scores in found.points.items()] == list(curve.items())
    assert found.median_flip == (median and pytest.approx(median / 255))


def test_sensitivity_and_specificity_count_the_positive_classes_as_one():
    about, tiles = replace(ABOUT, classes=[*"abc"]), TILES[:5].assign(label=[*"abbcc"])
    clean, first, second = (np.eye(3)[None, named] for named in ([1, 1, 2, 2, 2], [2, 0, 1, 2, 2], [0, 0, 1, 0, 2]))
    attacks = [replace(attack(name, "0"), probabilities=each) for name, each in (("x", first), ("y", second))]
    trials = [Trial(Condition("net"), clean), *attacks]
    found = analysed(about=about, tiles=tiles, trials=trials, positive=["a", "b"])
    table = found.results().query("rule == 'mean'")[["sensitivity", "specificity"]]
    assert table.to_numpy().tolist() == [[2 / 3, 1], [2 / 3, 1], [1, 0.5]]
    assert [rate.value for rate in found.headlines[0].rates().values()] == [2 / 3, 0.5]
    assert analysed().results()["sensitivity"].isna().all()


def test_identical_tiles_are_left_out_of_the_mean_psnr():
    trial = replace(attack("pgd", "555"), fidelity={"psnr": np.array([30, np.inf, 40]), "ssim": np.array([0, 1, 0.5])})
    assert fidelity_means(trial) == {"n": 3, "identical": 1, "psnr": 35, "ssim": 0.5}
