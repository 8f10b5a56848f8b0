"""Settings that make our own processes quicker. A caller's process is left as it is."""

import atexit
import ctypes
import gc
import platform

_TRIM_THRESHOLD, _MMAP_THRESHOLD = -1, -3  # from glibc's malloc.h


def tune_process() -> None:
    _spare_the_collector()
    if platform.libc_ver()[0] == "glibc":
        _keep_freed_memory()


def _spare_the_collector() -> None:
    """Torch's imports make a million lasting objects. Searching them for garbage took a third of a start and an end."""
    gc.set_threshold(*gc.get_threshold()[:2], 1000)
    atexit.register(gc.freeze)


def _keep_freed_memory() -> None:
    """Otherwise each pass hands its activations back to the kernel, and the next pays a fault for every page."""
    mallopt = ctypes.CDLL(None).mallopt
    mallopt(_MMAP_THRESHOLD, 2**25)  # the most that glibc allows
    mallopt(_TRIM_THRESHOLD, 2**30)
