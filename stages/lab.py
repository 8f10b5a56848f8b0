"""Scores one bare classifier under changes of stain and scanner."""

from robustpath.pipeline.paths import LAB
from robustpath.pipeline.running import Stage, leave_unused, run


def main(stage: Stage, classifier: str) -> None:
    if not stage.plan.settings:
        return leave_unused(LAB / classifier)
    from robustpath.pipeline.evaluating import Evaluator

    evaluator = Evaluator(stage)
    evaluator.save(evaluator.lab([classifier]), LAB / classifier)


if __name__ == "__main__":
    run(main)
