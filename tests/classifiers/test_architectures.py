"""The contract that both architectures of our own keep."""

import pytest
import torch
from torch.nn import functional

from robustpath.classifiers import create
from robustpath.classifiers.storage import load_classifier, save_classifier
from robustpath.errors import UserError

SMALL_WASA = {"width": 16, "depth": 2, "heads": 2, "mlp_width": 16, "head_width": 32}
SMALL_DCT = {"widths": [8, 8, 16, 16]}
BOTH = pytest.mark.parametrize(("arch", "options"), [("wasa_tiny", SMALL_WASA), ("dct_tiny", SMALL_DCT)])


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.mark.parametrize(
    ("arch", "size", "classes", "published", "tolerance"),
    [("wasa_small", 28, 9, 4.82e6, 0.05), ("wasa_tiny", 28, 9, 1.68e6, 0.1), ("dct", 224, 2, 7_966_589, 0.05)],
)
def test_parameter_counts_match_the_papers(arch, size, classes, published, tolerance):
    count = sum(parameter.numel() for parameter in create(arch, classes, size).parameters())
    assert count == pytest.approx(published, rel=tolerance)


@pytest.mark.parametrize("bf16", [False, True])
@pytest.mark.parametrize(
    ("arch", "options"),
    [
        ("wasa_tiny", SMALL_WASA),
        ("wasa_tiny", SMALL_WASA | {"levels": 1}),
        ("wasa_tiny", SMALL_WASA | {"keep_ratio": 1}),
        ("wasa_tiny", SMALL_WASA | {"priors": 0}),
        ("wasa_tiny", SMALL_WASA | {"keep_ratio": 1, "priors": 0}),
        ("dct_tiny", SMALL_DCT),
    ],
)
def test_every_parameter_and_the_tile_get_a_gradient(arch, options, bf16):
    model = create(arch, 3, 16, **options)
    tiles = torch.rand(4, 3, 16, 16, requires_grad=True)
    with torch.autocast("cpu", torch.bfloat16, enabled=bf16):
        functional.cross_entropy(model(tiles), torch.tensor([0, 1, 2, 0])).backward()
    for name, tensor in [*model.named_parameters(), ("tiles", tiles)]:
        assert tensor.grad is not None and tensor.grad.isfinite().all() and tensor.grad.any(), name


@BOTH
def test_logits_do_not_depend_on_the_batch(arch, options):
    model, tiles = create(arch, 3, 28, **options).eval(), torch.rand(5, 3, 28, 28)
    torch.testing.assert_close(model(tiles), torch.cat([model(tile[None]) for tile in tiles]))


@BOTH
def test_blank_tiles_have_finite_gradients_and_their_shade_shows(arch, options):
    tiles = torch.tensor([0.0, 0.8, 1.0]).view(3, 1, 1, 1).repeat(1, 3, 28, 28).requires_grad_()
    features = create(arch, 3, 28, **options).features(tiles)
    features.square().sum().backward()
    assert tiles.grad.isfinite().all()
    assert torch.pdist(features).min() > 0.02 * features.norm(dim=1).mean()


@pytest.mark.parametrize("arch", ["wasa_tiny", "dct_tiny"])
def test_overfits_a_small_batch_and_reloads_to_the_same_logits(arch, tmp_path):
    model, tiles, labels = create(arch, 4, 16), torch.rand(8, 3, 16, 16), torch.arange(8) % 4
    optimizer = torch.optim.AdamW(model.parameters(), 1e-3, fused=True)
    for _ in range(50):
        optimizer.zero_grad()
        functional.cross_entropy(model(tiles), labels).backward()
        optimizer.step()
    logits = model.eval()(tiles)
    assert logits.argmax(1).tolist() == labels.tolist()
    save_classifier(model, tmp_path)
    assert torch.equal(load_classifier(tmp_path)(tiles), logits)


@BOTH
@pytest.mark.parametrize("size", [17, 28, 50, 96, 224])
def test_any_tile_size_works(arch, options, size):
    if arch == "wasa_tiny":
        options = options | {"heads": 1, "depth": 1}
    with torch.no_grad():
        logits = create(arch, 3, size, **options).eval()(torch.rand(1, 3, size, size))
    assert logits.shape == (1, 3) and logits.isfinite().all()


@BOTH
def test_features_are_what_the_last_layer_reads(arch, options):
    model, tiles = create(arch, 3, 16, **options).eval(), torch.rand(2, 3, 16, 16)
    assert torch.equal(model.net.head(model.features(tiles)), model(tiles))


@BOTH
def test_embeddings_are_spared_weight_decay(arch, options):
    net = create(arch, 3, 16, **options).net
    assert net.no_weight_decay() and net.no_weight_decay() < dict(net.named_parameters()).keys()


@pytest.mark.parametrize(
    ("arch", "options", "message"),
    [
        ("wasa_tiny", {"keep": 1}, "no option 'keep'.*keep_ratio"),
        ("wasa_tiny", {"levels": 3}, "'levels'.*1 or 2"),
        ("wasa_tiny", {"keep_ratio": 0}, "'keep_ratio'.*greater than 0"),
        ("wasa_tiny", {"keep_ratio": 50}, "'keep_ratio'.*equal to 1"),
        ("wasa_tiny", {"priors": True}, "'priors'.*write a number"),
        ("wasa_tiny", {"width": 30}, "'width'.*multiple of 4"),
        ("wasa_small", {"heads": 5}, "'heads'.*divides the width, 192"),
        ("dct", {"depths": [1, 1]}, "'depths'.*at least 4"),
        ("dct_tiny", {"heads": 5}, "'heads'.*divides"),
    ],
)
def test_bad_options_are_refused_by_name(arch, options, message):
    with pytest.raises(UserError, match=message):
        create(arch, 3, 16, **options)
