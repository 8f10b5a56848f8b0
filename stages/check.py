"""Stops on a mistake that shows without tiles, before any download."""

from robustpath.pipeline.preflight import check_without_tiles
from robustpath.pipeline.running import Stage, mark_passed, run


def main(stage: Stage) -> None:
    check_without_tiles(stage.params)
    mark_passed(stage.name)


if __name__ == "__main__":
    run(main, parallel=False)
