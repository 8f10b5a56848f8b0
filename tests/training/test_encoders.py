import http.server
import os
import subprocess
import sys
import threading

import numpy as np
import pytest
import timm
import torch
from PIL import Image
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from transformers import AutoImageProcessor, AutoModel, BitImageProcessor, Dinov2Config, Dinov2Model

from robustpath import evaluate, load_classifier
from robustpath.classifiers import encoders
from robustpath.classifiers.storage import save_classifier
from robustpath.config.classifier import Classifier
from robustpath.errors import UserError
from robustpath.imaging.batches import to_batch
from robustpath.perturbations import Corruption, Linf
from robustpath.runtime.hub import require_model
from robustpath.training import probing
from robustpath.training.attack import ascend
from robustpath.training.obtaining import obtain_classifier


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("encoder")
    torch.manual_seed(0)
    shape = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2, "image_size": 24, "patch_size": 8}
    Dinov2Model(Dinov2Config(**shape, initializer_range=0.2)).save_pretrained(folder)
    processor = BitImageProcessor(size={"shortest_edge": 28}, crop_size=24, image_mean=[0.7] * 3, image_std=[0.2] * 3)
    processor.save_pretrained(folder)
    return str(folder)


def from_the_hub(name):
    try:
        require_model(name, ["config.json"])
    except UserError:
        pytest.skip(f"{name} cannot be fetched from the hub")
    return name


def own_embeddings(name, pixels, side):
    """By transformers alone, on the whole tile."""
    settings = {"do_center_crop": False, "size": {"height": side, "width": side}, "return_tensors": "pt"}
    inputs = AutoImageProcessor.from_pretrained(name)(list(map(Image.fromarray, pixels)), **settings)
    with torch.no_grad():
        return AutoModel.from_pretrained(name)(**inputs).last_hidden_state[:, 0]


def test_the_probe_is_scikit_learns_on_the_encoders_own_embeddings(job, phantom, folder, monkeypatch, tmp_path):
    monkeypatch.setattr(probing, "INVERSE_PENALTIES", [0.1])
    model, history = obtain_classifier(job, Classifier(encoder=folder), phantom)
    train, test = phantom.split("train"), phantom.split("test")
    oracle = make_pipeline(StandardScaler(), LogisticRegression(C=0.1))
    oracle.fit(own_embeddings(folder, train.tiles[:], 24), train.labels)
    save_classifier(model, tmp_path / "saved")
    found = load_classifier(tmp_path / "saved")(to_batch(test.tiles[:])).softmax(1).detach()
    np.testing.assert_allclose(found, oracle.predict_proba(own_embeddings(folder, test.tiles[:], 24)), atol=0.02)
    assert history is None and (model.blueprint.input_size, model.blueprint.mean) == (24, pytest.approx([0.7] * 3))


def test_a_balanced_probe_is_scikit_learns_with_balanced_class_weights(job, phantom, folder, monkeypatch):
    monkeypatch.setattr(probing, "INVERSE_PENALTIES", [0.1])
    rows = np.arange(len(phantom))
    uneven = phantom.select(rows[(phantom.labels < 3) | (rows % 5 == 0)])
    model, _ = obtain_classifier(job, Classifier(encoder=folder, balance=True), uneven)
    train, test = uneven.split("train"), phantom.split("test")
    oracle = make_pipeline(StandardScaler(), LogisticRegression(C=0.1, class_weight="balanced"))
    oracle.fit(own_embeddings(folder, train.tiles[:], 24), train.labels)
    found = model(to_batch(test.tiles[:])).softmax(1).detach()
    np.testing.assert_allclose(found, oracle.predict_proba(own_embeddings(folder, test.tiles[:], 24)), atol=0.02)


def test_embeddings_are_computed_once_and_read_again_after_a_kill(job, phantom, folder, monkeypatch):
    embed, seen = encoders.Probed.embed, []
    monkeypatch.setattr(encoders.Probed, "embed", lambda net, inputs: seen.append(len(inputs)) or embed(net, inputs))
    for _ in range(2):
        obtain_classifier(job, Classifier(encoder=folder), phantom)
    assert sum(seen) == len(phantom) - len(phantom.rows("test")) + 2  # each opening measures the width on one tile


