import shutil
import subprocess
import sys

import numpy as np
import pytest
import torch
from diffusers import (
    ControlNetModel,
    LCMScheduler,
    StableDiffusionControlNetImg2ImgPipeline,
    StableDiffusionImg2ImgPipeline,
)
from safetensors.torch import load_file, save_file

import robustpath
from robustpath.cli import main
from robustpath.config.purifier import Edges, Lora, Teacher
from robustpath.defences.diffusion.edges import EdgeGuide
from robustpath.defences.diffusion.lora import ADAPTER_FILE, add_adapter
from robustpath.defences.diffusion.one_step import OneStepPurifier
from robustpath.defences.diffusion.storage import save_diffusion_defence
from robustpath.errors import UserError
from robustpath.training.backbones import pretrained_codec, save_teacher
from robustpath.training.teacher import train_teacher

TILES = torch.rand(2, 3, 16, 16, generator=torch.Generator().manual_seed(0))


def seeded():
    return torch.Generator().manual_seed(3)


def by_diffusers(pipeline, **more):
    """One LCM step from timestep 199. It is given the posterior's mean, where it would draw a sample."""
    pipeline.scheduler = LCMScheduler.from_config(pipeline.scheduler.config)
    latents = pipeline.vae.encode(TILES * 2 - 1).latent_dist.mean * pipeline.vae.config.scaling_factor
    more = more or {"timesteps": [199]}
    return pipeline(["a b"] * 2, latents, strength=1, guidance_scale=1, generator=seeded(), output_type="pt", **more)[0]


def test_one_step_equals_the_image_to_image_pipeline_and_passes_gradients(stable_diffusion, backbone):
    tiles = TILES.clone().requires_grad_()
    purified = OneStepPurifier(stable_diffusion, 199)(tiles, seeded())
    expected = by_diffusers(StableDiffusionImg2ImgPipeline.from_pretrained(backbone.model))
    torch.testing.assert_close(purified, expected, atol=1e-4, rtol=0)
    purified.sum().backward()
    assert tiles.grad.isfinite().all() and tiles.grad.any()


def test_edge_guidance_equals_the_controlnet_pipeline(stable_diffusion, tiny_folders, tmp_path, monkeypatch):
    model, controlnet = tiny_folders
    guide = EdgeGuide(Edges(), controlnet)
    save_diffusion_defence(OneStepPurifier(stable_diffusion, 199, guide), tmp_path, 16)
    purified = robustpath.load_purifier(tmp_path)(TILES, seeded())
    pipeline = StableDiffusionControlNetImg2ImgPipeline.from_pretrained(
        model, controlnet=ControlNetModel.from_pretrained(controlnet)
    )
    set_timesteps = LCMScheduler.set_timesteps  # this pipeline takes no `timesteps`
    monkeypatch.setattr(LCMScheduler, "set_timesteps", lambda self, *_, **__: set_timesteps(self, timesteps=[199]))
    control = {"control_image": guide.edges(TILES), "controlnet_conditioning_scale": 0.8, "num_inference_steps": 1}
    torch.testing.assert_close(purified, by_diffusers(pipeline, **control), atol=1e-4, rtol=0)
    assert (purified - OneStepPurifier(stable_diffusion, 199)(TILES, seeded())).abs().max() > 1e-3


def test_edges_are_found_at_a_step_and_pass_the_gradient_straight_through(tiny_folders):
    tiles = torch.zeros(1, 3, 16, 16)
    tiles[..., 8], tiles[..., 9:] = 0.4, 0.8
    edges = EdgeGuide(Edges(), tiny_folders[1]).edges(tiles.requires_grad_())
    assert edges.shape == tiles.shape and np.unique(edges.nonzero()[:, 3]).tolist() == [8]
    assert torch.equal(torch.autograd.grad(edges.sum(), tiles)[0], torch.ones_like(tiles))


