"""Trains, or fine-tunes, the diffusion model of clean tissue."""

from stages.harness.paths import AUTOENCODER, HISTORY, TEACHER, TILES
from stages.harness.running import Stage, leave_unused, run


def main(stage: Stage) -> None:
    params = stage.params
    if not params.needs_teacher:
        return leave_unused(TEACHER)
    from robustpath.data.store import TileStore
    from robustpath.purifier.backbones import save_teacher
    from robustpath.purifier.codec import load_codec
    from robustpath.purifier.teacher import train_teacher

    codec = load_codec(AUTOENCODER, params.backbone.resolution)
    teacher, history = train_teacher(stage.job, params.backbone, params.teacher, codec, TileStore(TILES))
    if stage.is_main:
        save_teacher(teacher, params.backbone, TEACHER)
        history.to_csv(TEACHER / HISTORY, index=False)


if __name__ == "__main__":
    run(main)
