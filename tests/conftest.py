import json
import os
from pathlib import Path

import pytest
import torch
from hypothesis import settings

from robustpath.config.data import Data
from robustpath.data.fetch import fetch
from robustpath.data.store import TileStore
from robustpath.runtime.compute import Compute
from robustpath.runtime.job import Job

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=30, database=None)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)


@pytest.fixture(scope="session")
def real_data():
    folder = os.environ.get("ROBUSTPATH_TEST_DATA")
    if not folder:
        pytest.skip("set ROBUSTPATH_TEST_DATA to a folder of real tiles to run this test")
    return Path(folder).absolute()


@pytest.fixture(scope="session")
def phantom(tmp_path_factory):
    """A small tile store of 16 px tiles."""
    folder = tmp_path_factory.mktemp("phantom")
    fetch(Data(size=16, slides=6, tiles_per_slide=18), 0, folder)
    return TileStore(folder)


@pytest.fixture
def cpu():
    return Compute(torch.device("cpu"))


@pytest.fixture
def job(cpu, tmp_path):
    return Job(cpu, 0, tmp_path / "progress")


@pytest.fixture
def small_classifier(phantom):
    from robustpath.classifiers import create

    classes = phantom.about.classes
    return create("resnet18", len(classes), 16, classes=classes, layers=[1, 1, 1, 1], channels=[8, 8, 8, 8]).eval()


@pytest.fixture(scope="session")
def write_stable_diffusion():
    """Writes a Stable Diffusion folder with random weights, and a ControlNet for it beside it."""
    from diffusers import AutoencoderKL, ControlNetModel, PNDMScheduler, StableDiffusionPipeline, UNet2DConditionModel
    from transformers import CLIPTextConfig, CLIPTextModel, CLIPTokenizer

    def write(folder, prediction="epsilon", vae_levels=2):
        torch.manual_seed(1)
        unet = UNet2DConditionModel(
            sample_size=8,
            block_out_channels=(8, 16),
            layers_per_block=1,
            down_block_types=("CrossAttnDownBlock2D", "DownBlock2D"),
            up_block_types=("UpBlock2D", "CrossAttnUpBlock2D"),
            cross_attention_dim=8,
            attention_head_dim=2,
            norm_num_groups=4,
        )
        vae = AutoencoderKL(
            block_out_channels=(8,) * vae_levels,
            down_block_types=("DownEncoderBlock2D",) * vae_levels,
            up_block_types=("UpDecoderBlock2D",) * vae_levels,
            norm_num_groups=4,
        )
        vocabulary = {"<|startoftext|>": 0, "<|endoftext|>": 1, "a</w>": 2, "b</w>": 3}
        (folder / "vocabulary").mkdir(parents=True)
        (folder / "vocabulary/vocab.json").write_text(json.dumps(vocabulary))
        (folder / "vocabulary/merges.txt").write_text("#version: 0.2\n")
        tokenizer = CLIPTokenizer.from_pretrained(folder / "vocabulary", model_max_length=77)
        shape = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1, "num_attention_heads": 2}
        encoder = CLIPTextModel(CLIPTextConfig(vocab_size=4, bos_token_id=0, eos_token_id=1, pad_token_id=1, **shape))
        betas = {"beta_start": 0.00085, "beta_end": 0.012, "beta_schedule": "scaled_linear"}
        scheduler = PNDMScheduler(**betas, skip_prk_steps=True, steps_offset=1, prediction_type=prediction)
        pipeline = StableDiffusionPipeline(vae, encoder, tokenizer, unet, scheduler, None, None, None, False)
        pipeline.save_pretrained(folder / "model")
        controlnet = ControlNetModel.from_unet(unet, conditioning_embedding_out_channels=(4, 4))
        for weight in controlnet.parameters():
            if not weight.any():  # a new ControlNet outputs zeros
                torch.nn.init.normal_(weight, std=0.1)
        controlnet.save_pretrained(folder / "controlnet")
        return folder / "model", folder / "controlnet"

    return write
