"""Writes the folder of a defence that needs no training."""

from robustpath.defences.building import write_defence
from robustpath.pipeline.paths import PURIFIERS, TEACHER
from robustpath.pipeline.running import Stage, run


def main(stage: Stage, name: str) -> None:
    params = stage.params
    write_defence(params.defences[name], params.backbone, TEACHER, params.data.size, PURIFIERS / name)


if __name__ == "__main__":
    run(main, parallel=False)
