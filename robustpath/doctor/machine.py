"""Faults of the installation that show before any work: above all, a GPU that torch cannot use."""

import os
import re
import shutil
import subprocess
from collections.abc import Iterator
from contextlib import suppress

import torch

OLDEST_DRIVER = {"11": 450, "12": 525, "13": 580}  # by CUDA's major version
REINSTALL = "install the torch that fits it, as pytorch.org/get-started shows"


def gpu_faults() -> Iterator[str]:
    """Each is a sentence with the cause and the fix."""
    if torch.cuda.is_available():
        yield from _unsupported_cards()
    elif cards := _nvidia_cards():
        name, driver = cards[0]
        yield f"torch cannot use the {name}, so everything runs on the CPU: {_why_unusable(driver)}."


def _nvidia_cards() -> list[list[str]]:
    """The name and the driver's version of each, as the driver itself lists them."""
    with suppress(OSError, subprocess.SubprocessError):
        query = [shutil.which("nvidia-smi") or "", "--query-gpu=name,driver_version", "--format=csv,noheader"]
        listed = subprocess.run(query, capture_output=True, text=True, timeout=30, check=True).stdout
        return [line.rsplit(", ", 1) for line in listed.splitlines() if ", " in line]
    return []


def _why_unusable(driver: str) -> str:
    if not (cuda := torch.version.cuda):
        return f"this torch was built without CUDA; {REINSTALL}"
    if os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1"):
        return "CUDA_VISIBLE_DEVICES hides it; unset that"
    if int(driver.partition(".")[0]) < (oldest := OLDEST_DRIVER.get(cuda.partition(".")[0], 0)):
        return f"its driver is {driver}, and CUDA {cuda} needs {oldest} or later; update the driver, or {REINSTALL}"
    return "the driver is recent enough, so check that this container or job was given the GPU"


def _unsupported_cards() -> Iterator[str]:
    oldest = min(
        (int(found[0]) for arch in torch.cuda.get_arch_list() if (found := re.search(r"\d+", arch))), default=0
    )
    for number in range(torch.cuda.device_count() if torch.version.cuda else 0):
        major, minor = torch.cuda.get_device_capability(number)
        if 10 * major + minor < oldest:
            name = torch.cuda.get_device_name(number)
            yield f"The {name} has compute capability {major}.{minor}, and this torch needs {oldest / 10}; {REINSTALL}."
