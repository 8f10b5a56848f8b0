"""Real kills and real processes, against one unbroken run in one process."""

import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import time
from contextlib import suppress

import psutil
import pytest

from robustpath.pipeline.processes import LOOPBACK, ONE_MACHINE

SMALL = [
    "lab.changes=[]",
    "classifiers={net: {arch: dct_tiny, epochs: 12, batch_size: 16, ema: 0.9}}",
    "purifiers={}",
    "hardened={}",
    "adaptive={}",
    "defences={noise: {kind: noise}}",
    "attacks={pgd: {steps: 20, tiles: all}}",
    "certify.noisy={classifier: net, defence: noise, sigma: 0.25, eps: 1/255, draws: 100, attack_tiles: 0}",
    "evaluation.chunk=2",
    "evaluation.triage=false",
    "runtime.checkpoint_seconds=0",
]
TABLES = ["results.csv", "fidelity.csv", "predictions.csv", "metrics.json"]


def small(workspace_at, folder):
    workspace = workspace_at(folder, *SMALL)
    workspace.env["OMP_NUM_THREADS"] = "1"  # a sum's last bit can depend on the number of threads
    return workspace


@pytest.fixture(scope="module")
def unbroken(workspace_at, tmp_path_factory):
    workspace = small(workspace_at, tmp_path_factory.mktemp("unbroken"))
    workspace.repro()
    return workspace


