"""Attacks one bare classifier."""

from robustpath.pipeline.paths import ATTACKED
from robustpath.pipeline.running import Stage, leave_unused, run


def main(stage: Stage, classifier: str, attack: str) -> None:
    if attack not in stage.params.attacks_on(classifier):
        return leave_unused(ATTACKED / classifier / attack)
    from robustpath.pipeline.evaluating import Evaluator

    evaluator = Evaluator(stage)
    evaluator.save(evaluator.attack(classifier, attack), ATTACKED / classifier / attack)


if __name__ == "__main__":
    run(main)
