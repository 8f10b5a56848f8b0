"""Scores the classifiers behind one defence under changes of stain and scanner."""

from robustpath.pipeline.paths import LAB_BEHIND
from robustpath.pipeline.running import Stage, leave_unused, run


def main(stage: Stage, defence: str) -> None:
    if not stage.plan.settings:
        return leave_unused(LAB_BEHIND / defence)
    from robustpath.pipeline.evaluating import Evaluator

    evaluator = Evaluator(stage)
    evaluator.save(evaluator.lab(stage.params.lab_classifiers(defence), defence), LAB_BEHIND / defence)


if __name__ == "__main__":
    run(main)
