"""What commit 2c26823 stored opens whole, and computes what that commit did. See fixtures/make_format_1.py."""

import json
import subprocess
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file

import robustpath
from robustpath.config.loading import load_params
from robustpath.data.fetch import fetch
from robustpath.data.store import TileStore
from robustpath.imaging.batches import to_batch

CLASSIFIERS = ["timm", "wasa", "dct", "histogram", "weights", "coded"]


@pytest.fixture(scope="module")
def released(tmp_path_factory):
    folder = tmp_path_factory.mktemp("released")
    subprocess.run(["tar", "-xzf", Path(__file__).parent / "fixtures/format-1.tar.gz", "-C", folder], check=True)
    return folder


@pytest.fixture(scope="module")
def outputs(released):
    return load_file(released / "outputs.safetensors")


@pytest.mark.parametrize("name", [*(f"classifiers/{name}" for name in CLASSIFIERS), "purifiers/joint/classifier"])
def test_a_classifier_gives_the_same_logits(name, released, outputs):
    folder = released / "data/models" / name
    assert json.loads((folder / "classifier.json").read_text())["format_version"] == 1
    classifier = robustpath.load_classifier(folder, trust_code=True)
    assert list(classifier.classes) == TileStore(released / "data/tiles").about.classes
    torch.testing.assert_close(classifier(outputs["tiles"]), outputs[name], atol=1e-5, rtol=1e-4)


@pytest.mark.parametrize("name", ["purifiers/sawr", "purifiers/joint", "purifiers/jpeg"])
def test_a_purifier_gives_the_same_tiles_for_a_seed(name, released, outputs):
    purifier = robustpath.load_purifier(released / "data/models" / name)
    purified = purifier(outputs["tiles"], torch.Generator().manual_seed(0))
    torch.testing.assert_close(purified, outputs[name], atol=1e-4, rtol=0)


def test_the_tile_store_opens_and_its_parameters_make_it_again(released, outputs, tmp_path):
    store, params = TileStore(released / "data/tiles"), load_params(released / "params.yaml")
    assert store.index.split.value_counts().to_dict() == {"train": 9, "val": 9, "test": 9}
    torch.testing.assert_close(to_batch(store.tiles[:4]), outputs["tiles"])
    assert list(params.classifiers) == CLASSIFIERS and params.defence_names == ["sawr", "joint", "jpeg"]
    fetch(params.data, params.seed, tmp_path)
    for name in ("tiles.npy", "index.csv"):
        assert (tmp_path / name).read_bytes() == (store.folder / name).read_bytes()
