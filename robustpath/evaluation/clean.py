"""Scoring a classifier on clean tiles."""

import json
import time

import numpy as np
import torch

from robustpath.analysis.metrics import classification_metrics
from robustpath.classifiers.model import TileClassifier
from robustpath.defences.base import Defence
from robustpath.evaluation.records import Condition
from robustpath.evaluation.results import Results
from robustpath.evaluation.sample import Sample, probabilities_in
from robustpath.runtime.job import Arrays
from robustpath.runtime.placing import frozen

TOKEN_MAP_TILES = 32


def score_classifier(sample: Sample, name: str, classifier: TileClassifier, out: Results) -> None:
    compute = sample.job.compute
    classifier = frozen(classifier, compute)
    probabilities = probabilities_in(sample.score(name, sample.clean, Defence(), [classifier]))

    @torch.no_grad()
    def inspect(span: slice) -> Arrays:
        band_weights, selected = classifier.net.inspect(classifier.prepare(sample.batch(span)[0]))
        return {"band_weights": band_weights.cpu().numpy(), "selected": selected.float().mean(1).cpu().numpy()}

    attention = sample.in_chunks(f"inside {name}", inspect) if hasattr(classifier.net, "inspect") else None
    if not compute.is_main:
        return
    out.folder.mkdir(parents=True, exist_ok=True)
    out.write_table("predictions", [sample.predictions(Condition(name), probabilities)])
    metrics = classification_metrics(sample.labels, probabilities[0], classifier.classes)
    metrics["parameters"] = sum(weight.numel() for weight in classifier.parameters())
    (out.folder / "metrics.json").write_text(json.dumps(metrics, indent=1, allow_nan=False))
    if attention:
        selected = attention.reader("selected")(slice(0, TOKEN_MAP_TILES))
        np.savez(out.folder / "attention.npz", band_weights=attention.joined("band_weights"), selected=selected)


@torch.no_grad()
def tiles_per_second(sample: Sample, classifier: TileClassifier) -> float:
    """In float32 on one chunk: the best of three passes."""
    tiles, _ = sample.batch(slice(0, sample.config.chunk))
    seconds = []
    for _ in range(3):
        began = time.perf_counter()
        classifier(tiles).cpu()
        seconds.append(time.perf_counter() - began)
    return len(tiles) / min(seconds)