def is_alive(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() != psutil.STATUS_ZOMBIE


def kill_once_it_has_saved(workspace, pattern):
    """Returns the file of progress that the run had written."""
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(
        ["dvc", "repro"], cwd=workspace.folder, env=workspace.env, start_new_session=True, **quiet
    ) as run:
        while not (saved := list((workspace / "data/progress").glob(pattern))):
            assert run.poll() is None, "it finished before it could be killed"
            time.sleep(0.01)
        started = psutil.Process(run.pid).children(recursive=True)
        os.killpg(run.pid, signal.SIGKILL)
    while any(map(is_alive, started)):
        time.sleep(0.01)
    return saved[0]


def timing(workspace, stage):
    return json.loads((workspace / f"data/timings/{stage}.json").read_text())


def test_killed_training_and_a_killed_attack_end_as_an_unbroken_run_does(unbroken, workspace_at, tmp_path):
    broken = small(workspace_at, tmp_path)
    kill_once_it_has_saved(broken, "classifier@net/*/checkpoint.safetensors")
    assert not (broken / "data/models/classifiers/net").exists()
    kill_once_it_has_saved(broken, "attack@net-pgd/*/*/2-4.npz")
    assert not (broken / "data/attacked/net/pgd").exists()
    broken.repro()
    assert timing(broken, "classifier@net")["resumed"] and timing(broken, "attack@net-pgd")["resumed"]
    for folder in ("data/models", "data/attacked", "data/purified"):
        assert broken.contents(folder) == unbroken.contents(folder)
    for table in TABLES:
        assert (broken / "reports" / table).read_bytes() == (unbroken / "reports" / table).read_bytes()

    broken.set("attacks.pgd.eps=8/255")
    stale = kill_once_it_has_saved(broken, "attack@net-pgd/*/*/2-4.npz")
    broken.set("attacks.pgd.steps=1")
    broken.repro("attack@net-pgd")
    assert not timing(broken, "attack@net-pgd")["resumed"] and not stale.exists()


def copy_of(workspace, workspace_at, folder):
    shutil.copytree(workspace.folder, folder, symlinks=True)
    return small(workspace_at, folder)


def test_two_processes_give_the_same_tiles_and_make_nothing_stale(unbroken, workspace_at, tmp_path):
    shared = copy_of(unbroken, workspace_at, tmp_path / "copy")
    shared.set("runtime.processes=2", "evaluation.chunk=3")
    assert shared.repro() == set()
    shared.set("evaluation.chunk=2")
    shared.repro("--force", "--single-item", "attack@net-pgd", "purify-defence@noise", "certify@noisy")
    assert timing(shared, "attack@net-pgd")["processes"] == timing(shared, "purify@noise")["processes"] == 2
    for folder in ("data/attacked", "data/purified", "data/certified"):
        assert shared.contents(folder) == unbroken.contents(folder)


def test_torchruns_workers_end_with_the_run_that_was_killed(unbroken, workspace_at, tmp_path):
    shared = copy_of(unbroken, workspace_at, tmp_path / "copy")
    shared.set("runtime.processes=2", "attacks.pgd.steps=60")
    first = kill_once_it_has_saved(shared, "attack@net-pgd/*/*/0-2.npz")
    assert len(list(first.parent.glob("*.npz"))) < shared.results().n.max() // 2  # left alive, they do every chunk


def test_work_outlasts_its_stage_until_dvc_has_recorded_it(unbroken, workspace_at, tmp_path):
    """Running the stage without DVC stands for a kill, or a full disk, while DVC stores the outputs."""
    copy = copy_of(unbroken, workspace_at, tmp_path / "copy")
    copy.set("attacks.pgd.steps=2")
    copy.repro("plan")
    copy.run(sys.executable, "-m", "stages.attack", "net", "pgd")
    assert not timing(copy, "attack@net-pgd")["resumed"]
    copy.repro("attack@net-pgd")
    assert timing(copy, "attack@net-pgd")["resumed"]

    with (copy / "stages/attack.py").open("a") as code:
        code.write("EDITED = True\n")
    assert "the code has changed" in copy.run(sys.executable, "-m", "stages.attack", "net", "pgd", fails=True)


def test_data_parallel_training_keeps_the_ranks_equal_and_matches_one_process(tmp_path):
    (tmp_path / "train.py").write_text("""
import sys
from pathlib import Path
import numpy as np, torch
from robustpath.config.run import Runtime
from robustpath.runtime.compute import choose_compute
from robustpath.runtime.job import Job
from robustpath.training.loop import Objective, Schedule, train

class Regression(Objective):
    def __init__(self):
        super().__init__()
        self.line, self.points = torch.nn.Linear(3, 1), torch.rand(20, 4)
    def forward(self, rows, step):
        return (self.line(self.points[rows, :3])[:, 0] - self.points[rows, 3]).square().mean()

compute = choose_compute(Runtime(device="cpu"))
torch.manual_seed(0)
objective = Regression()
schedule = Schedule(steps=9, batch_size=5, warmup_steps=0, cosine=False, round_steps=3, accumulate=2)
optimizer = torch.optim.SGD(objective.parameters(), 0.1)
train(Job(compute, 0, Path("progress")), "", objective, optimizer, schedule, np.arange(20))
Path(f"{compute.rank}-of-{compute.processes}").write_text(str(objective.line.weight.flatten().tolist()))
compute.finish()
""")
    for launcher in ([], ["-m", "torch.distributed.run", *ONE_MACHINE, "--nproc-per-node=2"]):
        subprocess.run([sys.executable, *launcher, "train.py"], cwd=tmp_path, env=os.environ | LOOPBACK, check=True)
    alone, first, second = (json.loads((tmp_path / name).read_text()) for name in ("0-of-1", "0-of-2", "1-of-2"))
    assert first == second == pytest.approx(alone, abs=1e-6)


@pytest.mark.slow
def test_every_stage_runs_on_two_machines_that_a_launcher_starts(workspace_at, tmp_path):
    """Both machines are this one, on the loopback address."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    rendezvous = f"--rdzv-backend=c10d, '--rdzv-endpoint=127.0.0.1:{port}', --local-addr=127.0.0.1"
    workspace = workspace_at(
        tmp_path,
        "~classifiers.wasa",
        "~classifiers.dct",
        "distill.train_autoencoder=true",
        "defences={}",
        f"runtime.torchrun=[--nnodes=2, {rendezvous}]",
        """runtime.launcher=[sh, -c, '"$@" & "$@" && wait $!', launcher]""",
    )
    workspace.env |= LOOPBACK | {"OMP_NUM_THREADS": "1"}
    workspace.repro()
    stages = ["classifier@resnet50", "autoencoder", "teacher", "distill@sawr", "harden@joint", "adaptive@sawr"]
    assert [timing(workspace, stage)["processes"] for stage in stages] == [2] * 6
    assert set(workspace.results().threat) == {"none", "classifier", "adaptive"}
