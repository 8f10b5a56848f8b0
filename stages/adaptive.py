"""Attacks one classifier through one defence."""

from robustpath.pipeline.evaluating import Evaluator
from robustpath.pipeline.paths import ADAPTIVE
from robustpath.pipeline.running import Stage, run


def main(stage: Stage, name: str) -> None:
    evaluator = Evaluator(stage)
    evaluator.save(evaluator.adaptive(name), ADAPTIVE / name)


if __name__ == "__main__":
    run(main)
