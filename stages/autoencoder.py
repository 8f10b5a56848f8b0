"""Trains the compact autoencoder, or takes a pretrained one."""

from robustpath.pipeline.paths import AUTOENCODER, TILES
from robustpath.pipeline.running import Stage, leave_unused, run, save_history


def main(stage: Stage) -> None:
    params = stage.params
    if not params.needs_teacher:
        return leave_unused(AUTOENCODER)
    from robustpath.data.store import TileStore
    from robustpath.training.autoencoder import train_autoencoder
    from robustpath.training.backbones import pretrained_codec

    codec, history = pretrained_codec(params.backbone), None
    if codec is None:
        codec, history = train_autoencoder(stage.job, params.autoencoder, params.backbone.resolution, TileStore(TILES))
    if stage.is_main:
        codec.save(AUTOENCODER)
        save_history(history, AUTOENCODER)


if __name__ == "__main__":
    run(main)
