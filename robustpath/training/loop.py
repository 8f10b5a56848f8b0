"""The one training loop: data-parallel, and resumable to the same weights as an unbroken run."""

import json
import math
import time
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import Any

import numpy as np
import torch
from safetensors import safe_open
from torch import Tensor, nn

from robustpath.config.purifier import Optimisation
from robustpath.errors import UserError
from robustpath.runtime.compute import Compute
from robustpath.runtime.job import Job
from robustpath.runtime.memory import fits
from robustpath.runtime.seeds import derive_seed, seed_globals
from robustpath.runtime.weights import save_weights

SPARE_BYTES = 2**29  # for fragmentation, and for the workspaces of kernels


class Objective(nn.Module):
    """Holds the models in training, and maps rows of the tile store to a loss."""

    def __init__(self) -> None:
        super().__init__()
        self.history: list[dict[str, float]] = []

    def forward(self, rows: np.ndarray, step: int) -> Tensor:
        raise NotImplementedError

    def validate(self) -> dict[str, float]:
        """Figures for the history, at the end of a round."""
        return {}

    def after_step(self, step: int) -> None:
        """Called once the weights have moved."""

    def save_memory(self) -> None:
        """From now on it recomputes activations, where it can."""

    def should_stop(self) -> bool:
        return False

    def changing_state(self) -> dict[str, Tensor]:
        """The tensors that training changes: what a checkpoint must hold. They are restored in place."""
        frozen = {name for name, weight in self.named_parameters(remove_duplicate=False) if not weight.requires_grad}
        return {name: tensor for name, tensor in self.state_dict().items() if name not in frozen}


@dataclass(frozen=True)
class Schedule:
    steps: int
    batch_size: int
    warmup_steps: int
    cosine: bool
    round_steps: int
    accumulate: int = 1
    clip: float = 1.0

    @classmethod
    def of(cls, config: Optimisation) -> "Schedule":
        rounds = 4
        cosine, round_steps = config.schedule == "cosine", math.ceil(config.steps / rounds)
        return cls(config.steps, config.batch_size, config.warmup_steps, cosine, round_steps, config.accumulate)

    def lr_factor(self, step: int) -> float:
        if step < self.warmup_steps:
            return (step + 1) / self.warmup_steps
        progress = (step - self.warmup_steps) / (self.steps - self.warmup_steps)
        return (1 + math.cos(math.pi * progress)) / 2 if self.cosine else 1.0


def train(
    job: Job, title: str, objective: Objective, optimizer: torch.optim.Optimizer, schedule: Schedule, rows: np.ndarray
) -> None:
    """Every step seeds itself from its number, so a checkpoint needs no random state."""
    compute = job.compute
    require_shareable(title, schedule.batch_size, compute.processes)
    peaks = [group["lr"] for group in optimizer.param_groups]
    weights = [weight for group in optimizer.param_groups for weight in group["params"]]
    parts = parts_that_fit(job, title, objective, schedule, rows)
    synchronised = compute.accelerator.prepare_model(objective) if compute.processes > 1 else objective
    checkpoint = _Checkpoint(job, objective, optimizer)
    start, losses = checkpoint.restore()
    with job.bar(title, schedule.steps, start) as bar:
        for step in range(start, schedule.steps):
            if objective.should_stop():
                break
            seed_globals(derive_seed(job.seed, "step", step, compute.rank))
            for group, peak in zip(optimizer.param_groups, peaks, strict=True):
                group["lr"] = peak * schedule.lr_factor(step)
            total = torch.zeros((), device=compute.device)
            for batch in _batches(rows, job.seed, schedule, step):
                for share in np.array_split(batch[compute.rank :: compute.processes], parts):
                    # Ranks' gradients are averaged, and their shares of a batch may be uneven.
                    loss = synchronised(share, step) * len(share) * compute.processes / len(batch) / schedule.accumulate
                    loss.backward()
                    total += loss.detach()
            losses.append((compute.accelerator.reduce(total, "mean") if compute.processes > 1 else total).item())
            norm = nn.utils.clip_grad_norm_(weights, schedule.clip) if schedule.clip else total
            if not math.isfinite(losses[-1] + norm.item()):
                raise UserError(f"{title} diverged at step {step + 1}; lower its lr, or use runtime.precision: float32")
            optimizer.step()
            optimizer.zero_grad()
            objective.after_step(step)
            if (step + 1) % schedule.round_steps == 0 or step + 1 == schedule.steps:
                _close_round(job, objective, step + 1, losses)
                bar.set_postfix(objective.history[-1], refresh=False)
                losses = []
            checkpoint.save_if_due(step + 1, losses)
            bar.update()


