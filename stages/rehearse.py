"""Stops on a mistake that shows on real tiles, before any training."""

from robustpath.data.store import TileStore
from robustpath.pipeline.paths import TILES
from robustpath.pipeline.preflight import check_on_tiles
from robustpath.pipeline.running import Stage, mark_passed, run


def main(stage: Stage) -> None:
    check_on_tiles(stage.params, TileStore(TILES))
    mark_passed(stage.name)


if __name__ == "__main__":
    run(main, parallel=False)