@pytest.mark.parametrize("resolution", [None, 24])
def test_odd_sizes_come_back_as_they_were(stable_diffusion, resolution):
    stable_diffusion.codec.resolution, tiles = resolution, torch.rand(1, 3, 29, 14)
    assert stable_diffusion.codec.encode(tiles).shape[-2:] == ((12, 12) if resolution else (15, 7))
    assert OneStepPurifier(stable_diffusion, 199)(tiles).shape == tiles.shape


@pytest.mark.parametrize("lora", [None, Lora(rank=2, alpha=4)])
def test_fine_tuning_leaves_a_plain_changed_unet(stable_diffusion, backbone, job, phantom, lora):
    config = Teacher(steps=2, batch_size=18, accumulate=2, warmup_steps=0, gradient_checkpointing=True, lora=lora)
    tuned, _ = train_teacher(job, backbone, config, pretrained_codec(backbone), phantom)
    before, after = stable_diffusion.unet.state_dict(), tuned.unet.state_dict()
    changed = {name for name in before if not torch.equal(before[name], after[name])}
    assert set(before) == set(after) and "mid_block.resnets.0.conv1.weight" in changed
    assert ("conv_in.weight" in changed) == (lora is None)


@pytest.fixture
def adapter(stable_diffusion, backbone, tmp_path):
    """The folder of a saved adapter whose alpha is not its rank, and what it makes of TILES."""
    save_teacher(stable_diffusion, backbone, tmp_path / "teacher")
    plain = OneStepPurifier(stable_diffusion, 199)(TILES, seeded())
    add_adapter(stable_diffusion.unet, Lora(rank=2, alpha=6))
    for name, weight in stable_diffusion.unet.named_parameters():
        if "lora_B" in name:
            torch.nn.init.normal_(weight, std=0.05)
    purifier = OneStepPurifier(stable_diffusion, 199)
    save_diffusion_defence(purifier, tmp_path / "adapter", 16, base=tmp_path / "teacher")
    expected = purifier(TILES, seeded())
    assert (expected - plain).abs().max() > 1e-2
    return tmp_path / "adapter", expected


def test_an_adapter_loads_into_a_plain_pipeline(adapter):
    folder, expected = adapter
    pipeline = StableDiffusionImg2ImgPipeline.from_pretrained(folder.parent / "teacher")
    pipeline.load_lora_weights(folder)
    torch.testing.assert_close(by_diffusers(pipeline), expected, atol=1e-4, rtol=0)


@pytest.mark.parametrize("tiny_folders", ["epsilon"], indirect=True)
def test_an_adapter_gives_the_same_tiles_in_a_new_process(adapter, tmp_path):
    folder, expected = adapter
    torch.save(TILES, tmp_path / "tiles.pt")
    script = f"""
import robustpath, torch
purifier = robustpath.load_purifier({str(folder)!r})
torch.save(purifier(torch.load("tiles.pt"), torch.Generator().manual_seed(3)), "purified.pt")
"""
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)
    torch.testing.assert_close(torch.load(tmp_path / "purified.pt"), expected)


def test_an_export_needs_no_teacher(adapter, tmp_path):
    folder, expected = adapter
    main(["export", str(folder), str(tmp_path / "exported")])
    shutil.rmtree(tmp_path / "teacher")
    purified = robustpath.load_purifier(tmp_path / "exported")(TILES, seeded())
    torch.testing.assert_close(purified, expected, atol=1e-4, rtol=0)
    with pytest.raises(UserError, match="teacher that is no longer at"):
        robustpath.load_purifier(folder)


def test_a_changed_teacher_is_refused(adapter, tmp_path):
    file = tmp_path / "teacher/unet/diffusion_pytorch_model.safetensors"
    save_file({name: weight + 1 for name, weight in load_file(file).items()}, file)
    with pytest.raises(UserError, match="teacher that is no longer at"):
        robustpath.load_purifier(adapter[0])


def test_a_missing_adapter_key_is_refused(adapter):
    file = adapter[0] / ADAPTER_FILE
    save_file({name: weight.clone() for name, weight in list(load_file(file).items())[1:]}, file)
    with pytest.raises(UserError, match="does not fit its U-Net"):
        robustpath.load_purifier(adapter[0])
