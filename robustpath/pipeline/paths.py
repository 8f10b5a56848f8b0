"""Where things are in a workspace. dvc.yaml spells out the same paths."""

from pathlib import Path

PARAMS = Path("params.yaml")
LOCK = Path("dvc.lock")
REPORTS = Path("reports")
DATA = Path("data")

PLANS = DATA / "plan"
WATCH = DATA / "watch"
PROGRESS = DATA / "progress"
TIMINGS = DATA / "timings"

TILES = DATA / "tiles"
CLASSIFIERS = DATA / "models" / "classifiers"
AUTOENCODER = DATA / "models" / "autoencoder"
TEACHER = DATA / "models" / "teacher"
PURIFIERS = DATA / "models" / "purifiers"

SCORES = DATA / "scores"
ATTACKED = DATA / "attacked"
PURIFIED = DATA / "purified"
ADAPTIVE = DATA / "adaptive"

GENERATED = [REPORTS, PLANS, WATCH, PROGRESS, TIMINGS, TILES, DATA / "models", SCORES, ATTACKED, PURIFIED, ADAPTIVE]

HISTORY = "history.csv"
