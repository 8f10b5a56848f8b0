"""Where things are in a workspace. dvc.yaml spells out the same paths."""

from pathlib import Path

PARAMS = Path("params.yaml")
LOCK = Path("dvc.lock")
STAGES = Path("stages")
REPORTS = Path("reports")
DATA = Path("data")

PLANS = DATA / "plan"
CHECKS = DATA / "checks"
DIGESTS = DATA / "digests"
PROGRESS = DATA / "progress"
TIMINGS = DATA / "timings"

TILES = DATA / "tiles"
MODELS = DATA / "models"
CLASSIFIERS = MODELS / "classifiers"
AUTOENCODER = MODELS / "autoencoder"
TEACHER = MODELS / "teacher"
PURIFIERS = MODELS / "purifiers"

SCORES = DATA / "scores"
ATTACKED = DATA / "attacked"
TRIAGED = DATA / "triaged"
PURIFIED = DATA / "purified"
ADAPTIVE = DATA / "adaptive"
CERTIFIED = DATA / "certified"
LAB, LAB_BEHIND = DATA / "lab/bare", DATA / "lab/behind"
RUNS, REPEATS = DATA / "runs", DATA / "repeats"
EVALUATION = DATA / "evaluation"

BOOKKEEPING = [PLANS, CHECKS, DIGESTS, PROGRESS, TIMINGS]
RECORDS = [SCORES, ATTACKED, TRIAGED, PURIFIED, ADAPTIVE, CERTIFIED, LAB, LAB_BEHIND, RUNS, REPEATS, EVALUATION]
GENERATED = [*BOOKKEEPING, TILES, MODELS, *RECORDS, REPORTS]

HISTORY = "history.csv"


def run_name(seed: int, fold: int | None) -> str:
    return f"seed{seed}" + (f"-fold{fold}" if fold else "")
