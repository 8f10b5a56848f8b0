import subprocess
import sys

import numpy as np
import pytest
import pywt
import torch
from torch.nn import functional

from robustpath.classifiers import attention as kernels
from robustpath.classifiers.wasa import attention, build
from robustpath.classifiers.wasa.tokeniser import LevelFusion


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def test_initial_filters_are_haar_patterns_each_with_its_own_mix():
    tokeniser = build("wasa_tiny", 3, 28).tokeniser
    for level in (tokeniser.fine, tokeniser.coarse):
        maps = torch.randn(level.bands[0].filters.shape[1], 8, 8)
        low, details = pywt.dwt2(maps.numpy(), "haar")
        for band, expected in zip(level.bands, (low, *details), strict=True):
            filters = band.filters.detach()
            mix = 2 * filters[:, :, 0, 0].numpy()
            found = functional.conv2d(maps, filters, stride=2)
            np.testing.assert_allclose(found, np.einsum("oi,ihw->ohw", mix, expected), atol=1e-5)
            assert len(np.unique(mix, axis=0)) == len(mix)


def test_level_fusion_equals_upsampling_concatenating_and_projecting():
    fusion, fine, coarse = LevelFusion(8), torch.randn(2, 5, 5, 8), torch.randn(2, 3, 3, 8)
    upsampled = functional.interpolate(coarse.permute(0, 3, 1, 2), scale_factor=2).permute(0, 2, 3, 1)[:, :5, :5]
    weight = torch.cat([fusion.fine.weight, fusion.coarse.weight], dim=1)
    projected = functional.linear(torch.cat([fine, upsampled], dim=-1), weight, fusion.fine.bias)
    torch.testing.assert_close(fusion(fine, coarse), fusion.norm(functional.gelu(projected)))


@pytest.mark.parametrize(
    ("options", "kept", "priors"),
    [({}, 98, 4), ({"keep_ratio": 1}, 196, 4), ({"priors": 0}, 98, 0), ({"keep_ratio": 0.001, "priors": 2}, 4, 2)],
)
def test_attention_sees_exactly_the_kept_and_prior_tokens(monkeypatch, options, kept, priors):
    seen = []

    def counting(queries, keys, values, heads):
        seen.append(keys.shape[1])
        return kernels.attend(queries, keys, values, heads)

    monkeypatch.setattr(attention, "attend", counting)
    net = build("wasa_tiny", 3, 28, depth=2, **options)
    weights, selected = net.inspect(torch.randn(2, 3, 28, 28))
    assert seen == [kept + priors] * 2
    assert selected.shape == (2, 2, 14, 14) and selected.dtype == torch.bool
    assert (selected.sum(dim=(2, 3)) == kept).all()
    assert weights.shape == (2, 4) and not torch.equal(weights[0], weights[1])
    torch.testing.assert_close(weights.sum(dim=1), torch.ones(2))


def test_sparse_attention_equals_torchs_attention_on_the_best_tokens():
    sparse, tokens, priors = attention.SparseAttention(8, 2, 0.5), torch.randn(2, 12, 8), torch.randn(3, 8)
    dense = torch.nn.MultiheadAttention(8, 2)
    dense.in_proj_weight, dense.in_proj_bias = sparse.qkv.weight, sparse.qkv.bias
    dense.out_proj = sparse.project
    for tile, scores, update in zip(tokens, sparse.gate(tokens), sparse(tokens, priors)[0], strict=True):
        best = scores > scores.median()
        seen = torch.cat([tile[best], priors])
        torch.testing.assert_close(update[best], dense(seen, seen, seen)[0][:6] * scores[best, None].sigmoid())
        assert not update[~best].any()


def test_priors_start_orthogonal():
    priors = functional.normalize(attention.sinusoid_priors(4, 192), dim=1)
    torch.testing.assert_close(priors @ priors.T, torch.eye(4))


def test_both_attention_kernels_agree():
    parts = torch.randn(3, 2, 10, 16).bfloat16()
    fast, fused = kernels.attend(*parts, heads=2), kernels.attend(*parts.float(), heads=2)
    torch.testing.assert_close(fast.float(), fused, atol=0.03, rtol=0)


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="ru_maxrss is in KiB on Linux only")
def test_wasa_small_trains_on_a_224_px_tile_within_8_gb():
    script = (
        "import resource, torch; from robustpath.classifiers import create;"
        "create('wasa_small', 2, 224)(torch.rand(1, 3, 224, 224)).sum().backward();"
        "print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss)"
    )
    peak_kib = int(subprocess.check_output([sys.executable, "-c", script]))
    print(f"peak memory: {peak_kib * 1024 / 1e9:.2f} GB")
    assert peak_kib * 1024 < 8e9
