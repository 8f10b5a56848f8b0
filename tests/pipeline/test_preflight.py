import threading
from dataclasses import replace
from http.server import HTTPServer, SimpleHTTPRequestHandler
from itertools import product
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from PIL import Image
from ruamel.yaml import YAML

from benchmarks.stable_diffusion import random_v15
from robustpath.classifiers.storage import save_classifier
from robustpath.config.data import Data
from robustpath.config.editing import customised
from robustpath.config.loading import parse_params
from robustpath.config.presets import preset_text
from robustpath.data.collection import MIXED_INTO_FOLDS
from robustpath.data.tileset import TileSet
from robustpath.errors import UserError
from robustpath.pipeline.disk import disk_by_stage, peak
from robustpath.pipeline.preflight import check_on_tiles, check_without_tiles, large_weights
from robustpath.pipeline.sizes import expected_sizes
from robustpath.training.memory import require_room

CERTIFY = "certify.noisy={classifier: resnet50, defence: none, sigma: 0.25, eps: [1/255, 8/255], draws: 200}"
ONE_MODEL = [
    "classifiers={net: {arch: dct_tiny}}",
    *(f"{section}={{}}" for section in ("purifiers", "hardened", "attacks", "adaptive")),
]


def params_of(preset, *changes):
    return parse_params(YAML(typ="safe").load(customised(preset_text(preset), changes)))


@pytest.fixture(autouse=True)
def _empty_hub(monkeypatch, tmp_path):
    """A hub on the loopback address that has no model, and an empty cache."""
    monkeypatch.chdir(tmp_path)
    with HTTPServer(("127.0.0.1", 0), SimpleHTTPRequestHandler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        address = f"http://127.0.0.1:{server.server_port}/{{repo_id}}/resolve/{{revision}}/{{filename}}"
        monkeypatch.setattr("huggingface_hub.constants.HUGGINGFACE_CO_URL_TEMPLATE", address)
        monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path))
        yield
        server.shutdown()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ("backbone.kind=stable-diffusion", "backbone.model: .* cannot be fetched .* name a folder"),
        ("backbone.vae=.", r"backbone.vae: the folder \. has no diffusion_pytorch_model.safetensors"),
        ("classifiers.resnet50.pretrained=true", "classifiers.resnet50: .* cannot be fetched"),
        ("classifiers.resnet50.arch=resnet51", "classifiers.resnet50: no architecture is called 'resnet51'"),
        ("classifiers.wasa.options.keep=1", "classifiers.wasa: .*keep"),
        ("classifiers.x={arch: resnet5O, checkpoint: mine.pt, classes: [a, b]}", "classifiers.x: .*resnet5O"),
        ("attacks.pgd.method=PDG", "attacks.pgd.method: no attack is called 'PDG'"),
        ("adaptive.sawr.method=Triage", "adaptive.sawr.(steps|draws): Triage does not take it"),
        ("classifiers.x={arch: densenet121}", "classifiers.x: densenet121 fails on 16 px tiles"),
        ("runtime.processes=100", "classifiers.resnet50: 100 processes cannot share a batch"),
        ("defences.old={kind: saved, path: gone}", "defences.old.path: gone has no purifier.json"),
    ],
)
def test_what_would_fail_later_fails_now(change, message):
    torch.save({"weight": torch.ones(1)}, "mine.pt")
    with pytest.raises(UserError, match=f"^params.yaml: {message}"):
        check_without_tiles(params_of("smoke", change))


def with_classes(phantom, count, split=None):
    classes = phantom.about.classes[:count]
    tiles = phantom.select(np.flatnonzero(phantom.index.label.isin(classes)))
    index = tiles.index.assign(split=split) if split else tiles.index
    return TileSet(tiles.tiles, index, replace(tiles.about, classes=classes))


def test_an_attack_by_name_is_tried_with_the_real_number_of_classes(phantom):
    params = params_of("smoke", *ONE_MODEL, "attacks={aimed: {method: APGDT, steps: 2, eps: 1/255}}")
    check_without_tiles(params)
    check_on_tiles(params, phantom)
    with pytest.raises(UserError, match=r"^params\.yaml: attacks\.aimed\.method: .* with 2 classes"):
        check_on_tiles(params, with_classes(phantom, 2))


def test_test_only_tiles_are_refused_only_if_something_is_to_be_trained(phantom, small_classifier, tmp_path):
    tiles = with_classes(phantom, 9, split="test")
    with pytest.raises(UserError, match=r"every tile is a test tile, so there is nothing to train classifiers\.net on"):
        check_on_tiles(params_of("smoke", *ONE_MODEL), tiles)
    save_classifier(small_classifier, tmp_path / "mine")
    own = [*ONE_MODEL, "classifiers.net={checkpoint: mine}"]
    check_on_tiles(params_of("smoke", *own), tiles)
    with pytest.raises(UserError, match=r"evaluation\.split: the data has no val tiles"):
        check_on_tiles(params_of("smoke", *own, "evaluation.split=val"), tiles)
    with pytest.raises(UserError, match=r"classifiers\.net: classes: the model has"):
        check_on_tiles(params_of("smoke", *own), with_classes(phantom, 3))


