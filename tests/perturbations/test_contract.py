"""What every entry of PERTURBATIONS must do."""

import numpy as np
import pytest

from robustpath.attacks.named import attack_named
from robustpath.config.tables import PERTURBATIONS
from robustpath.evaluation.runner import Runner
from robustpath.perturbations import perturbation_of

BUDGETS = {"linf": 4 / 255, "l2": 0.3}


@pytest.fixture(params=PERTURBATIONS)
def name(request):
    return request.param


def test_it_names_itself_and_its_budget(name):
    small, large = (perturbation_of((name, factor * BUDGETS[name], True)) for factor in (1, 2))
    assert (small.name, small.eps) == (name, BUDGETS[name]) and str(small) != str(large)


def test_it_accepts_what_its_attacks_make_and_refuses_another_tile(name, job, phantom, small_classifier):
    perturbation, runner = perturbation_of((name, BUDGETS[name], True)), Runner(job, phantom.first(3))
    clean = phantom.tiles[:3]
    for method in perturbation.default_attacks:
        (trial,) = runner.attack("a", attack_named(method), perturbation, runner.target(small_classifier, "net"))
        assert trial.condition.norm == name and trial.changed.dtype == np.uint8
        perturbation.verify(clean, trial.changed)
    with pytest.raises(RuntimeError):
        perturbation.verify(clean, 255 - clean[:, ::-1])
