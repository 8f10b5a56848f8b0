"""Trials and evaluations on disk: JSON and NumPy arrays, with no pickle."""

import json
import shutil
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from robustpath.data.tileset import About, Pixels
from robustpath.errors import UserError
from robustpath.evaluation.records import (
    AttackFacts,
    Certificates,
    CertifiedBudget,
    Check,
    ClassifierFacts,
    Condition,
    DefenceFacts,
    Evaluation,
    Failures,
    Trial,
    example_count,
)
from robustpath.runtime.files import read_description, replacing, write_description

FORMAT_VERSION = 1
TRIALS_FILE, EVALUATION_FILE = "trials.json", "evaluation.json"
OTHER_SEEDS, CERTIFICATES = "other_seeds", "certificates"
_PLAIN = ("seed", "split", "positive", "census", "timings")
_TILES_AT_ONCE = 64


def save_trials(trials: Sequence[Trial], folder: Path, most_tiles: int | None = None) -> None:
    """`most_tiles` limits the pixels that are kept, never the records."""
    folder.mkdir(parents=True, exist_ok=True)
    for number, trial in enumerate(trials):
        arrays: dict[str, Any] = {"probabilities": trial.probabilities}
        for part in ("measures", "fidelity"):
            arrays |= {f"{part}/{name}": values for name, values in getattr(trial, part).items()}
        if trial.failures and most_tiles != 0:
            arrays |= {f"failures/{name}": each for name, each in vars(trial.failures).items() if each is not None}
        np.savez(folder / f"{number}.npz", **arrays)
        for part in ("changed", "purified"):
            _save_pixels(getattr(trial, part), folder / f"{number}.{part}.npy", most_tiles)
    described = [
        {
            "condition": asdict(trial.condition),
            "attack": trial.attack and asdict(trial.attack),
            "parameters": trial.parameters,
            "checks": [asdict(check) for check in trial.checks],
        }
        for trial in trials
    ]
    write_description(folder / TRIALS_FILE, FORMAT_VERSION, {"trials": described})


def load_trials(folder: Path) -> list[Trial]:
    """Pixels are memory-mapped."""
    trials = []
    for number, fields in enumerate(read_description(folder / TRIALS_FILE, FORMAT_VERSION)["trials"]):
        with np.load(folder / f"{number}.npz") as stored:
            parts: dict[str, Any] = {"probabilities": stored["probabilities"]}
            for part in ("measures", "fidelity", "failures"):
                parts[part] = {key.partition("/")[2]: stored[key] for key in stored if key.startswith(f"{part}/")}
        parts["failures"] = Failures(**parts["failures"]) if parts["failures"] else None
        parts |= {part: _load_pixels(folder / f"{number}.{part}.npy") for part in ("changed", "purified")}
        attack, checks = fields["attack"] and AttackFacts(**fields["attack"]), [Check(**c) for c in fields["checks"]]
        condition = Condition(**fields["condition"])
        trials.append(Trial(condition, attack=attack, parameters=fields["parameters"], checks=checks, **parts))
    return trials


def save_certificates(certificates: Certificates, folder: Path) -> None:
    fields = asdict(certificates)
    folder.mkdir(parents=True, exist_ok=True)
    np.savez(folder / f"{CERTIFICATES}.npz", **{name: fields.pop(name) for name in Certificates.ARRAYS})
    write_description(folder / f"{CERTIFICATES}.json", FORMAT_VERSION, fields)


def load_certificates(folder: Path) -> Certificates:
    fields = read_description(folder / f"{CERTIFICATES}.json", FORMAT_VERSION)
    fields["budgets"] = [CertifiedBudget(**each) for each in fields["budgets"]]
    fields["checks"] = [Check(**each) for each in fields["checks"]]
    with np.load(folder / f"{CERTIFICATES}.npz") as stored:
        return Certificates(**fields, **stored)


