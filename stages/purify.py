"""Purifies the clean and the attacked tiles with one defence, and scores every classifier behind it."""

from robustpath.classifiers.storage import load_classifier
from robustpath.data.store import TileStore
from robustpath.defences.storage import load_purifier
from robustpath.evaluation.defending import score_defence
from robustpath.evaluation.results import Results
from robustpath.evaluation.sample import Sample
from robustpath.pipeline.paths import ATTACKED, PURIFIED, PURIFIERS, TILES
from robustpath.pipeline.plans import attacks_behind, classifier_behind
from robustpath.pipeline.running import Stage, run


def main(stage: Stage, name: str) -> None:
    params = stage.params
    attacks = attacks_behind(params, name)
    score_defence(
        Sample.of(stage.job, TileStore(TILES), params.evaluation),
        name,
        load_purifier(PURIFIERS / name),
        {
            classifier: load_classifier(classifier_behind(params, name, classifier), trust_code=True)
            for classifier in attacks
        },
        [Results(ATTACKED / classifier / attack) for classifier in attacks for attack in attacks[classifier]],
        Results(PURIFIED / name),
    )


if __name__ == "__main__":
    run(main)
