"""One short file for each stage of dvc.yaml: read parameters, call the library, write outputs."""

import atexit
import gc

# Torch's imports make a million lasting objects. Searching them for garbage took a third of each stage's start and end.
gc.set_threshold(*gc.get_threshold()[:2], 1000)
atexit.register(gc.freeze)