def test_a_batch_that_is_never_trained_on_need_not_be_shared():
    small = ["runtime.processes=2", "classifiers.histogram={arch: histogram, batch_size: 1}"]
    with pytest.raises(UserError, match=r"^params\.yaml: autoencoder: 2 processes"):
        check_without_tiles(params_of("smoke", *small, "autoencoder.batch_size=1"))
    with pytest.raises(UserError, match=r"^params\.yaml: backbone\.vae: "):  # the next check
        check_without_tiles(params_of("smoke", *small, "autoencoder.batch_size=1", "backbone.vae=./gone"))


def test_the_papers_preset_asks_for_a_gpu(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    with pytest.raises(UserError, match=r"runtime\.device: this machine has no cuda device"):
        check_without_tiles(params_of("sawr-paper"))


def test_a_run_that_cannot_fit_is_refused_and_the_advice_works(cpu, tmp_path, monkeypatch):
    with torch.device("meta"):
        model = random_v15()
    model.unet.save_config(tmp_path / "unet")
    model.codec.vae.save_config(tmp_path / "vae")
    monkeypatch.setattr("psutil.virtual_memory", lambda: SimpleNamespace(total=12e9))
    with pytest.raises(UserError, match=r"teacher: it needs at least 1\d GB, and cpu has 12; .* lora"):
        require_room(params_of("sawr-paper", "backbone.model=."), cpu)
    require_room(params_of("sawr-paper", "backbone.model=.", "teacher.lora={}", "teacher.batch_size=1"), cpu)


def test_folds_never_test_your_own_model_on_its_training_tiles(phantom):
    params = params_of("own-model", "data.folds=2")
    mixed = TileSet(phantom.tiles, phantom.index, replace(phantom.about, notes=[MIXED_INTO_FOLDS]))
    with pytest.raises(UserError, match="tested on the tiles marked for training"):
        check_on_tiles(params, mixed)


@pytest.mark.parametrize("defence", ["sawr", "joint"])
def test_a_purifier_with_its_noise_in_the_latent_is_refused_a_certificate(defence):
    with pytest.raises(UserError, match=r"certify\.noisy\.defence: its noise is not on the pixels"):
        check_without_tiles(params_of("smoke", CERTIFY, f"certify.noisy.defence={defence}"))
    check_without_tiles(
        params_of("smoke", CERTIFY, f"certify.noisy.defence={defence}", "purifiers.sawr.pixel_noise=0.25")
    )


def test_a_budget_out_of_reach_is_named_before_the_run(capsys):
    check_without_tiles(params_of("smoke", CERTIFY))
    assert "certify.noisy: L-inf 8/255 cannot be certified" in capsys.readouterr().out
    with pytest.raises(UserError, match=r"certify\.noisy\.eps: L-inf 8/255 cannot be certified"):
        check_without_tiles(params_of("smoke", CERTIFY, "certify.noisy.eps=8/255"))


def test_too_little_disk_stops_the_run_before_the_download(monkeypatch):
    monkeypatch.setattr("shutil.disk_usage", lambda _: SimpleNamespace(free=30e9))
    monkeypatch.setattr("robustpath.pipeline.disk.cache_takes_room", lambda: True)
    Path("data/tiles").mkdir(parents=True)
    Path("data/tiles/tiles.npy").write_text("the tiles of an earlier preset")
    with pytest.raises(UserError, match=r"needs about 32\.3 GB more disk, and 30\.0 GB is free"):
        check_without_tiles(params_of("smoke", *ONE_MODEL, "data={source: pathmnist, size: 224}"))
    check_without_tiles(params_of("smoke", *ONE_MODEL, "data={source: pathmnist, size: 128}"))


def test_the_papers_run_fits_in_50_gb_unless_it_keeps_every_purified_tile(monkeypatch):
    monkeypatch.setattr("robustpath.pipeline.disk.cache_takes_room", lambda: True)
    with torch.device("meta"):
        model = random_v15()
    model.unet.save_config("v15/unet")
    model.codec.vae.save_config("v15/vae")
    needed = []
    for keep in ("false", "true"):
        params = params_of("sawr-paper", "backbone.model=v15", f"evaluation.keep_purified={keep}")
        needed.append(peak(params, disk_by_stage(params, expected_sizes(params.data), large_weights(params))) / 1e9)
    assert 30 < needed[0] < 50 and needed[1] > 100


@pytest.mark.parametrize(
    ("counts", "sizes"), [({"test": 20}, (0, 0, 40)), ({"train": 18, "test": 2}, (30, 6, 4)), ({".": 20}, (28, 6, 6))]
)
def test_the_expected_sizes_follow_the_users_own_split(counts, sizes):
    for split, count in counts.items():
        for label, number in product("ab", range(count)):
            Path("tiles", split, label).mkdir(parents=True, exist_ok=True)
            Image.new("RGB", (16, 16)).save(Path("tiles", split, label, f"{number}.png"))
    assert expected_sizes(Data(source="folder", root="tiles")) == (*sizes, 2)
