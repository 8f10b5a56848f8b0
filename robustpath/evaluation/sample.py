"""The tiles under evaluation, and the steps that every evaluating stage takes on them."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import torch
from torch import Tensor, nn

from robustpath.config.run import Evaluation
from robustpath.data.batches import labelled_batch
from robustpath.data.store import TileStore
from robustpath.defences.base import Defence
from robustpath.evaluation.fidelity import fidelity_records
from robustpath.evaluation.records import Condition, prediction_records
from robustpath.imaging.batches import to_batch, to_pixels
from robustpath.runtime.job import Arrays, Chunks, Job, spans_of
from robustpath.runtime.seeds import seeded_generator

Reader = Callable[[slice], np.ndarray]


@dataclass(frozen=True)
class Sample:
    """The first `len(rows)` tiles of the evaluation order."""

    job: Job
    store: TileStore
    config: Evaluation
    rows: np.ndarray

    @classmethod
    def of(cls, job: Job, store: TileStore, config: Evaluation) -> "Sample":
        return cls(
            job, store, config, store.split(config.split).shuffled(job.seed).index.index.to_numpy()[: config.tiles]
        )

    def __len__(self) -> int:
        return len(self.rows)

    def first(self, tiles: int | None) -> "Sample":
        return replace(self, rows=self.rows[:tiles])

    @property
    def labels(self) -> np.ndarray:
        return self.store.labels[self.rows]

    def clean(self, span: slice) -> np.ndarray:
        return self.store.tiles[self.rows[span]]

    def batch(self, span: slice) -> tuple[Tensor, Tensor]:
        return labelled_batch(self.store, self.rows[span], self.job.compute.device)

    def in_chunks(self, title: str, work: Callable[[slice], Arrays], size: int | None = None) -> Chunks:
        return self.job.in_chunks(title, len(self), size or self.config.chunk, work)

    def score(self, title: str, read: Reader, defence: Defence, classifiers: list[nn.Module]) -> Chunks:
        """In float32, on 8-bit purified tiles, with noise that no attack has seen.

        Each chunk has `purified` (the first draw) and `probabilities` (classifiers, draws, tiles, classes).
        """

        @torch.no_grad()
        def work(span: slice) -> Arrays:
            device = self.job.compute.device
            # Every condition meets the same noise, so that differences between them are not the noise's.
            tiles, generator = to_batch(read(span), device), seeded_generator(self.job.seed, "scoring", span.start)
            draws = [to_pixels(defence(tiles, generator)) for _ in range(self.config.draws if defence.is_random else 1)]
            logits = torch.stack([torch.stack([model(to_batch(d, device)) for d in draws]) for model in classifiers])
            if not logits.isfinite().all():
                raise FloatingPointError(f"{title}: a classifier gave logits that are not finite")
            return {"purified": draws[0], "probabilities": logits.softmax(-1).cpu().numpy()}

        return self.in_chunks(title, work)

    def predictions(
        self,
        condition: Condition,
        probabilities: np.ndarray,
        read: Reader | None = None,
        targets: np.ndarray | None = None,
    ) -> pd.DataFrame:
        """`read` gives the attacked tiles, if there was an attack."""
        unchanged: np.ndarray | bool = False
        if read:
            unchanged = np.concatenate([(read(span) == self.clean(span)).all((1, 2, 3)) for span in self._spans()])
        tiles = self.store.index.iloc[self.rows]
        return prediction_records(tiles, condition, probabilities, self.store.about.classes, targets, unchanged)

    def fidelity(self, condition: Condition, read: Reader) -> pd.DataFrame:
        ids = self.store.index["id"].iloc[self.rows].to_numpy()
        parts = [fidelity_records(ids[span], condition, self.clean(span), read(span)) for span in self._spans()]
        return pd.concat(parts, ignore_index=True)

    def wrong_classes(self) -> np.ndarray:
        """A seeded target for each tile. A tile's target does not depend on how many are attacked."""
        classes = len(self.store.about.classes)
        offsets = np.random.default_rng([self.job.seed, 1]).random(len(self))
        return (self.labels + 1 + (offsets * (classes - 1)).astype(int)) % classes

    def _spans(self) -> list[slice]:
        return spans_of(len(self), self.config.chunk)


def probabilities_in(scored: Chunks, classifier: int = 0) -> np.ndarray:
    """(draws, tiles, classes)."""
    return scored.joined("probabilities", axis=2)[classifier]
