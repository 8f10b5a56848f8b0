"""Scoring a defence on clean tiles, and on tiles attacked without knowledge of it."""

from dataclasses import replace

import numpy as np
from torch import nn

from robustpath.config.base import NONE
from robustpath.defences.base import Defence
from robustpath.evaluation.records import CONDITION, Condition
from robustpath.evaluation.results import Results
from robustpath.evaluation.sample import Sample, probabilities_in
from robustpath.runtime.placing import frozen


def score_defence(
    sample: Sample, name: str, defence: Defence, classifiers: dict[str, nn.Module], attacks: list[Results], out: Results
) -> None:
    compute = sample.job.compute
    defence = frozen(defence, compute)
    models = {classifier: frozen(model, compute) for classifier, model in classifiers.items()}
    predictions, fidelity = [], []

    scored = sample.score("clean", sample.clean, defence, list(models.values()))
    if compute.is_main:
        scored.save("purified", out.purified_file(Condition(NONE, name)))
        fidelity.append(sample.fidelity(Condition(NONE, name), scored.reader("purified")))
        for number, classifier in enumerate(models):
            predictions.append(sample.predictions(Condition(classifier, name), probabilities_in(scored, number)))

    for source in attacks:
        for fields in source.attacks():
            bare = Condition(**{key: fields[key] for key in CONDITION})
            tiles = np.load(source.attacked_file(bare), mmap_mode="r")
            part, condition = sample.first(len(tiles)), replace(bare, defence=name)
            title = f"{bare.classifier}, {bare.attack} at {bare.eps * 255:g}"
            scored = part.score(title, tiles.__getitem__, defence, [models[bare.classifier]])
            if compute.is_main:
                targets = part.wrong_classes() if fields["settings"].get("targeted") else None
                scored.save("purified", out.purified_file(condition))
                predictions.append(part.predictions(condition, probabilities_in(scored), tiles.__getitem__, targets))
                fidelity.append(part.fidelity(condition, scored.reader("purified")))

    if compute.is_main:
        out.write_table("predictions", predictions)
        out.write_table("fidelity", fidelity)
