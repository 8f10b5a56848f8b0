"""Writes reports/ from the records of the entries that params.yaml names. Leftovers of removed ones are not read."""

import json

from robustpath.data.store import TileStore
from robustpath.evaluation.results import Results
from robustpath.pipeline.paths import ADAPTIVE, ATTACKED, CLASSIFIERS, PURIFIED, REPORTS, SCORES, TILES, TIMINGS
from robustpath.pipeline.plans import plans
from robustpath.pipeline.running import Stage, run
from robustpath.report.build import write_report
from robustpath.report.run import Run


def main(stage: Stage) -> None:
    params = stage.params
    scores = {name: SCORES / name for name in params.classifiers}
    folders = [
        *scores.values(),
        *(ATTACKED / name / attack for name in params.classifiers for attack in params.attacks_on(name)),
        *(PURIFIED / name for name in params.defence_names),
        *(ADAPTIVE / name for name in params.adaptive),
    ]
    timed = {
        name: TIMINGS / f"{name}.json" for name, plan in plans(params).items() if plan.settings and name != "report"
    }
    finished = Run(
        params=params,
        store=TileStore(TILES),
        results=[Results(folder) for folder in folders],
        classifier_folders={name: CLASSIFIERS / name for name in params.classifiers},
        score_folders=scores,
        timings={name: json.loads(file.read_text()) for name, file in timed.items() if file.exists()},
    )
    write_report(finished, REPORTS)
    print(f"The report is {REPORTS / 'index.html'}")


if __name__ == "__main__":
    run(main, parallel=False)
