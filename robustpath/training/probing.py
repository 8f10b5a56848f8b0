"""A classifier from a foundation model: FARE fine-tuning if asked for, and then a linear probe."""

import copy

import numpy as np
import pandas as pd
import torch
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import StandardScaler
from sklearn.utils.class_weight import compute_sample_weight
from torch import Tensor

from robustpath.classifiers.encoders import open_encoder
from robustpath.classifiers.model import TileClassifier
from robustpath.config.classifier import AdversarialTraining, Classifier
from robustpath.data.tileset import TileSet
from robustpath.imaging.batches import to_batch
from robustpath.runtime.job import Arrays, Job
from robustpath.runtime.placing import frozen, placed
from robustpath.training.attack import ascend
from robustpath.training.classifier import train_classifier, train_what_counts
from robustpath.training.criteria import Criterion, Learner, grown_budget

INVERSE_PENALTIES = (1e-3, 1e-2, 1e-1, 1)
MOST_ITERATIONS = 1000
NEVER_SEEN = -1e3  # the logit of a class without training tiles


def probe_encoder(job: Job, entry: Classifier, store: TileSet) -> tuple[TileClassifier, pd.DataFrame | None]:
    """FARE's history validates with the probe of the original encoder, which it is meant to leave usable."""
    model, history = placed(open_encoder(entry, store.about.classes, store.about.size), job.compute).eval(), None
    _fit_probe(job, "embeddings", model, store, entry)
    if entry.fare:
        train_what_counts(model, to_batch(store.tiles[:2], job.compute.device))
        model.net.head.requires_grad_(False)
        criterion = fare(frozen(copy.deepcopy(model), job.compute), entry.fare)
        model, history = train_classifier(job, entry.model_copy(update={"keep": "last"}), store, model, criterion)
        _fit_probe(job, "embeddings after FARE", model, store, entry)
    return model, history


def fare(original: TileClassifier, attack: AdversarialTraining) -> Criterion:
    """Keeps attacked embeddings near the original encoder's clean ones (Schlarmann et al., 2024). No label is used."""

    def loss(learner: Learner, tiles: Tensor, _: Tensor, epochs_done: float) -> Tensor:
        model = learner.as_used()
        with torch.no_grad():
            wanted = original.net.embed(model.prepare(tiles)).float()

        def distance(changed: Tensor) -> Tensor:
            return (model.net.embed(model.prepare(changed)).float() - wanted).square().sum(1).mean()

        return distance(ascend(distance, tiles, grown_budget(attack, epochs_done), attack.steps))

    return loss


def _fit_probe(job: Job, title: str, model: TileClassifier, store: TileSet, entry: Classifier) -> None:
    """Logistic regression on standardised embeddings, with the penalty that does best on the validation tiles."""
    train, val = store.split("train"), store.split("val")
    seen = _embeddings(job, f"{title} of training tiles", model, train, entry.batch_size)
    held_out = _embeddings(job, f"{title} of validation tiles", model, val, entry.batch_size)
    scaler = StandardScaler().fit(seen)
    seen, held_out = scaler.transform(seen), scaler.transform(held_out)
    train_weights, val_weights = (
        compute_sample_weight("balanced", tiles.labels) if entry.balance else None for tiles in (train, val)
    )
    fits = [
        LogisticRegression(C=each, max_iter=MOST_ITERATIONS).fit(seen, train.labels, train_weights)
        for each in INVERSE_PENALTIES
    ]
    best = max(fits, key=lambda fit: fit.score(held_out, val.labels, val_weights))
    weight = best.coef_ / scaler.scale_
    bias = best.intercept_ - weight @ scaler.mean_
    if len(best.classes_) == 2:
        weight, bias = np.concatenate([-weight, weight]) / 2, np.concatenate([-bias, bias]) / 2
    head, rows = model.net.head, torch.from_numpy(best.classes_)
    with torch.no_grad():
        head.weight.zero_()[rows] = torch.from_numpy(weight).to(head.weight)
        head.bias.fill_(NEVER_SEEN)[rows] = torch.from_numpy(bias).to(head.bias)


def _embeddings(job: Job, title: str, model: TileClassifier, tiles: TileSet, batch_size: int) -> np.ndarray:
    """Each tile goes through the encoder once, and a run that was killed reads what it had."""

    @torch.no_grad()
    def embedded(span: slice) -> Arrays:
        with job.compute.autocast():
            found = model.net.embed(model.prepare(to_batch(tiles.tiles[span], job.compute.device)))
        return {"embedding": found.float().cpu().numpy()}

    return job.in_chunks(title, len(tiles), batch_size, embedded).joined("embedding")[""]
