"""Trains, or fine-tunes, the diffusion model of clean tissue."""

from robustpath.pipeline.paths import AUTOENCODER, TEACHER, TILES
from robustpath.pipeline.running import Stage, leave_unused, run, save_history


def main(stage: Stage) -> None:
    params = stage.params
    if not params.needs_teacher:
        return leave_unused(TEACHER)
    from robustpath.data.store import TileStore
    from robustpath.defences.diffusion.codec import load_codec
    from robustpath.training.backbones import save_teacher
    from robustpath.training.teacher import train_teacher

    codec = load_codec(AUTOENCODER, params.backbone.resolution)
    teacher, history = train_teacher(stage.job, params.backbone, params.teacher, codec, TileStore(TILES))
    if stage.is_main:
        save_teacher(teacher, params.backbone, TEACHER)
        save_history(history, TEACHER)


if __name__ == "__main__":
    run(main)
