"""The headline, its paired differences and the budget check, on records small enough to score by eye."""

import numpy as np
import pandas as pd
import pytest

from robustpath.analysis.accuracy import Outcomes
from robustpath.analysis.curves import budget_curves, check_curves
from robustpath.analysis.differences import compare, difference_rows
from robustpath.analysis.headline import FAILED_CHECK, WEAK_ATTACKS, headlines, main_budget, paper_protocol, ranked
from robustpath.config.loading import parse_params
from robustpath.errors import UserError
from robustpath.evaluation.records import BudgetKey, Condition, prediction_records

DRAWS = 5
TILES = pd.DataFrame({"id": [f"t{row}" for row in range(40)], "group": "", "label": "right"})
PARAMS = parse_params(
    {
        **{key: {} for key in ("data", "backbone", "autoencoder", "teacher", "distill", "evaluation")},
        "seed": 0,
        "classifiers": {"net": {"arch": "resnet50"}, "other": {"arch": "resnet50"}},
        "purifiers": {},
        "hardened": {},
        "defences": {"blur": {"kind": "blur"}},
        "attacks": {
            "pgd": {},
            "auto": {"method": "AutoAttack"},
            "fgsm": {"method": "FGSM"},
            "short": {"steps": 2},
            "timid": {"step": 1e-4},
        },
        "adaptive": {"a": {"classifier": "net", "defence": "blur"}},
    }
)


def attack(name, defence="none", eps=4 / 255, classifier="net"):
    return Condition(
        classifier, defence, name, "adaptive" if name.startswith("adaptive") else "classifier", "linf", eps
    )


def records(condition, right_draws, targeted=False):
    """`right_draws` has a digit for each tile."""
    counts = np.array([int(digit) for digit in right_draws])
    probabilities = np.eye(2)[(np.arange(DRAWS)[:, None] >= counts).astype(int)]
    targets = np.ones(len(counts), int) if targeted else None
    return prediction_records(TILES[: len(counts)], condition, probabilities, ["right", "wrong"], targets)


def outcomes(*parts):
    pairs = [("net", "none"), ("net", "blur"), ("other", "none")]
    return Outcomes(pd.concat([*(records(Condition(*pair), "54" * 20) for pair in pairs), *parts]), TILES)


def test_each_shared_tile_counts_under_the_attack_that_hurts_it_most():
    found = outcomes(
        records(attack("pgd", "blur"), "525555"),
        records(attack("adaptive-a", "blur"), "5530"),
        records(attack("auto", "blur"), "000000", targeted=True),
        records(attack("pgd", "blur", eps=8 / 255), "000000"),
    )
    (case,) = headlines(found, PARAMS, set())
    assert {rule: scores.tolist() for rule, scores in case.scores.items()} == {
        "mean": [1, 0.4, 0.6, 0],
        "vote": [1, 0, 1, 0],
        "worst": [1, 0, 0, 0],
    }
    assert case.classifier_only_scores.tolist() == [1, 0.4, 1, 1]
    assert case.clean_scores("worst").tolist() == [1, 0, 1, 0]
    assert (case.limited_by, case.lower_on_more_tiles, case.doubt) == (["adaptive-a"], None, "")


def test_a_defence_needs_an_adaptive_attack_at_that_very_budget():
    found = outcomes(
        records(attack("pgd"), "00"),
        records(attack("pgd", eps=0.0), "54"),
        records(attack("pgd", "blur"), "55"),
        records(attack("adaptive-a", "blur", eps=1 / 255), "55"),
    )
    cases = headlines(found, PARAMS, set())
    assert [(case.defence, str(case.budget)) for case in cases] == [("none", "L-inf 4/255"), ("blur", "L-inf 1/255")]
    assert main_budget(cases) == BudgetKey("linf", 1 / 255)
    assert list(difference_rows(found, cases, [])) == []


def test_a_budget_typed_as_a_decimal_is_the_same_budget():
    found = outcomes(records(attack("pgd"), "55"), records(attack("auto", eps=0.015686), "00"))
    assert [case.scores["mean"].mean() for case in headlines(found, PARAMS, set())] == [0]


def test_it_tells_when_a_small_attack_leaves_only_easy_tiles():
    found = outcomes(records(attack("pgd"), "55000000"), records(attack("auto"), "55"))
    (case,) = headlines(found, PARAMS, set())
    assert (case.scores["mean"].mean(), case.lower_on_more_tiles.condition.attack) == (1, "pgd")


def test_ranks_and_differences_use_the_shared_tiles():
    found = outcomes(
        records(attack("pgd", classifier="other"), "5" * 20 + "0" * 20), records(attack("adaptive-a", "blur"), "3" * 20)
    )
    first, second = ranked(headlines(found, PARAMS, set()))
    assert first.scores["mean"].mean() < second.scores["mean"].mean()
    difference = compare(found, first, second)
    assert (difference.estimate.n, difference.estimate.value, difference.verdict) == (20, pytest.approx(0.4), "first")


@pytest.mark.parametrize(
    ("name", "right_draws", "fails", "doubt", "verdict"),
    [
        ("pgd", "5" * 20, False, "", "first"),
        ("pgd", "55" + "0" * 18, False, "", "unclear"),
        ("pgd", "5" * 20, True, FAILED_CHECK, "in doubt"),
        ("fgsm", "5" * 20, False, WEAK_ATTACKS, "in doubt"),
        ("timid", "5" * 20, False, WEAK_ATTACKS, "in doubt"),
        ("short", "5" * 20, False, WEAK_ATTACKS, "in doubt"),
    ],
)
def test_only_a_clear_lead_under_a_sound_attack_wins(name, right_draws, fails, doubt, verdict):
    found = outcomes(records(attack(name), right_draws), records(attack("pgd", classifier="other"), "0" * 20))
    first, second = headlines(found, PARAMS, {attack(name)} if fails else set())
    assert (first.doubt, compare(found, first, second).verdict) == (doubt, verdict)


def test_the_papers_protocol_compares_one_classifiers_defences_under_the_same_attacks():
    found = outcomes(
        records(attack("pgd"), "0000"),
        records(attack("pgd", "blur"), "5555"),
        records(attack("bare-a", "blur"), "00"),
        records(attack("pgd", classifier="other"), "0000"),
    )
    (row,) = difference_rows(found, [], paper_protocol(found, PARAMS, set()))
    assert (row["first_defence"], row["second_defence"], row["n"], row["difference"]) == ("none", "blur", 4, -1)


@pytest.mark.parametrize(
    ("at_eight", "passed"), [("0" * 20, True), ("5" + "0" * 19, True), ("5" * 10 + "0" * 10, False)]
)
def test_accuracy_must_not_clearly_rise_with_the_budget(at_eight, passed):
    found = outcomes(records(attack("pgd", eps=8 / 255), at_eight), records(attack("pgd"), "0" * 20))
    (check,), failed = check_curves(budget_curves(found))
    assert check.passed is passed
    assert failed == (set() if passed else {attack("pgd"), attack("pgd", eps=8 / 255)})


def test_with_one_budget_that_check_is_not_run():
    (check,), _ = check_curves(budget_curves(outcomes(records(attack("pgd"), "00"))))
    assert check.passed is None


def test_records_of_other_tiles_are_refused():
    with pytest.raises(UserError, match="not of the tiles"):
        outcomes(records(attack("pgd"), "005")[1:])
