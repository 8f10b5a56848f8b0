"""The device and precision of this process, and its place among the others."""

import os
from contextlib import AbstractContextManager
from dataclasses import dataclass
from datetime import timedelta
from functools import cached_property
from typing import Any, TypeVar

import torch

from robustpath.config.run import Runtime
from robustpath.errors import UserError

T = TypeVar("T")


@dataclass(frozen=True)
class Compute:
    device: torch.device
    bfloat16: bool = False
    rank: int = 0
    processes: int = 1

    @property
    def is_main(self) -> bool:
        return self.rank == 0

    @property
    def precision(self) -> str:
        return "bfloat16" if self.bfloat16 else "float32"

    @property
    def device_name(self) -> str:
        if self.device.type == "cuda":
            return torch.cuda.get_device_name(self.device)
        if self.device.type == "cpu":
            threads = torch.get_num_threads()
            return f"{torch.cpu.get_capabilities().get('cpu_name', 'CPU')}, {threads} thread{'s' * (threads > 1)}"
        return self.device.type

    def autocast(self) -> AbstractContextManager[Any]:
        # A weight cached under no_grad would lose its gradient for the rest of the block.
        return torch.autocast(self.device.type, torch.bfloat16, enabled=self.bfloat16, cache_enabled=False)

    @cached_property
    def accelerator(self) -> Any:
        """For several processes only: its state is shared by the whole process, and fixes the kind of device."""
        from accelerate import Accelerator, InitProcessGroupKwargs

        patience = InitProcessGroupKwargs(
            backend="nccl" if self.device.type == "cuda" else "gloo",
            timeout=timedelta(days=2),  # one rank may hold the slowest chunks of an attack
        )
        accelerator = Accelerator(cpu=self.device.type == "cpu", mixed_precision="no", kwargs_handlers=[patience])
        if accelerator.num_processes != self.processes:
            raise RuntimeError(f"torchrun started {self.processes} processes, but they did not find one another")
        return accelerator

    def from_all(self, value: T) -> list[T]:
        """Each process's own, the main one's first."""
        if self.processes == 1:
            return [value]
        from accelerate.utils import gather_object

        self.wait_for_all()
        return gather_object([value])

    def wait_for_all(self) -> None:
        if self.processes > 1:
            self.accelerator.wait_for_everyone()

    def finish(self) -> None:
        if self.processes > 1:
            self.wait_for_all()
            self.accelerator.end_training()


def choose_compute(runtime: Runtime) -> Compute:
    device = _choose_device(runtime)
    if device.type == "cuda":
        torch.cuda.set_device(device)
        torch.backends.cudnn.deterministic = True
        torch.backends.cudnn.allow_tf32 = False  # attacks are judged in true float32
    bfloat16 = _has_bfloat16(device) if runtime.precision == "auto" else runtime.precision == "bfloat16"
    return Compute(device, bfloat16, int(os.environ.get("RANK", 0)), int(os.environ.get("WORLD_SIZE", 1)))


def exact_kernels() -> AbstractContextManager[Any]:
    """What `choose_compute` sets for a whole process, for a block."""
    return torch.backends.cudnn.flags(enabled=True, deterministic=True, allow_tf32=False)


def compute_on(device: str | torch.device | None) -> Compute:
    """For one process outside the pipeline. None takes the best device that there is."""
    try:
        chosen = _choose_device(Runtime()) if device in (None, "auto") else torch.empty(0, device=device).device
    except (RuntimeError, AssertionError):
        raise UserError(f"device: this machine has no device '{device}'; name one that it has, such as cpu") from None
    return Compute(chosen, _has_bfloat16(chosen))


def _choose_device(runtime: Runtime) -> torch.device:
    present = {"cuda": torch.cuda.is_available(), "mps": torch.backends.mps.is_available(), "cpu": True}
    kind = next(name for name in present if present[name]) if runtime.device == "auto" else runtime.device
    if not present[kind]:
        raise UserError(f"params.yaml: runtime.device: this machine has no {kind} device; use one that has, or `auto`")
    if kind == "cpu":
        return torch.device(kind)
    count = torch.cuda.device_count() if kind == "cuda" else 1
    if runtime.processes > count:
        raise UserError(f"params.yaml: runtime.processes: this machine has {count} {kind} device(s); lower it")
    return torch.device(kind, int(os.environ.get("LOCAL_RANK", 0)))


def _has_bfloat16(device: torch.device) -> bool:
    """In hardware: emulated bfloat16 is slower than float32."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return device.type == "cpu" and bool(torch.cpu.get_capabilities().get("avx512_bf16"))
