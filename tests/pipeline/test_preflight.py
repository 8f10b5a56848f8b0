import threading
from http.server import HTTPServer, SimpleHTTPRequestHandler
from types import SimpleNamespace

import pytest
import torch
from ruamel.yaml import YAML

from benchmarks.stable_diffusion import random_v15
from robustpath.config.editing import customised
from robustpath.config.loading import parse_params
from robustpath.config.presets import preset_text
from robustpath.errors import UserError
from robustpath.pipeline.preflight import preflight
from robustpath.training.memory import require_room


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
        ("runtime.processes=100", "classifiers.resnet50: 100 processes cannot share a batch"),
        ("defences.old={kind: saved, path: gone}", "defences.old.path: gone has no purifier.json"),
    ],
)
def test_what_would_fail_later_fails_now(change, message):
    torch.save({"weight": torch.ones(1)}, "mine.pt")
    with pytest.raises(UserError, match=f"^params.yaml: {message}"):
        preflight(params_of("smoke", change))


def test_a_batch_that_is_never_trained_on_need_not_be_shared():
    small = ["runtime.processes=2", "classifiers.histogram={arch: histogram, batch_size: 1}"]
    with pytest.raises(UserError, match=r"^params\.yaml: autoencoder: 2 processes"):
        preflight(params_of("smoke", *small, "autoencoder.batch_size=1"))
    with pytest.raises(UserError, match=r"^params\.yaml: backbone\.vae: "):  # the next check
        preflight(params_of("smoke", *small, "autoencoder.batch_size=1", "backbone.vae=./gone"))


def test_the_papers_preset_asks_for_a_gpu(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    with pytest.raises(UserError, match=r"runtime\.device: this machine has no cuda device"):
        preflight(params_of("sawr-paper"))


def test_a_run_that_cannot_fit_is_refused_and_the_advice_works(cpu, tmp_path, monkeypatch):
    with torch.device("meta"):
        model = random_v15()
    model.unet.save_config(tmp_path / "unet")
    model.codec.vae.save_config(tmp_path / "vae")
    monkeypatch.setattr("psutil.virtual_memory", lambda: SimpleNamespace(total=12e9))
    with pytest.raises(UserError, match=r"teacher: it needs at least 1\d GB, and cpu has 12; .* lora"):
        require_room(params_of("sawr-paper", "backbone.model=."), cpu)
    require_room(params_of("sawr-paper", "backbone.model=.", "teacher.lora={}", "teacher.batch_size=1"), cpu)
