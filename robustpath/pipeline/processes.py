"""Starting a stage's processes under torchrun, and ending them with whatever started them."""

import os
import subprocess
import sys
import threading
import time

import psutil

from robustpath.config.run import Runtime

ONE_MACHINE = ("--nnodes=1", "--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1")
LOOPBACK = {"GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo"}


def launch(runtime: Runtime, module: str, entries: list[str]) -> int:
    from joblib import cpu_count  # unlike os.cpu_count, it heeds a scheduler's or a container's limit

    defaults = {"OMP_NUM_THREADS": str(max(1, cpu_count() // runtime.processes))}
    defaults |= {} if runtime.torchrun else LOOPBACK
    torchrun = [sys.executable, "-m", "torch.distributed.run", *(runtime.torchrun or ONE_MACHINE)]
    command = [*runtime.launcher, *torchrun, f"--nproc-per-node={runtime.processes}", "-m", f"stages.{module}"]
    return subprocess.run([*command, *entries], env=defaults | os.environ, check=False).returncode


def end_with_parent() -> None:
    """SIGKILL misses torchrun's workers. Left running, they would write over the next run's progress and outputs."""
    parent = os.getppid()

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.1)
        try:
            for child in psutil.Process().children(recursive=True):
                child.kill()
        finally:
            os._exit(1)

    threading.Thread(target=watch, daemon=True).start()
