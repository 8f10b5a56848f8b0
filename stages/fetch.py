"""The source, to the tile store."""

from robustpath.data.fetch import fetch
from robustpath.pipeline.paths import TILES
from robustpath.pipeline.running import Stage, run


def main(stage: Stage) -> None:
    TILES.mkdir(parents=True, exist_ok=True)
    fetch(stage.params.data, stage.params.data_seed, TILES)


if __name__ == "__main__":
    run(main, parallel=False)
