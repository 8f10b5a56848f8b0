import numpy as np
import torch
from hypothesis import given, settings, strategies
from scipy import fft

from robustpath.classifiers.dct.blocks import CascadedGroupAttention, DCTAttention
from robustpath.classifiers.dct.transform import LowPassDCT


@settings(derandomize=True, deadline=None, max_examples=25)
@given(side=strategies.integers(1, 56), dropped=strategies.integers(0, 55))
def test_the_dct_and_its_inverse_equal_scipys(side, dropped):
    kept = max(1, side - dropped)
    maps = np.random.default_rng(side).normal(size=(2, side, side, 3)).astype(np.float32)
    dct = LowPassDCT(side, kept)
    expected = fft.dctn(maps, axes=(1, 2), norm="ortho")[:, :kept, :kept]
    spectrum = dct(torch.from_numpy(maps))
    np.testing.assert_allclose(spectrum, expected, atol=1e-5)
    smooth = fft.idctn(expected, s=(side, side), axes=(1, 2), norm="ortho")
    np.testing.assert_allclose(dct.inverse(spectrum), smooth, atol=1e-5)


def test_the_whole_dct_inverts():
    dct, maps = LowPassDCT(13, 13), torch.randn(2, 13, 13, 4, generator=torch.manual_seed(0))
    torch.testing.assert_close(dct.inverse(dct(maps)), maps)


def test_the_attention_branch_returns_low_frequencies_only():
    torch.manual_seed(0)
    maps = DCTAttention(8, heads=2, side=12, reduction=4)(torch.randn(2, 8, 12, 12)).detach()
    spectrum = np.abs(fft.dctn(maps.numpy(), axes=(2, 3), norm="ortho"))
    assert spectrum[..., :3, :3].mean() > 0.01
    assert max(spectrum[..., 3:, :].max(), spectrum[..., 3:].max()) < 1e-5


def test_each_head_reads_its_own_channels_and_those_of_earlier_heads():
    torch.manual_seed(0)
    attention = CascadedGroupAttention(12, heads=3)
    attention.project = torch.nn.Identity()
    jacobian = torch.autograd.functional.jacobian(
        lambda tokens: attention(tokens).sum(dim=(0, 1)), torch.randn(1, 5, 12)
    )
    reads = jacobian.abs().sum(dim=(1, 2)).view(3, 4, 3, 4).sum(dim=(1, 3)) > 0
    assert torch.equal(reads, torch.ones(3, 3).tril().bool())
