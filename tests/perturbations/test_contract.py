"""What every entry of PERTURBATIONS must do."""

from pkgutil import resolve_name

import numpy as np
import pytest

from robustpath.attacks.named import attack_named
from robustpath.config.tables import NORMS, PERTURBATIONS
from robustpath.evaluation.runner import Runner
from robustpath.perturbations import perturbation_of

BUDGETS = {"linf": 4 / 255, "l2": 0.3, "stain": 0.2}
ARGUMENTS = {name: (eps,) for name, eps in BUDGETS.items()} | {"other_slide": (), "corruption": ("bubble",)}


def example(name):
    return resolve_name(PERTURBATIONS[name])(*ARGUMENTS[name])


@pytest.mark.parametrize("name", NORMS)
def test_a_norm_names_itself_and_its_budget(name):
    small, large = (perturbation_of((name, factor * BUDGETS[name], True)) for factor in (1, 2))
    assert (small.name, small.eps) == (name, BUDGETS[name]) and str(small) != str(large)


@pytest.mark.parametrize("name", [name for name in PERTURBATIONS if example(name).default_attacks])
def test_it_accepts_what_its_attacks_make_and_refuses_another_tile(name, job, phantom, small_classifier):
    perturbation, runner = example(name), Runner(job, phantom.first(3))
    clean = phantom.tiles[:3]
    for method in perturbation.default_attacks:
        (trial,) = runner.attack("a", attack_named(method), perturbation, runner.target(small_classifier, "net"))
        assert trial.condition.norm == name and trial.changed.dtype == np.uint8
        perturbation.verify(clean, trial.changed)
    with pytest.raises(RuntimeError):
        perturbation.verify(clean, 255 - clean[:, ::-1])


@pytest.mark.parametrize("name", [name for name in PERTURBATIONS if name not in NORMS])
def test_a_lab_change_gives_each_tile_the_same_versions_however_the_work_is_cut(name, job, phantom, small_classifier):
    changes, runners = example(name).singles(phantom), (Runner(job, phantom.first(5), chunk=size) for size in (2, 5))
    cut, whole = (runner.apply(changes, [runner.target(small_classifier, "net")]) for runner in runners)
    assert len({(trial.condition, trial.attack.budget) for trial in whole}) == len(changes) > 0
    for first, second in zip(cut, whole, strict=True):
        np.testing.assert_allclose(first.probabilities, second.probabilities, atol=1e-5)
        assert len(first.changed) == len(first.probabilities) and not first.measures["unchanged"].any()
