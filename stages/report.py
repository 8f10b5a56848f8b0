"""Writes reports/, and the evaluation that it is made from."""

from robustpath.evaluation.storage import save_evaluation
from robustpath.pipeline.gathering import gather
from robustpath.pipeline.paths import EVALUATION, REPORTS
from robustpath.pipeline.running import Stage, run
from robustpath.report.build import write_report
from robustpath.report.console import opening


def main(stage: Stage) -> None:
    evaluation = gather(stage.params)
    write_report(evaluation, REPORTS, **stage.params.report.model_dump())
    save_evaluation(evaluation, EVALUATION, tissue=stage.params.report.gallery_tiles > 0)
    print(f"{opening(evaluation)}\n\nThe report is {REPORTS / 'index.html'}")


if __name__ == "__main__":
    run(main, parallel=False)