def parts_that_fit(job: Job, title: str, objective: Objective, schedule: Schedule, rows: np.ndarray) -> int:
    """Into how many parts each process cuts its share of a batch, found by trying on the device.

    It is settled before the first step, since processes that ran out at different times would wait for one another.
    """
    compute = job.compute
    if compute.device.type == "cpu":  # it gives no error to catch
        return 1
    largest, most = math.ceil(schedule.batch_size / compute.processes), schedule.batch_size // compute.processes
    for is_saving in (False, True):
        if is_saving:
            objective.save_memory()
        for parts in sorted({min(2**power, most) for power in range(most.bit_length() + 1)}):
            share = np.resize(rows, math.ceil(largest / parts))
            if fits(partial(try_step, objective, share, schedule.steps - 1, compute)):
                parts = max(compute.from_all(parts))
                if compute.is_main and (parts > 1 or is_saving):
                    saving = ", and activations are recomputed" * is_saving
                    print(f"{title}: to fit the device, each batch goes through in {parts} part(s){saving}.")
                return parts
    raise UserError(
        f"{title} does not fit in the device's memory, even one tile at a time; set `lora`, or a smaller model"
    )


def try_step(objective: Objective, rows: np.ndarray, step: int, compute: Compute) -> None:
    """Beside all that a real step holds: gradients, Adam's two moments, and the copy that processes exchange."""
    weights = [weight for weight in objective.parameters() if weight.requires_grad]
    buffers = [(buffer, buffer.clone()) for buffer in objective.buffers()]
    try:
        held = [torch.empty_like(weight) for weight in weights for _ in range(2 + (compute.processes > 1))]
        held.append(torch.empty(SPARE_BYTES, dtype=torch.uint8, device=compute.device))
        for weight in weights:
            weight.grad = torch.zeros_like(weight)
        objective(rows, step).backward()
    finally:
        objective.zero_grad()
        for buffer, before in buffers:
            buffer.copy_(before)


def require_shareable(name: str, batch_size: int, processes: int) -> None:
    if batch_size < processes:
        raise UserError(f"{name}: {processes} processes cannot share a batch of {batch_size}; raise its batch_size")


def _close_round(job: Job, objective: Objective, steps: int, losses: list[float]) -> None:
    seed_globals(derive_seed(job.seed, "validation"))
    figures = {"step": steps, "train_loss": float(np.mean(losses)), **objective.validate()}
    # Batch-norm statistics differ a little between ranks, and all must agree on when to stop.
    objective.history.append(job.compute.from_all(figures)[0])


def _batches(rows: np.ndarray, seed: int, schedule: Schedule, step: int) -> Iterator[np.ndarray]:
    """Full batches, cut from one shuffle of the rows after another."""
    for number in range(step * schedule.accumulate, (step + 1) * schedule.accumulate):
        epochs, places = np.divmod(number * schedule.batch_size + np.arange(schedule.batch_size), len(rows))
        yield rows[[_shuffle(len(rows), seed, epoch)[place] for epoch, place in zip(epochs, places, strict=True)]]


@lru_cache(maxsize=2)
def _shuffle(count: int, seed: int, epoch: int) -> np.ndarray:
    return np.random.default_rng(derive_seed(seed, "epoch", epoch)).permutation(count)


class _Checkpoint:
    def __init__(self, job: Job, objective: Objective, optimizer: torch.optim.Optimizer) -> None:
        self.job, self.objective, self.optimizer = job, objective, optimizer
        self.path = job.progress and job.progress / "checkpoint.safetensors"
        self.due = time.monotonic() + job.checkpoint_seconds

    def save_if_due(self, steps: int, losses: list[float]) -> None:
        began = time.monotonic()
        if not self.path or began < self.due or not self.job.compute.is_main:
            return
        tensors = self.objective.changing_state()
        for number, moments in self.optimizer.state_dict()["state"].items():
            tensors |= {f"optimizer/{number}/{name}": tensor for name, tensor in moments.items()}
        progress = {"steps": steps, "losses": losses, "history": self.objective.history}
        save_weights(tensors, self.path, {"progress": json.dumps(progress)})
        # Stable Diffusion's state is 10 GB: never spend more than a tenth of the time on writing it.
        self.due = time.monotonic() + max(self.job.checkpoint_seconds, 9 * (time.monotonic() - began))

    def restore(self) -> tuple[int, list[float]]:
        """The steps done, and the losses of the unfinished round."""
        if not (self.path and self.path.exists()):
            return 0, []
        weights = [weight for group in self.optimizer.param_groups for weight in group["params"]]
        state: dict[int, dict[str, Any]] = {}
        with safe_open(self.path, "pt") as stored:
            for name, tensor in self.objective.changing_state().items():
                tensor.copy_(stored.get_tensor(name))
            for key in stored.keys():  # noqa: SIM118 (not a dict)
                if key.startswith("optimizer/"):
                    _, number, name = key.split("/")
                    # The fused optimiser walks a weight and its moments in memory order, so layouts must match.
                    moment, weight = stored.get_tensor(key), weights[int(number)]
                    laid_out = moment.clone() if name == "step" else torch.empty_like(weight).copy_(moment)
                    state.setdefault(int(number), {})[name] = laid_out
            progress = json.loads(stored.metadata()["progress"])
        self.optimizer.load_state_dict({**self.optimizer.state_dict(), "state": state})
        self.objective.history = progress["history"]
        return progress["steps"], progress["losses"]
