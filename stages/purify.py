"""Purifies the clean and the attacked tiles with one defence, and scores every classifier behind it."""

from robustpath.pipeline.evaluating import Evaluator
from robustpath.pipeline.paths import PURIFIED
from robustpath.pipeline.running import Stage, run


def main(stage: Stage, name: str) -> None:
    evaluator = Evaluator(stage)
    evaluator.save(evaluator.purify(name), PURIFIED / name)


if __name__ == "__main__":
    run(main)
