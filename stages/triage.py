"""Runs Triage on all scored tiles, at each budget at which one bare classifier gets a headline."""

from robustpath.pipeline.paths import TRIAGED
from robustpath.pipeline.running import Stage, leave_unused, run


def main(stage: Stage, classifier: str) -> None:
    if not stage.params.triage_budgets(classifier):
        return leave_unused(TRIAGED / classifier)
    from robustpath.pipeline.evaluating import Evaluator

    evaluator = Evaluator(stage)
    evaluator.save(evaluator.triage(classifier), TRIAGED / classifier)


if __name__ == "__main__":
    run(main)