def test_attacks_go_through_the_encoder_and_the_drift_is_reported(job, phantom, folder, tmp_path):
    model, tiles = obtain_classifier(job, Classifier(encoder=folder), phantom)[0], phantom.split("test")
    result = evaluate(model, tiles, perturbations=[Linf(32 / 255), Corruption("jpeg", 5)], device="cpu")
    attacked, rows = result.trials[1], result.summary().query("rule == 'mean'").set_index("norm")
    before, after = (own_embeddings(folder, each[:], 24) for each in (result.clean, attacked.changed))
    expected = (1 - torch.cosine_similarity(before, after)).mean().item()
    assert rows.embedding_drift["linf"] == pytest.approx(expected, rel=0.1) and not attacked.attack.stops_early
    assert rows.embedding_drift["none"] == 0 < rows.embedding_drift["jpeg"] and rows.accuracy["linf"] == 0
    assert "Drift of the embedding" in result.report(tmp_path / "out").read_text(encoding="utf-8")


def test_fare_keeps_attacked_embeddings_nearer_to_the_original_clean_ones(job, phantom, folder):
    tuning = {"fare": {"eps": "16/255", "steps": 2, "ramp_epochs": 0}, "lr": 3e-3, "epochs": 8, "batch_size": 16}
    original = obtain_classifier(job, Classifier(encoder=folder), phantom)[0]
    tuned, history = obtain_classifier(job, Classifier(encoder=folder, **tuning), phantom)
    tiles = to_batch(phantom.split("test").tiles[:])
    wanted = original.features(tiles).detach()

    def distance_under_attack(model):
        def distance(changed):
            return (model.features(changed) - wanted).square().sum(1).mean()

        return distance(ascend(distance, tiles, 16 / 255, 10))

    assert distance_under_attack(tuned) < 0.7 * distance_under_attack(original) and len(history) == 8


def test_dinov2_takes_its_size_and_normalisation_from_the_hub(phantom):
    name, pixels = from_the_hub("facebook/dinov2-small"), phantom.tiles[:2]
    model = encoders.open_encoder(Classifier(encoder=name), ["a", "b"], 16).eval()
    assert model.blueprint.input_size == 224
    similarity = torch.cosine_similarity(model.features(to_batch(pixels)), own_embeddings(name, pixels, 224))
    assert similarity.min() > 0.999


def test_a_timm_encoder_embeds_as_timm_does_and_opens_again_without_the_hub(tmp_path):
    name, tiles = f"hf-hub:{from_the_hub('timm/resnet18.a1_in1k')}", torch.rand(2, 3, 32, 32)
    model = encoders.open_encoder(Classifier(encoder=name, input_size=32), ["a", "b"], 32).eval()
    oracle = timm.create_model(name, pretrained=True, num_classes=0).eval()
    torch.testing.assert_close(model.features(tiles), oracle(model.prepare(tiles)))
    save_classifier(model, tmp_path)
    assert "hf-hub" not in (tmp_path / "classifier.json").read_text()
    assert torch.equal(load_classifier(tmp_path)(tiles), model(tiles))


def test_virchows_options_build_and_its_embedding_skips_the_registers():
    options = {"mlp_layer": "SwiGLUPacked", "act_layer": "SiLU", "reg_tokens": 4, "depth": 1, "img_size": 32}
    encoder, inputs = encoders._timm_model("vit_tiny_patch16_224", options, False), torch.rand(2, 3, 32, 32)
    found, tokens = encoders.Probed(encoder, "class+mean", 32, 2).embed(inputs), encoder.forward_features(inputs)
    torch.testing.assert_close(found, torch.cat([tokens[:, 0], tokens[:, 5:].mean(1)], 1))


def test_a_gated_model_says_how_to_log_in(tmp_path):
    class Gate(http.server.BaseHTTPRequestHandler):
        def do_HEAD(self):
            self.send_response(401)
            self.send_header("X-Error-Code", "GatedRepo")
            self.end_headers()

    with http.server.HTTPServer(("127.0.0.1", 0), Gate) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        env = os.environ | {"HF_ENDPOINT": f"http://127.0.0.1:{server.server_port}", "HF_HOME": str(tmp_path)}
        code = "from robustpath.runtime.hub import require_model; require_model('lab/gated', ['config.json'])"
        done = subprocess.run([sys.executable, "-c", code], env=env, capture_output=True, text=True, check=False)
        server.shutdown()
    assert "lab/gated is gated" in done.stderr and "hf auth login" in done.stderr
