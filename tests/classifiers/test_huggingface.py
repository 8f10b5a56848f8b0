import shutil

import numpy as np
import pytest
import torch
import transformers
from PIL import Image

from robustpath.classifiers.imported import import_classifier
from robustpath.classifiers.own_files import files_read
from robustpath.classifiers.storage import load_classifier, save_classifier
from robustpath.config.classifier import Classifier
from robustpath.errors import UserError
from robustpath.imaging.batches import to_batch

CLASSES, LABELS, TO_DATA_ORDER = ["fat", "stroma", "tumour"], {0: "tumour", 1: "fat", 2: "stroma"}, [1, 2, 0]
PIXELS = np.random.default_rng(0).integers(30, 226, (4, 20, 20, 3), dtype=np.uint8)
SQUARE = {"height": 32, "width": 32}


def vit(kind="ViTForImageClassification", labels=LABELS):
    shape = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 16}
    config = transformers.ViTConfig(**shape, image_size=32, patch_size=8, id2label=labels, initializer_range=0.2)
    return getattr(transformers, kind)(config)


def resnet():
    config = transformers.ResNetConfig(embedding_size=8, hidden_sizes=[8, 16], depths=[1, 1], id2label=LABELS)
    return transformers.ResNetForImageClassification(config)


@pytest.fixture
def folder(tmp_path):
    torch.manual_seed(0)
    return tmp_path / "own"


def imported(folder, **entry):
    return import_classifier(Classifier(huggingface=str(folder), **entry), CLASSES, 20)


@pytest.mark.parametrize(
    ("make", "kind", "settings"),
    [
        (vit, "ViT", {"size": SQUARE, "image_mean": [0.7, 0.5, 0.6], "image_std": [0.1, 0.2, 0.3]}),
        (vit, "ViT", {"size": SQUARE, "resample": 3, "do_normalize": False}),
        (vit, "Bit", {"size": {"shortest_edge": 39}, "crop_size": SQUARE}),
        (resnet, "ConvNext", {"size": {"shortest_edge": 32}, "crop_pct": 0.875}),
    ],
)
def test_a_model_equals_its_own_pipeline_and_its_saved_folder_is_complete(folder, make, kind, settings):
    net, processor = make().eval(), getattr(transformers, f"{kind}ImageProcessor")(**settings)
    net.save_pretrained(folder)
    processor.save_pretrained(folder)
    assert files_read(Classifier(huggingface=str(folder))) == sorted(folder.iterdir())
    save_classifier(imported(folder), folder.parent / "saved")
    shutil.rmtree(folder)
    model, tiles = load_classifier(folder.parent / "saved"), to_batch(PIXELS)
    own_inputs = processor([Image.fromarray(tile) for tile in PIXELS], return_tensors="pt")["pixel_values"]
    assert ((model.prepare(tiles) - own_inputs) * model.std).abs().max() < 1.5 / 255
    torch.testing.assert_close(model(tiles), net(model.prepare(tiles)).logits[:, TO_DATA_ORDER])
    torch.testing.assert_close(model(tiles), net(own_inputs).logits[:, TO_DATA_ORDER], atol=0.02, rtol=0)
    assert model.features(tiles).shape == (4, 16)


def test_a_timm_model_in_a_hugging_face_folder_is_followed_and_reloaded(folder):
    steps = {
        "input_size": [3, 32, 32],
        "crop_pct": 0.9,
        "interpolation": "bicubic",
        "mean": [0.6] * 3,
        "std": [0.2] * 3,
    }
    config = transformers.TimmWrapperConfig(architecture="test_resnet", id2label=LABELS, pretrained_cfg=steps)
    transformers.TimmWrapperForImageClassification(config).save_pretrained(folder)
    save_classifier(first := imported(folder), folder.parent / "saved")
    model, tiles = load_classifier(folder.parent / "saved"), to_batch(PIXELS)
    processor = transformers.AutoImageProcessor.from_pretrained(folder)
    own_inputs = processor([Image.fromarray(tile) for tile in PIXELS])["pixel_values"]
    assert ((model.prepare(tiles) - own_inputs) * model.std).abs().max() < 1.5 / 255
    torch.testing.assert_close(model(tiles), first(tiles), atol=0, rtol=1e-3)


def test_the_entry_stands_in_for_a_missing_processor_and_labels(folder):
    net = vit(labels={number: f"LABEL_{number}" for number in range(3)}).half()
    net.save_pretrained(folder)
    by_hand = {"input_size": 32, "mean": (0, 0, 0), "std": (1, 1, 1)}
    with pytest.raises(UserError, match=r"no image processor.*`input_size`, `mean` and `std`"):
        imported(folder)
    with pytest.raises(UserError, match=r"LABEL_0.*set `classes`"):
        imported(folder, **by_hand)
    tiles = torch.rand(2, 3, 32, 32)
    model = imported(folder, classes=CLASSES[::-1], **by_hand)
    torch.testing.assert_close(model(tiles), net.float().eval()(tiles).logits.flip(1))


def test_a_backbone_without_a_trained_head_is_refused(folder):
    vit("ViTModel").save_pretrained(folder)
    with pytest.raises(UserError, match=r"missing: classifier\.bias"):
        imported(folder)


def test_a_processor_that_we_cannot_follow_is_refused(folder):
    vit().save_pretrained(folder)
    transformers.MobileViTImageProcessor(size={"shortest_edge": 32}, crop_size=SQUARE).save_pretrained(folder)  # BGR
    with pytest.raises(UserError, match="does more than resize"):
        imported(folder)


def test_a_hub_id_names_no_local_file():
    assert files_read(Classifier(huggingface="microsoft/resnet-50")) == []
