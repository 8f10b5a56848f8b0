"""The table of each stage's time, memory and disk."""

import subprocess
import sys
import time
from collections.abc import Iterator
from functools import cache

from robustpath.config.params import Params
from robustpath.doctor.meters import Cost
from robustpath.doctor.timing import Timer
from robustpath.pipeline.disk import disk_by_stage, free_bytes, peak
from robustpath.pipeline.plans import plans
from robustpath.pipeline.preflight import large_weights
from robustpath.pipeline.sizes import expected_sizes, published_sizes
from robustpath.pipeline.workload import workload
from robustpath.report.wording import duration
from robustpath.runtime.compute import Compute

TORCH, DIFFUSERS = "timm, robustpath.pipeline.evaluating", "robustpath.training.distillation"
WITHOUT_TORCH = {"fetch": "robustpath.data.writing", "report": "stages.report, sklearn.metrics"}
ALLOCATOR_SLACK = 1.5  # freed memory that is not yet reused, and kernels' own buffers
REPORT_SECONDS, ROW_SECONDS, DVC_SECONDS = 3, 5e-6, 0.3


def estimate_lines(params: Params, compute: Compute) -> Iterator[str]:
    sizes = expected_sizes(params.data) or published_sizes(params.data)
    timer, works = Timer(params, sizes, compute), workload(params, sizes)
    yield f"\nEstimating, for {sum(sizes[:3]):,} tiles..."
    costs = {"fetch": timer.fetching(), **dict(timer.training())}
    costs |= {stage: timer.evaluating(work) for stage, (_, work) in works.items()}
    rows = sum(each.tiles * each.trials for _, work in works.values() for each in work)
    costs["report"] = Cost(REPORT_SECONDS + ROW_SECONDS * rows, 0)
    disks, total = disk_by_stage(params, sizes, timer.weights | large_weights(params)), 0.0
    memory_title = "Memory" if compute.device.type == "cpu" else "GPU memory"
    width = max(map(len, planned := plans(params))) + 2
    yield f"{'Stage':{width}}{'Time':>10}{memory_title:>12}{'Disk':>10}"
    for stage in (name for name, plan in planned.items() if plan.settings and name != "repeats"):
        cost, defences = costs.get(stage, Cost(0, 0)), {each.defence for each in works.get(stage, ("", []))[1]}
        start = _start_up(_imports(params, stage, defences))
        total += (seconds := DVC_SECONDS + start.seconds + cost.seconds)
        memory = start.memory + ALLOCATOR_SLACK * cost.memory if compute.device.type == "cpu" else cost.memory
        kept = disks[stage].kept if stage in disks else 0
        yield f"{stage:{width}}{duration(seconds):>10}{_size(memory):>12}{_size(kept):>10}"
    runs, free = 1 + len(params.repeats), free_bytes()
    whole = f"{duration(total * runs):>10}{'':12}{_size(peak(params, disks)):>10}"
    yield f"{'All' + f', {runs} runs' * (runs > 1):{width}}{whole} at its peak; {_size(free)} is free"
    yield "Downloads are left out. An attack's time depends on how many tiles resist, which is a guess here."


def _imports(params: Params, stage: str, defences: set[str]) -> str:
    kind, _, name = stage.partition("@")
    built_on_teacher = {*params.purifiers, *params.hardened}
    built_on_teacher |= {name for name, entry in params.defences.items() if entry.needs_teacher or entry.path}
    if kind in ("autoencoder", "teacher", "distill", "harden") or built_on_teacher & (defences | {name}):
        return DIFFUSERS
    return WITHOUT_TORCH.get(kind, TORCH)


@cache
def _start_up(modules: str) -> Cost:
    """Of a new process that imports them, as each stage is."""
    code = f"import stages, psutil, {modules}; print(psutil.Process().memory_info().rss)"
    began, memory = time.perf_counter(), int(subprocess.check_output([sys.executable, "-c", code]))
    return Cost(time.perf_counter() - began, memory)


def _size(count: float) -> str:
    return f"{count / 1e9:,.1f} GB" if count >= 1e9 else f"{count / 1e6:,.{int(count < 1e7)}f} MB"
