import os

import pytest
import torch

from robustpath.attacks.base import Attacked
from robustpath.attacks.pgd import PGD
from robustpath.classifiers.storage import save_classifier
from robustpath.cli import main
from robustpath.config.editing import customised
from robustpath.config.loading import parse_params, read_yaml
from robustpath.config.presets import preset_text
from robustpath.doctor import examining
from robustpath.doctor.examining import REFERENCE, fault_of
from robustpath.doctor.exercises import EXERCISES, Exercise
from robustpath.doctor.machine import gpu_faults
from robustpath.doctor.meters import TensorMemory, training_cost
from robustpath.doctor.timing import Timer
from robustpath.pipeline.sizes import expected_sizes
from robustpath.runtime.compute import Compute

OTHER = Compute(torch.device("cpu"), bfloat16=True)


@pytest.fixture
def driver(tmp_path, monkeypatch):
    """Puts an `nvidia-smi` on the path that lists one card, which torch does not see."""

    def install(version):
        (tmp_path / "nvidia-smi").write_text(f"#!/bin/sh\necho 'NVIDIA A100, {version}'\n")
        (tmp_path / "nvidia-smi").chmod(0o755)

    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}/nonexistent")
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr(torch.version, "cuda", "13.0")
    monkeypatch.chdir(tmp_path)
    return install


def test_a_gpu_that_torch_cannot_use_is_named_with_the_cause(driver, monkeypatch, capsys):
    assert not [*gpu_faults()]
    driver("535.104.05")
    monkeypatch.setattr(examining, "EXERCISES", {})
    with pytest.raises(SystemExit, match="1 fault"):
        main(["doctor"])
    assert "NVIDIA A100" in (said := capsys.readouterr().out) and "535.104.05, and CUDA 13.0 needs 580" in said
    driver("590.1")
    assert "container" in next(gpu_faults())
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    assert "CUDA_VISIBLE_DEVICES" in next(gpu_faults())
    monkeypatch.setattr(torch.version, "cuda", None)
    assert "without CUDA" in next(gpu_faults())


def test_a_card_older_than_the_build_is_named(driver, monkeypatch):
    answers = {"is_available": True, "device_count": 1, "get_arch_list": ["sm_75", "sm_90a", "compute_120"]}
    for name, answer in (answers | {"get_device_name": "V100", "get_device_capability": (7, 0)}).items():
        monkeypatch.setattr(torch.cuda, name, lambda *_, answer=answer: answer)
    assert "V100 has compute capability 7.0, and this torch needs 7.5" in next(gpu_faults())
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda _: (8, 9))
    assert not [*gpu_faults()]


@pytest.mark.parametrize(
    ("run", "fault"),
    [
        (lambda job: [1, 1 + job.compute.bfloat16], "differs from the CPU by 70.7%"),
        (lambda job: [float("nan") if job.compute.bfloat16 else 1], "not finite; try runtime.precision: float32"),
        (lambda job: 1 / 0, "ZeroDivisionError"),
    ],
)
def test_each_kind_of_fault_is_named(run, fault):
    assert fault in fault_of(Exercise(run, 0.1), OTHER)


def test_an_attack_that_does_nothing_on_the_device_is_caught(monkeypatch):
    exercise, real = EXERCISES["attacks on a finding"], PGD.__call__
    assert fault_of(exercise, OTHER) == ""

    def idle(attack, target, tiles, *rest):
        return Attacked(tiles) if target.compute.bfloat16 else real(attack, target, tiles, *rest)

    monkeypatch.setattr(PGD, "__call__", idle)
    assert "differs from the CPU" in fault_of(exercise, OTHER)


def test_the_memory_of_tensors_counts_each_storage_while_it_lives():
    with TensorMemory() as memory:
        first = torch.zeros(1000)
        second = first.view(10, 100) + 1
        del first, second
        last = torch.zeros(500)
    assert (memory.peak, memory.held) == (8000, last.nbytes)


def test_a_training_is_timed_from_its_first_steps(monkeypatch):
    now, steps = [0.0], []
    monkeypatch.setattr("time.perf_counter", lambda: now[0])

    def train(job):
        with job.bar("training", 1000) as bar:
            for step in range(1000):
                now[0] += 5 if step == 0 else 0.01
                steps.append(step)
                bar.update()

    assert training_cost(train, REFERENCE).seconds == pytest.approx(5 + 9.99) and len(steps) < 20


def test_the_stand_in_tiles_take_the_class_names_that_the_users_model_brings(small_classifier, tmp_path):
    save_classifier(small_classifier, tmp_path)
    changes = ["data={source: phantom, size: 16}", f"classifiers.mine={{checkpoint: {tmp_path}}}"]
    params = parse_params(read_yaml(customised(preset_text("own-model"), changes), ""))
    forward, gradient = Timer(params, expected_sizes(params.data), REFERENCE).passes("mine", "jpeg")
    assert forward.seconds > 0 and gradient.memory > forward.memory
