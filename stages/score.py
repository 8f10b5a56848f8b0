"""Scores every classifier on clean tiles."""

from robustpath.pipeline.evaluating import Evaluator
from robustpath.pipeline.paths import SCORES
from robustpath.pipeline.running import Stage, run


def main(stage: Stage) -> None:
    evaluator = Evaluator(stage)
    for name in stage.params.classifiers:
        evaluator.save(evaluator.score(name), SCORES / name)


if __name__ == "__main__":
    run(main)
