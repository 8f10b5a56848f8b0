"""One evaluation from the trials of the entries that `params.yaml` names. Leftovers of removed ones are not read."""

import json
from dataclasses import replace
from pathlib import Path

import pandas as pd

from robustpath.config.params import Params
from robustpath.data.store import TileStore
from robustpath.evaluation.pooling import pooled
from robustpath.evaluation.records import ClassifierFacts, DefenceFacts, Evaluation, census_of
from robustpath.evaluation.storage import load_certificates, load_trials, read_evaluation
from robustpath.pipeline.paths import (
    ADAPTIVE,
    ATTACKED,
    CERTIFIED,
    CLASSIFIERS,
    HISTORY,
    LAB,
    LAB_BEHIND,
    PURIFIED,
    REPEATS,
    SCORES,
    TILES,
    TIMINGS,
    TRIAGED,
    run_name,
)
from robustpath.pipeline.plans import plans


def gather(params: Params) -> Evaluation:
    """Of the first seed, with its folds pooled."""

    def of_run(seed: int, fold: int | None) -> Evaluation:
        return read_evaluation(REPEATS / run_name(seed, fold)) if (seed, fold) in params.repeats else _own(params)

    first, *others = (pooled([of_run(seed, fold) for fold in folds]) for seed, folds in params.runs.items())
    return replace(first, other_seeds=others)


def _own(params: Params) -> Evaluation:
    store, settings = TileStore(TILES), params.evaluation
    tiles = store.split(settings.split).shuffled(params.seed).first(settings.tiles)
    folders = [
        *(SCORES / name for name in params.classifiers),
        *(ATTACKED / name / attack for name in params.classifiers for attack in params.attacks_on(name)),
        *(TRIAGED / name for name in params.classifiers if params.triage_budgets(name)),
        *(PURIFIED / name for name in params.defence_names),
        *(ADAPTIVE / name for name in params.adaptive),
    ]
    of_the_lab = [
        *(LAB / name for name in params.lab_classifiers()),
        *(LAB_BEHIND / name for name in params.defence_names if params.lab_classifiers(name)),
    ]
    stages = [name for name, plan in plans(params).items() if plan.settings and name != "report"]
    return Evaluation(
        store.about,
        tiles.index[["id", "group", "label"]],
        tiles.tiles,
        [trial for folder in folders for trial in load_trials(folder)],
        {name: _classifier(params, name) for name in params.classifiers},
        {name: _defence(params, name) for name in params.defence_names},
        params.seed,
        settings.split,
        positive=list(settings.positive),
        census=census_of(store.index, store.about.classes),
        timings={name: json.loads(file.read_text()) for name in stages if (file := TIMINGS / f"{name}.json").exists()},
        lab_trials=[trial for folder in of_the_lab for trial in load_trials(folder)],
        certificates=[load_certificates(CERTIFIED / name) for name in params.certify],
    )


def _classifier(params: Params, name: str) -> ClassifierFacts:
    entry, history = params.classifiers[name], CLASSIFIERS / name / HISTORY
    epochs = pd.read_csv(history).to_dict("records") if history.exists() else []
    network, is_adversarial = params.original_of(name) or entry, bool(entry.adversarial or entry.fare)
    frozen_twins = [
        other
        for other, twin in params.classifiers.items()
        if entry.fare and not twin.fare and (twin.encoder, twin.input_size) == (entry.encoder, entry.input_size)
    ]
    return ClassifierFacts(
        network.arch or (network.encoder and Path(network.encoder).name) or "",
        network.input_size,
        name in params.attackable,
        is_adversarial,
        epochs,
        entry.start_from or next(iter(frozen_twins), ""),
    )


def _defence(params: Params, name: str) -> DefenceFacts:
    if name not in params.purifiers:
        return DefenceFacts(params.is_joint(name))
    backbone = params.backbone.model_dump(mode="json")
    return DefenceFacts(distillation=params.purifiers[name].model_dump(mode="json") | {"backbone": backbone})
