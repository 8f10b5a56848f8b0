"""Writes the folder of a defence that needs no training."""

from robustpath.data.store import TileStore
from robustpath.defences.building import write_defence
from robustpath.pipeline.paths import PURIFIERS, TEACHER, TILES
from robustpath.pipeline.running import Stage, run


def main(stage: Stage, name: str) -> None:
    params = stage.params
    write_defence(params.defences[name], params.backbone, TEACHER, TileStore(TILES), PURIFIERS / name)


if __name__ == "__main__":
    run(main, parallel=False)
