"""Scores every classifier on clean tiles."""

from robustpath.classifiers.storage import load_classifier
from robustpath.data.store import TileStore
from robustpath.evaluation.clean import score_classifier, tiles_per_second
from robustpath.evaluation.results import Results
from robustpath.evaluation.sample import Sample
from robustpath.pipeline.paths import CLASSIFIERS, SCORES, TILES
from robustpath.pipeline.running import Stage, run


def main(stage: Stage) -> None:
    sample = Sample.of(stage.job, TileStore(TILES), stage.params.evaluation)
    speeds = stage.timing["tiles_per_second"] = {}
    for name in stage.params.classifiers:
        classifier = load_classifier(CLASSIFIERS / name, trust_code=True)
        score_classifier(sample, name, classifier, Results(SCORES / name))
        speeds[name] = tiles_per_second(sample, classifier)


if __name__ == "__main__":
    run(main)
