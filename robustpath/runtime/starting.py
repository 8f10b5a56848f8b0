"""A quicker start and end for our own processes. A caller's process is left as it is."""

import atexit
import gc


def spare_the_collector() -> None:
    """Torch's imports make a million lasting objects. Searching them for garbage took a third of a start and an end."""
    gc.set_threshold(*gc.get_threshold()[:2], 1000)
    atexit.register(gc.freeze)
