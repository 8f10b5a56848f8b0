"""Runs the whole study again for each further fold and seed."""

from robustpath.pipeline.paths import REPEATS
from robustpath.pipeline.repeating import run_repeats
from robustpath.pipeline.running import Stage, leave_unused, run


def main(stage: Stage) -> None:
    if not stage.params.repeats:
        return leave_unused(REPEATS)
    run_repeats(stage.params)


if __name__ == "__main__":
    run(main, parallel=False)
