"""The command itself: each finding as a line, as soon as it is known."""

import time
from collections.abc import Iterator

import numpy as np
import torch

from robustpath.config.loading import load_params
from robustpath.doctor.estimates import estimate_lines
from robustpath.doctor.exercises import EXERCISES, Exercise
from robustpath.doctor.machine import gpu_faults
from robustpath.errors import UserError, brief
from robustpath.pipeline.paths import PARAMS
from robustpath.runtime.compute import Compute, choose_compute, compute_on, exact_kernels

REFERENCE = Compute(torch.device("cpu"))


def examine(device: str | None) -> None:
    """Raises if anything is wrong. In a workspace, the device and the precision are by default those of params.yaml."""
    faults = [*gpu_faults()]
    print(*(f"FAULT  {fault}\n" for fault in faults), sep="", end="", flush=True)
    params = load_params(PARAMS) if PARAMS.exists() and PARAMS.with_name("dvc.yaml").exists() else None
    compute = choose_compute(params.runtime) if params and not device else compute_on(device)
    compared = "" if compute == REFERENCE else ", beside the CPU in float32"
    print(f"torch {torch.__version__} on {compute.device_name}, in {compute.precision}{compared}\n", flush=True)
    with exact_kernels():
        for name, exercise in EXERCISES.items():
            began, fault = time.monotonic(), fault_of(exercise, compute)
            print(
                f"FAULT  {name}: {fault}" if fault else f"ok     {name} ({time.monotonic() - began:.1f} s)", flush=True
            )
            faults += [fault] * bool(fault)
        lines: Iterator[str] = estimate_lines(params, compute) if params and not faults else iter(())
        for line in lines:
            print(line, flush=True)
    if faults:
        raise UserError(f"{len(faults)} fault(s), named above")
    print("\nNo fault was found.")


def fault_of(exercise: Exercise, compute: Compute) -> str:
    """Empty if there is none."""
    try:
        found = exercise.on(compute)
        expected = found if compute == REFERENCE else exercise.on(REFERENCE)
    except Exception as error:  # any error is a finding, and the other exercises still tell something
        return f"it stopped with {brief(error)}"
    advice = "; try runtime.precision: float32" * compute.bfloat16
    if not np.isfinite(found).all():
        return f"its numbers are not finite{advice}"
    if not (difference := exercise.difference(found, expected)) <= exercise.tolerance:
        return f"it differs from the CPU by {difference:.1%}, where {exercise.tolerance:.1%} is allowed{advice}"
    return ""
