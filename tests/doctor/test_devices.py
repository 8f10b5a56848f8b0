"""Every kind of stage on a pretended device, and with `make test-device` on a real one."""

import numpy as np
import pytest
import torch

from robustpath.attacks.named import attack_named
from robustpath.doctor.examining import REFERENCE, fault_of
from robustpath.doctor.exercises import EXERCISES
from robustpath.errors import UserError
from robustpath.evaluation.finding import Finding
from robustpath.evaluation.runner import Runner
from robustpath.perturbations import Linf
from robustpath.runtime.compute import Compute, compute_on, exact_kernels
from robustpath.runtime.job import Job
from robustpath.training.loop import Objective, Schedule, train
from tests.doctor.pretend import DEVICE, pretending

PRETENDED = Compute(DEVICE)


@pytest.mark.parametrize("name", EXERCISES)
def test_no_tensor_or_generator_is_on_the_wrong_device(name):
    exercise, expected = EXERCISES[name], EXERCISES[name].on(REFERENCE)
    with pretending():
        found = exercise.on(PRETENDED)
    assert exercise.difference(found, expected) <= exercise.tolerance


@pytest.mark.device
@pytest.mark.parametrize("name", EXERCISES)
def test_the_real_device_agrees_with_the_cpu(name):
    compute = compute_on(None)
    assert compute.device.type != "cpu", "torch finds no GPU; `robustpath doctor` says why"
    with exact_kernels():
        assert fault_of(EXERCISES[name], compute) == ""


@pytest.mark.parametrize(
    "fault",
    [
        lambda there: there + torch.ones(3),
        lambda there: torch.ones(3)[there.long()],
        lambda there: torch.stack([there.sum(), torch.tensor(1.0)]),
        lambda there: torch.nn.Linear(3, 1)(there * 2),
        lambda there: torch.rand(3, device=there.device, generator=torch.Generator()),
        lambda there: torch.rand(3, generator=torch.Generator(there.device)),
        lambda there: np.asarray(there),
    ],
)
def test_the_pretended_device_refuses_what_a_gpu_does(fault):
    with pretending():
        there = torch.ones(3).to(DEVICE)
        assert there[torch.tensor([0])].mul(torch.tensor(2.0)).cpu().numpy() == [2]
        with pytest.raises((RuntimeError, TypeError), match="device"):
            fault(there)


@pytest.mark.parametrize("method", ["PGD", "Triage", "BIM"])
def test_an_attack_that_runs_out_of_memory_goes_on_with_the_same_result(method, phantom, small_classifier):
    found = []
    for most_rows in (64, 3):
        with pretending(most_rows) as device:
            runner = Runner(Job(PRETENDED, 0), phantom.first(12))
            target = runner.target(small_classifier, "model")
            found += runner.attack("", attack_named(method), Linf(4 / 255), target)
    assert 0 < device.refusals < 8 and len(found[1]) == 12
    np.testing.assert_allclose(found[1].probabilities, found[0].probabilities, atol=1e-3)


def test_a_purifier_that_runs_out_of_memory_goes_on_with_the_same_result():
    for name in ("defences", "purifying images"):
        with pretending(2) as device:
            found = EXERCISES[name].on(PRETENDED)
        assert device.refusals and EXERCISES[name].difference(found, EXERCISES[name].on(REFERENCE)) < 1e-3


class Fitting(Objective):
    """Its loss is a mean over the rows, so any way to cut a batch gives the same gradient."""

    def __init__(self, on_saving=lambda: None):
        super().__init__()
        torch.manual_seed(0)
        self.conv, self.save_memory = torch.nn.Conv2d(1, 1, 1), on_saving
        self.register_buffer("seen", torch.zeros(()))

    def forward(self, rows, step):
        self.seen += len(rows)
        return self.conv(torch.tensor(rows, device=DEVICE).float().view(-1, 1, 1, 1)).square().mean()


def fitted(objective):
    objective.to(DEVICE)
    optimizer = torch.optim.SGD(objective.parameters(), 0.01, foreach=False)
    train(Job(PRETENDED, 0), "fitting", objective, optimizer, Schedule(3, 10, 0, False, 3, clip=0), np.arange(10))
    return objective.conv.weight.item(), objective.seen.item()


def test_training_cuts_its_batches_to_fit_and_learns_the_same(capsys):
    with pretending():
        whole = fitted(Fitting())
    with pretending(3):
        assert fitted(Fitting()) == pytest.approx(whole) and whole[1] == 30
    assert "4 part(s)." in capsys.readouterr().out
    with pretending(0) as device:
        with pytest.raises(UserError, match="even one tile at a time"):
            fitted(Fitting())
        assert fitted(Fitting(lambda: setattr(device, "most_rows", 5))) == pytest.approx(whole)
    assert "2 part(s), and activations are recomputed" in capsys.readouterr().out


def test_one_process_trains_without_accelerate_whose_state_would_tie_it_to_one_device(monkeypatch):
    monkeypatch.setattr("accelerate.Accelerator", None)
    assert fault_of(EXERCISES["robust training"], Compute(torch.device("cpu"), bfloat16=True)) == ""


def test_a_threshold_is_chosen_in_batches_that_fit(phantom, small_classifier):
    classes, found = phantom.about.classes, []
    for most_rows in (64, 3):
        with pretending(most_rows):
            target = Runner(Job(PRETENDED, 0), phantom).target(small_classifier, "model")
            found.append(Finding.among(classes, classes[:1], phantom.split("val")).threshold_for(target, 0))
    assert found[0] == pytest.approx(found[1])