def save_evaluation(evaluation: Evaluation, folder: Path, tissue: bool = True) -> None:
    """With the pixels of the first few tiles, unless `tissue` is false."""
    description = folder / EVALUATION_FILE
    if folder.exists() and any(folder.iterdir()) and not (description.exists() or (folder / TRIALS_FILE).exists()):
        raise UserError(f"{folder} holds other files; name a new folder for the evaluation")
    description.unlink(missing_ok=True)  # it is written last, so that half of a save never loads
    examples = example_count(evaluation.clean[:1].shape[1:]) if tissue and evaluation.clean is not None else 0
    if examples:  # pooling may have moved the tile that is shown under every change
        examples = max([examples, *((each.attack.example or 0) + 1 for each in evaluation.lab_trials if each.attack)])
    trials = evaluation.all_trials
    for part in (OTHER_SEEDS, CERTIFICATES):
        shutil.rmtree(folder / part, ignore_errors=True)
    for at, certificates in enumerate(evaluation.certificates):
        save_certificates(certificates, folder / CERTIFICATES / str(at))
    for other in evaluation.other_seeds:
        save_evaluation(other, folder / OTHER_SEEDS / str(other.seed), tissue=False)
    save_trials(trials, folder, examples)
    _save_pixels(evaluation.clean, folder / "clean.npy", examples)
    for file in folder.glob("*.np[yz]"):  # of an earlier evaluation with more trials
        if (number := file.name.partition(".")[0]).isdigit() and int(number) >= len(trials):
            file.unlink()
    fields = {
        "about": asdict(evaluation.about),
        "classifiers": {name: asdict(facts) for name, facts in evaluation.classifiers.items()},
        "defences": {name: asdict(facts) for name, facts in evaluation.defences.items()},
        **{key: getattr(evaluation, key) for key in _PLAIN},
        "tiles": json.loads(evaluation.tiles.to_json(orient="split")),
        "other_seeds": [other.seed for other in evaluation.other_seeds],
        CERTIFICATES: len(evaluation.certificates),
    }
    write_description(description, FORMAT_VERSION, fields)


def read_evaluation(folder: Path) -> Evaluation:
    fields = read_description(folder / EVALUATION_FILE, FORMAT_VERSION)
    trials = load_trials(folder)
    lab_trials = [trial for trial in trials if trial.attack and trial.attack.lab_change]
    return Evaluation(
        About(**fields["about"]),
        pd.DataFrame(**fields["tiles"]),
        _load_pixels(folder / "clean.npy"),
        [trial for trial in trials if trial not in lab_trials],
        {name: ClassifierFacts(**facts) for name, facts in fields["classifiers"].items()},
        {name: DefenceFacts(**facts) for name, facts in fields["defences"].items()},
        lab_trials=lab_trials,
        other_seeds=[read_evaluation(folder / OTHER_SEEDS / str(int(seed))) for seed in fields["other_seeds"]],
        certificates=[load_certificates(folder / CERTIFICATES / str(at)) for at in range(fields.get(CERTIFICATES, 0))],
        **{key: fields[key] for key in _PLAIN},
    )


def _save_pixels(pixels: Pixels | None, path: Path, most: int | None) -> None:
    """Streams them, since all of a trial's tiles may not fit in memory."""
    if pixels is None or most == 0:
        return path.unlink(missing_ok=True)
    count, first = min(len(pixels), most or len(pixels)), pixels[:1]
    header = {"descr": first.dtype.str, "fortran_order": False, "shape": (count, *first.shape[1:])}
    with replacing(path) as partial, partial.open("wb") as stream:
        np.lib.format.write_array_header_1_0(stream, header)
        for start in range(0, count, _TILES_AT_ONCE):
            stream.write(pixels[start : min(start + _TILES_AT_ONCE, count)].tobytes())


def _load_pixels(path: Path) -> np.ndarray | None:
    return np.load(path, mmap_mode="r") if path.exists() else None
