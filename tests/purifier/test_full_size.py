"""Stable Diffusion at its real size."""

import numpy as np
import pytest
import torch
from skimage.metrics import peak_signal_noise_ratio

from benchmarks.stable_diffusion import random_v15
from robustpath.classifiers import create
from robustpath.config.data import Data
from robustpath.config.loading import load_params
from robustpath.config.presets import preset_text
from robustpath.config.purifier import Backbone, Teacher
from robustpath.data.fetch import fetch
from robustpath.data.store import TileStore
from robustpath.imaging.batches import to_batch, to_pixels
from robustpath.training.backbones import pretrained_codec
from robustpath.training.distillation import distill
from robustpath.training.teacher import train_teacher

pytestmark = pytest.mark.slow


@pytest.fixture(autouse=True)
def _validate_on_one_tile(monkeypatch):
    monkeypatch.setattr("robustpath.training.objective.VALIDATION_TILES", 1)


def test_a_step_of_each_kind_on_the_architecture_of_v15(job, tmp_path, monkeypatch):
    (tmp_path / "params.yaml").write_text(preset_text("sawr-paper"))
    paper = load_params(tmp_path / "params.yaml")
    fetch(Data(size=224, slides=3, tiles_per_slide=9), 0, tmp_path)
    store, model = TileStore(tmp_path), random_v15()
    assert (model.unet.num_parameters(), model.codec.vae.num_parameters()) == (859_520_964, 83_653_863)
    monkeypatch.setattr("robustpath.training.teacher.untuned_teacher", lambda *_: model)
    one_step, watched = {"steps": 1, "batch_size": 1}, model.unet.conv_out.weight.clone()

    teacher, history = train_teacher(job, paper.backbone, paper.teacher.model_copy(update=one_step), model.codec, store)
    assert np.isfinite(history.to_numpy()).all() and not torch.equal(teacher.unet.conv_out.weight, watched)

    entry = paper.purifiers["sawr"]
    entry = entry.model_copy(update={**one_step, "attack": entry.attack.model_copy(update={"steps": 1})})
    purifier, history = distill(job, entry, teacher, create("resnet50", 9, 224), store)
    assert np.isfinite(history.to_numpy()).all()
    assert all(
        weight.any() for name, weight in purifier.named_parameters() if name.endswith("conv1.lora_B.default.weight")
    )

    with torch.no_grad():
        assert to_pixels(purifier(to_batch(store.tiles[:1]))).shape == (1, 224, 224, 3)


def test_the_real_vae_on_real_tiles(job, real_data, tmp_path):
    fetch(Data(source="folder", root=str(real_data / "crc_val_224"), size=224), 0, tmp_path)
    store, backbone = TileStore(tmp_path), Backbone(vae="stabilityai/sd-vae-ft-mse")
    codec, psnr = pretrained_codec(backbone), []
    with torch.no_grad():
        for pixels in store.tiles:
            returned = to_pixels(codec.decode(codec.encode(to_batch(pixels[None])), (224, 224)))[0]
            psnr.append(peak_signal_noise_ratio(pixels, returned))
    print(f"PSNR of {len(psnr)} tiles: mean {np.mean(psnr):.1f} dB, median {np.median(psnr):.1f} dB")
    assert 22 < np.median(psnr) < 28

    teacher, history = train_teacher(
        job, backbone, Teacher(steps=12, batch_size=2, crop=64, warmup_steps=0), codec, store
    )
    assert np.isfinite(history.to_numpy()).all()
    assert teacher.unet.config.in_channels == 4 and teacher.codec.stride == 8
